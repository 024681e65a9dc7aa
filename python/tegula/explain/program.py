"""A compiled kernel, as the explanations read it: its ops with their lines, its PTX, and the assembler's report."""

from __future__ import annotations

import functools
import json
import math
import os
import re
from collections.abc import Callable, Container, Iterator
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from tegula import _core
from tegula.runtime.caller import usage_error
from tegula.runtime.toolkit import find_ptxas

LOOPS = ("for", "while")
DOTS = ("dot_async", "dot_warp", "dot_scalar")


class Line(NamedTuple):
    file: str
    number: int

    def seen_from(self, other: Line) -> str:
        return f"line {self.number}" if self.file == other.file else f"{os.path.basename(self.file)}:{self.number}"


TMA_PASSES = ("load-by-tma", "store-by-tma")


class Remark(NamedTuple):
    line: Line
    text: str
    advice: str = ""  # only what is slow has any


@dataclass(eq=False)
class Value:
    id: int
    name: str
    dtype: str
    shape: list[int]
    is_pointer: bool
    slots: int
    bytes: int  # of an element, or of what a pointer points to
    regs: list[int]
    lanes: list[int]
    warps: list[int]
    offsets: list[int]
    op: Op | None = None  # that has it as a result, or as an argument of a region
    users: list[Op] = field(default_factory=list)

    @property
    def is_tile(self) -> bool:
        return bool(self.shape) and not self.slots

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    def __str__(self) -> str:
        return f"{'x'.join(map(str, self.shape))} {self.dtype}".strip()


@dataclass(eq=False)
class Op:
    name: str
    position: int
    parent: Op | None
    operands: list[Value]
    results: list[Value]
    arguments: list[Value]  # of all its regions
    attrs: dict[str, Any]
    facts: dict[str, int]
    rearranges: bool
    places: list[list[Any]]  # file, line, column, end column and text; the innermost first
    end: int = 0  # the position of the last op within it

    @property
    def line(self) -> Line:
        return Line(*self.places[0][:2])

    def ancestors(self) -> Iterator[Op]:
        if self.parent:
            yield self.parent
            yield from self.parent.ancestors()


class Function:
    def __init__(self, text: str, target: str) -> None:
        data = json.loads(_core.survey(text, target))
        self.places = data["places"]
        self.ops: list[Op] = []
        values = {each["id"]: Value(**each) for each in data["parameters"]}
        for position, row in enumerate(data["ops"]):
            op = Op(
                row["name"],
                position,
                self.ops[row["parent"]] if row["parent"] >= 0 else None,
                [values[number] for number in row["operands"]],
                [Value(**each) for each in row["results"]],
                [Value(**each) for region in row["regions"] for each in region],
                row["attrs"],
                row.get("facts", {}),
                row["rearranges"],
                row["places"],
            )
            self.ops.append(op)
            for value in op.results + op.arguments:
                values[value.id], value.op = value, op
            for value in op.operands:
                value.users.append(op)
            for holder in (op, *op.ancestors()):
                holder.end = position

    def named(self, *names: str) -> list[Op]:
        return [op for op in self.ops if op.name in names]


def _nearest(start: list[Op], step: Callable[[Op], list[Op]], is_end: Callable[[Op], bool]) -> Iterator[Op]:
    seen = dict.fromkeys(start)
    queue = list(seen)
    for op in queue:
        yield op
        fresh = [] if is_end(op) else [each for each in dict.fromkeys(step(op)) if each not in seen]
        seen.update(dict.fromkeys(fresh))
        queue += fresh


def ops_before(value: Value, is_end: Callable[[Op], bool]) -> Iterator[Op]:
    """The ops whose tiles it is computed from, the nearest first, as far back as those that are ends."""

    def step(op: Op) -> list[Op]:
        return [operand.op for operand in op.operands if operand.op and operand.is_tile]

    return _nearest([value.op] if value.op else [], step, is_end)


def ops_after(value: Value, is_end: Callable[[Op], bool]) -> Iterator[Op]:
    return _nearest(value.users, lambda op: [user for result in op.results for user in result.users], is_end)


class Program:
    def __init__(self, record: dict[str, Any]) -> None:
        if not record["sched"]:
            raise usage_error(f"{record['name']} runs edited PTX, which has no schedule to explain")
        self.record, self.plan, self.target = record, record["plan"], record["target"]
        self.tile = Function(record["tile"], self.target["name"])
        self.sched = Function(record["sched"], self.target["name"])
        self.line = Line(*self.sched.places[0][:2])
        ptxas = find_ptxas()
        self.cubin, self.report = _core.assemble(ptxas, record["ptx"], self.target["name"]) if ptxas else (b"", "")

    @property
    def choices(self) -> list[tuple[str, Line | None]]:
        """The lines of the schedule's plan, each with the source line that it is about. An edited schedule has none."""
        rows = [(row, re.match(r"line (\d+):", row)) for row in self.record["choices"].splitlines()[1:]]
        return [(row, Line(self.line.file, int(match[1])) if match else None) for row, match in rows]

    def is_repeated(self, op: Op) -> bool:
        """Whether a loop of the user's holds it. The loop of a persistent kernel stands at its `def`."""
        return any(each.name in LOOPS and each.line != self.line for each in op.ancestors())

    def reported(self, words: str) -> int:
        """The number before these words in the assembler's report."""
        return max(map(int, re.findall(rf"(\d+) {words}", self.report)), default=0)

    @functools.cached_property
    def _files(self) -> dict[str, str]:
        files = {place[0] for op in self.sched.ops for place in op.places}
        return {re.sub(rb'[^ -\x7f]|["\\]', b"?", file.encode()).decode(): file for file in files}

    def file_called(self, name: str) -> str:
        """PTX has a question mark for each byte of a name that it cannot hold."""
        return self._files.get(name, name)

    def remarks_of(self, passes: Container[str]) -> Iterator[Remark]:
        """What these passes of the schedule said."""
        for each in self.plan["remarks"]:
            if each["pass"] in passes:
                yield Remark(
                    Line(each["file"], each["line"]) if each["file"] else self.line, each["text"], each["advice"]
                )

    @functools.cached_property
    def ptx_lines(self) -> list[tuple[str, Line | None]]:
        """Each with the line that it comes from."""
        named = re.findall(r'^\.file (\d+) "(.*)"', self.record["ptx"], re.MULTILINE)
        files = {number: self.file_called(name) for number, name in named}
        lines, current = list[tuple[str, Line | None]](), None
        for text in self.record["ptx"].splitlines():
            if match := re.match(r"\s*\.loc (\d+) (\d+)", text):
                current = Line(files[match[1]], int(match[2]))
            current = None if text == "}" else current
            lines.append((text, current))
        return lines
