"""Explanations as one HTML page that needs nothing else. `page.js` builds it from data, all of it as text."""

from __future__ import annotations

import base64
import hashlib
import json
import re
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from tegula.errors import PTXASError
from tegula.explain import Explanation
from tegula.explain.program import DOTS, Function, Line, Op, Program, Value
from tegula.runtime.toolkit import disassemble

TITLE = "<title>tegula explain</title>"
_PAGE = """<!doctype html>
<html lang="en">
<meta charset="utf-8">
<meta http-equiv="Content-Security-Policy"
  content="default-src 'none'; style-src '{style_hash}'; script-src '{script_hash}'">
<meta name="viewport" content="width=device-width, initial-scale=1">
{title}
<style>{style}</style>
<body>
<noscript>This page needs JavaScript.</noscript>
<script type="application/json" id="data">{data}</script>
<script>{script}</script>
</html>
"""
_MOST_TILES = 6  # for a line

_Rows = list[tuple[str, list[Line]]]  # a stage's lines, each with its source line and that line's callers


def _lines_of(op: Op) -> list[Line]:
    return [Line(*place[:2]) for place in op.places]


def _ir_rows(text: str, function: Function) -> _Rows:
    """The text has an op on each indented line that does not begin by closing a region."""
    ops, rows = iter(function.ops), []
    for row in text.partition("\nplaces ")[0].rstrip().split("\n"):
        op = next(ops, None) if re.match(r"\s+[%a-z]", row) else None
        rows.append((re.sub(r" @\d+(?= [({]|$)", "", row), _lines_of(op) if op else []))
    return rows


def _sass_rows(program: Program) -> _Rows:
    try:
        text = disassemble(program.cubin, "--print-line-info") if program.cubin else ""
    except PTXASError:
        return []
    rows, current = [], []
    for row in text.splitlines():
        if match := re.search(r'//## File "(.*?)", line (\d+)', row):
            current = [Line(program.file_called(match[1]), int(match[2]))]
        elif match := re.match(r"\s+/\*[0-9a-f]+\*/\s+(.*)", row):
            rows.append((f"  {match[1]}", current))
        elif row.startswith(".L_"):
            rows.append((row, []))
    return rows


def _stages(program: Program) -> dict[str, _Rows]:
    ptx = [(text, [line] if line else []) for text, line in program.ptx_lines if not text.lstrip().startswith(".loc")]
    tile, sched = _ir_rows(program.record["tile"], program.tile), _ir_rows(program.record["sched"], program.sched)
    plan = [(text, [line] if line else []) for text, line in program.choices]
    return {"tile": tile, "sched": sched, "ptx": ptx, "sass": _sass_rows(program), "plan": plan}


def _shown_values(op: Op) -> Iterator[Value]:
    """Buffers are shown where a tile passes through them, which leaves out rings and staging."""
    takes_tiles = op.name in ("convert", "store", "copy_out", "copy_async", "reduce", *DOTS)
    for value in op.operands * takes_tiles + op.results:
        if value.is_tile or (value.slots and (op.name == "slot" or op.name in DOTS)):
            yield value


def _is_data(value: Value) -> bool:
    return not value.is_pointer and (value.dtype not in ("i1", "i32", "i64") or bool(value.slots))


def _tiles(program: Program) -> dict[Line, list[dict[str, Any]]]:
    """The distinct layouts of each line: those of data first, and of indices only the largest."""
    by_line: dict[Line, list[Value]] = defaultdict(list)
    for op in program.sched.ops:
        by_line[op.line] += _shown_values(op)
    tiles = {}
    for line, values in by_line.items():
        distinct: dict[str, dict[str, Any]] = {}
        largest = max((value.size for value in values), default=0)
        for value in sorted(values, key=lambda value: (not _is_data(value), -value.size)):
            layout = {name: getattr(value, name) for name in ("shape", "regs", "lanes", "warps", "offsets")}
            name = str(value).replace(" ", " *" if value.is_pointer else " ")
            if _is_data(value) or value.size == largest:
                distinct.setdefault(str(layout), {"type": name, "bytes": value.bytes, **layout})
        tiles[line] = list(distinct.values())[:_MOST_TILES]
    return tiles


def _data(explanation: Explanation) -> dict[str, Any]:
    tiles, numbers, sections = _tiles(explanation.program), dict[Line, int](), []
    for section in explanation.sections:
        rows = []
        for number, text in section.lines:
            line = Line(section.file, number)
            remarks = [remark[1:] for remark in explanation.remarks if remark.line == line]
            identity = numbers.setdefault(line, len(numbers))
            rows.append(
                {"id": identity, "number": number, "text": text, "remarks": remarks, "tiles": tiles.get(line, [])}
            )
        sections.append({"file": section.file, "lines": rows})
    stages = {
        name: [(text, [numbers[line] for line in lines if line in numbers]) for text, lines in rows]
        for name, rows in _stages(explanation.program).items()
        if rows
    }
    name = explanation.program.record["name"]
    heading = {"name": name, "subtitle": explanation.title.removeprefix(name).strip(), "figures": explanation.figures}
    return {**heading, "sections": sections, "stages": stages}


def _hash(text: str) -> str:
    return "sha256-" + base64.b64encode(hashlib.sha256(text.encode()).digest()).decode()


def as_html(explanations: list[Explanation]) -> str:
    style, layouts, page = (
        Path(__file__).with_name(name).read_text("utf-8") for name in ("page.css", "layouts.js", "page.js")
    )
    data = json.dumps(list(map(_data, explanations)), separators=(",", ":")).replace("<", "\\u003c")
    script = layouts + page
    return _PAGE.format(
        title=TITLE, style=style, style_hash=_hash(style), data=data, script=script, script_hash=_hash(script)
    )
