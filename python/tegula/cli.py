"""The `tegula` command."""

import argparse
import os
import sys

import tegula


def _run(arguments: list[str]) -> None:
    tegula.install_as_triton()
    os.execv(sys.executable, [sys.executable, *arguments])


def main() -> None:
    parser = argparse.ArgumentParser(prog="tegula", description="A language and compiler for GPU kernels.")
    parser.add_argument("--version", action="version", version=f"tegula {tegula.__version__}")
    commands = parser.add_subparsers(dest="command", required=True)
    run = commands.add_parser(
        "run",
        help="run Python with Tegula as `triton`",
        usage="tegula run (SCRIPT | -m MODULE | -c CODE) [ARGUMENT ...]",
        description="Runs Python with these arguments. There and in its child processes, `import triton` gives Tegula.",
    )
    # What follows `run` is Python's to parse.
    words = sys.argv[1:]
    if words[:1] == ["run"] and words[1:2] not in ([], ["-h"], ["--help"]):
        _run(words[1:])
    parser.parse_args(words)
    run.error("name a script, or a module with -m")
