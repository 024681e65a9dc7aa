"""Runs Python as `tegula run` does, and then reports each kernel's launches, time and speed, in child processes too.

For example:
  tegula profile train.py --steps 20
  tegula profile --trace train.json -m train
"""

import argparse
import sys
from pathlib import Path

from tegula.cli.outputs import check_output
from tegula.cli.run import USAGE, command_for
from tegula.profile.events import run_traced
from tegula.profile.perfetto import perfetto_json
from tegula.profile.summary import count_work, summary


def main(parser: argparse.ArgumentParser, words: list[str]) -> None:
    parser.usage = f"%(prog)s [--trace FILE] {USAGE}"
    parser.add_argument("--trace", type=Path, metavar="FILE", help="also write a timeline that Perfetto opens")
    # What follows our own option is Python's to parse.
    first = words[0] if words else ""
    ours = 2 if first == "--trace" else int(first in ("-h", "--help") or first.startswith("--trace="))
    given = parser.parse_args(words[:ours])
    if not words[ours:]:
        parser.error("name a script, or a module with -m")
    if given.trace:
        check_output(given.trace, '{"traceEvents"')
        given.trace.touch()  # so that a bad path costs no run

    status, trace = run_traced(command_for(words[ours:]), {})
    count_work(trace)
    print(summary(trace))
    if given.trace:
        given.trace.write_text(perfetto_json(trace))
    sys.exit(status)
