"""Runs passes over tile IR, and prints the result.

Without --passes it runs all those that know no GPU. A pass for the GPU runs in its place in the pipeline, after the
required ones that come before it.

  tegula opt scale.tile --passes simplify,merge-common
  tegula opt matmul.tile --passes load-by-tma,assign-layouts --num-warps 8
"""

import argparse
import sys
from pathlib import Path

from tegula import _core
from tegula.cli.kernels import DEFAULT_TARGET, add_target
from tegula.runtime.options import resolve_options
from tegula.runtime.toolkit import tool_folders


def main(parser: argparse.ArgumentParser, words: list[str]) -> None:
    parser.add_argument("file", nargs="?", default="-", help="default: the standard input")
    parser.add_argument("-p", "--passes", help="their names, separated by commas; '' only checks and prints")
    parser.add_argument("--list", action="store_true", help="print the passes' names, in the pipeline's order")
    parser.add_argument("--places", action="store_true", help="keep each op's place in the source")
    add_target(parser)
    parser.add_argument("--num-warps", type=int, metavar="N", help="default: 4")
    parser.add_argument("--num-stages", type=int, metavar="N", help="default: 3")
    given = parser.parse_args(words)
    if given.list:
        print(*_core.pass_names(), sep="\n")
        return
    is_piped = given.file == "-"
    text = (sys.stdin.buffer.read() if is_piped else Path(given.file).read_bytes()).decode(errors="replace")
    passes = None if given.passes is None else given.passes.replace(",", " ").split()
    options = resolve_options({"num_warps": given.num_warps, "num_stages": given.num_stages, "verify": True}, None)
    name, target = "<stdin>" if is_piped else given.file, given.target or DEFAULT_TARGET
    print(_core.run_passes(text, name, passes, target, options, tool_folders(), given.places), end="")
