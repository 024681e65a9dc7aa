"""Compiles a kernel without running it, and without a GPU. Writes each stage, or with --export, C that launches it.

For example:
  tegula compile kernels.py:scale -s '*fp32:16, i32, fp32, BLOCK=1024' -o out
  tegula compile kernels.py:scale -s '*fp32:16, i32, fp32, BLOCK=1024' --export --grid 'cdiv(n, BLOCK)'
"""

import argparse
import json
import sys
from pathlib import Path

from tegula.cli.kernels import DEFAULT_TARGET, SIGNATURE_HELP, add_target, find_kernel
from tegula.cli.outputs import check_output
from tegula.errors import PTXASError
from tegula.export import ORIGIN, export, origin_of
from tegula.export.names import c_name
from tegula.runtime.signatures import Specialization, specialize

_FORMAT = 1
_VARIANTS = ("fast", "unaligned", "without_maps", "plain")


def _write(folder: Path, name: str, content: str | bytes) -> None:
    folder.mkdir(parents=True, exist_ok=True)
    (folder / name).write_bytes(content.encode() if isinstance(content, str) else content)
    print(folder / name)


def _write_stages(specialization: Specialization, variant: str, folder: Path, name: str) -> None:
    record = specialization.record(variant)
    for stage in ("tile", "sched", "ptx"):
        _write(folder, f"{name}.{stage}", record.pop(stage))
    _write(folder, f"{name}.plan", record.pop("choices"))
    try:
        _write(folder, f"{name}.cubin", specialization.native.cubin(variant))
        record["report"] = specialization.native.report(variant)
    except PTXASError as error:
        if "cannot find ptxas" not in str(error):
            raise
        (folder / f"{name}.cubin").unlink(missing_ok=True)  # it would be of other PTX
        print("warning: no cubin, since there is no ptxas; `tegula doctor` says how to get one", file=sys.stderr)
    _write(folder, f"{name}.json", json.dumps({"format": _FORMAT, **record}, indent=1) + "\n")


def main(parser: argparse.ArgumentParser, words: list[str]) -> None:
    parser.add_argument("kernel", metavar="FILE:NAME", help="a Python file or module to import, and a kernel in it")
    parser.add_argument("-s", "--signature", action="append", required=True, help=SIGNATURE_HELP)
    add_target(parser, "append")
    parser.add_argument("-o", "--output", type=Path, default=Path(), metavar="FOLDER", help="default: this one")
    parser.add_argument("--name", help="of the files and the C functions; default: the kernel's")
    parser.add_argument("--variant", choices=_VARIANTS, help="whose stages to write; default: fast")
    parser.add_argument("--export", action="store_true", help="write NAME.h and NAME.c; -s and -t may be repeated")
    parser.add_argument("--grid", help="how an export computes its grid; default: the caller passes it")
    given = parser.parse_args(words)
    targets = list(dict.fromkeys(given.target or [DEFAULT_TARGET]))
    if not given.export and (given.grid or len(given.signature) > 1 or len(targets) > 1):
        parser.error("--grid, and several signatures or targets, need --export")
    if given.export and given.variant:
        parser.error("an export has every variant, so it takes no --variant")

    kernel = find_kernel(given.kernel)
    name = given.name or c_name(kernel.__name__)
    if given.export:
        made = export(kernel, given.signature, targets, given.grid, name)
        for suffix in ("h", "c"):  # two kernels may have one name in C, as `int` and `int_` do
            check_output(given.output / f"{made.stem}.{suffix}", ORIGIN if given.name else origin_of(kernel))
        _write(given.output, f"{made.stem}.h", made.header)
        _write(given.output, f"{made.stem}.c", made.source)
    else:
        check_output(given.output / f"{name}.json", '{\n "format": ')
        specialization = specialize(kernel, given.signature[0], targets[0])
        _write_stages(specialization, given.variant or "fast", given.output, name)
