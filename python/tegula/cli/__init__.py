"""The `tegula` command.

Each row of `COMMANDS` is a module of this package, with `main(parser, words)`: it adds its arguments to the parser,
parses the words and does the work. Only the command that was asked for is imported.
"""

import argparse
import importlib
import os
import sys

import tegula

COMMANDS = {
    "run": "run Python with Tegula as `triton`",
    "explain": "show what became of each line of a kernel, and what is slow",
    "profile": "run Python, and time each kernel",
    "compile": "write a kernel's stages, or export it to C",
    "opt": "run passes over IR text",
    "tune": "fit the model that chooses the kernels of ops.matmul to this GPU",
    "cache": "list, show and prune compiled kernels",
    "doctor": "say what is installed, and what is missing",
}


def _overview() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(prog="tegula", description="A language and compiler for GPU kernels.")
    parser.add_argument("--version", action="version", version=f"tegula {tegula.__version__}")
    commands = parser.add_subparsers(dest="command", metavar="COMMAND", required=True)
    for name, summary in COMMANDS.items():
        commands.add_parser(name, help=summary)
    return parser


def main(words: list[str] | None = None) -> None:
    words = sys.argv[1:] if words is None else words
    words = ["--help"] if words in ([], ["help"]) else words
    name = words[0] if words and words[0] in COMMANDS else _overview().parse_args(words).command
    command = importlib.import_module(f"{__name__}.{name}")
    parser = argparse.ArgumentParser(
        prog=f"tegula {name}", description=command.__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    try:
        command.main(parser, words[1:])
    except tegula.TegulaError as error:
        sys.exit(str(error))
    except BrokenPipeError:  # the reader has seen enough
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
    except OSError as error:
        if error.filename is None:
            raise
        sys.exit(f"error: {error.filename}: {error.strerror}")
