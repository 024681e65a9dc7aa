"""Runs Python with these arguments. There and in its child processes, `import triton` gives Tegula."""

import argparse
import os
import sys

import tegula


def main(parser: argparse.ArgumentParser, words: list[str]) -> None:
    parser.usage = "%(prog)s (SCRIPT | -m MODULE | -c CODE) [ARGUMENT ...]"
    # All but a request for help is Python's to parse.
    if words[:1] in ([], ["-h"], ["--help"]):
        parser.parse_args(words[:1])
        parser.error("name a script, or a module with -m")
    tegula.install_as_triton()
    os.execv(sys.executable, [sys.executable, *words])
