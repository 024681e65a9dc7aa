"""Runs Python with these arguments. There and in its child processes, `import triton` gives Tegula.

A name that is no file here may be that of a program on the PATH:
  tegula run train.py --steps 20
  tegula run torchrun --nproc-per-node 8 train.py
"""

import argparse
import os
import shutil
import sys

import tegula

USAGE = "(SCRIPT | -m MODULE | -c CODE | PROGRAM) [ARGUMENT ...]"


def command_for(words: list[str]) -> list[str]:
    first = words[0]
    program = None if first.startswith("-") or os.path.exists(first) else shutil.which(first)
    return [program, *words[1:]] if program else [sys.executable, *words]


def main(parser: argparse.ArgumentParser, words: list[str]) -> None:
    parser.usage = f"%(prog)s {USAGE}"
    # All but a request for help is Python's to parse.
    if words[:1] in ([], ["-h"], ["--help"]):
        parser.parse_args(words[:1])
        parser.error("name a script, or a module with -m")
    tegula.install_as_triton()
    command = command_for(words)
    os.execv(command[0], command)
