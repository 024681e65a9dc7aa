"""Every block of docs/tutorial.md runs, and prints what the page says."""

import re
import runpy
import shlex
import subprocess

import pytest

from tests.runtime.mock import cuda_headers, mock_driver
from tests.tools.commands import ROOT, needs_ptxas, tegula_command


def blocks(language):
    return re.findall(rf"```{language}\n(.*?)```", (ROOT / "docs/tutorial.md").read_text(), re.DOTALL)


@pytest.fixture
def script(tmp_path):
    (tmp_path / "tutorial.py").write_text("\n\n".join(blocks("python")))
    return tmp_path / "tutorial.py"


def test_the_kernels(device, script, capsys):
    runpy.run_path(str(script))
    [shown], printed = blocks("text"), capsys.readouterr().out
    assert all(part in printed for part in shown.split("..."))


@needs_ptxas
def test_the_commands(script):
    explained, _ = (tegula_command(*shlex.split(command)[1:], cwd=script.parent) for command in blocks("sh"))
    assert all(words in explained for words in ("by TMA", "specialized", "wgmma"))
    [source] = blocks("c")
    flags = ["-Wall", "-Werror", "-shared", "-fPIC", "-Wl,--no-undefined", "-isystem", cuda_headers(), "-I."]
    command = ["cc", *flags, "add.c", mock_driver(), "-xc", "-"]
    subprocess.run(command, input=source, text=True, cwd=script.parent, check=True)
