"""Runs `tegula` as a user does."""

import os
import subprocess
import sys
from pathlib import Path

import pytest

from tegula.runtime.toolkit import find_ptxas

ROOT = Path(__file__).parents[2]
needs_ptxas = pytest.mark.skipif(not find_ptxas(), reason="needs the ptxas of nvcc")


def tegula_command(*words, status=0, stdin="", cwd=None, **settings):
    """Gives what it printed; on failure, to the standard error."""
    environment = {**os.environ, **{f"TEGULA_{name.upper()}": str(value) for name, value in settings.items()}}
    command = [sys.executable, "-m", "tegula", *map(str, words)]
    done = subprocess.run(command, env=environment, input=stdin, cwd=cwd, capture_output=True, text=True)
    assert done.returncode == status, done.stdout + done.stderr
    return done.stderr if status else done.stdout
