"""Says what became of each line of a kernel, and what to change where it is slow. It needs no GPU."""

from __future__ import annotations

from collections.abc import Iterable
from typing import Any, NamedTuple

from tegula.explain import accesses, resources, tiles
from tegula.explain.listing import Section, sections_of
from tegula.explain.program import Program, Remark
from tegula.runtime.counters import Counters


class Explanation(NamedTuple):
    program: Program
    figures: list[tuple[str, str]]  # of the whole kernel, each with its label
    sections: list[Section]
    remarks: list[Remark]

    @property
    def title(self) -> str:
        record = self.program.record
        options = ", ".join(f"{name}={record['options'][name]}" for name in ("num_warps", "num_stages"))
        return f"{record['name']} for {record['target']['name']}, with {options}"


def explain(record: dict[str, Any], counters: Iterable[Counters] = ()) -> Explanation:
    """Takes a kernel's record, as the runtime gives it, and what the simulator counted in its launches."""
    program = Program(record)
    found = [*accesses.remarks(program), *tiles.remarks(program), *resources.remarks(program)]
    advised = {remark.line for remark in found if remark.advice}
    found += [
        each._replace(advice="") if each.line in advised else each for each in accesses.measured(program, counters)
    ]
    unique = {(remark.line, remark.text): remark for remark in found}  # unrolling repeats ops
    remarks = list(unique.values())
    return Explanation(program, resources.overview(program), sections_of(program, remarks), remarks)
