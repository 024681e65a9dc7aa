"""The source to show: the kernel, and each function that was inlined into it."""

from __future__ import annotations

import ast
import linecache
from collections import defaultdict
from typing import NamedTuple

from tegula.explain.program import Program, Remark


class Section(NamedTuple):
    file: str
    lines: list[tuple[int, str]]


def _sections_in(file: str, recorded: dict[int, str]) -> list[Section]:
    """Whole functions, if the file still says what was compiled; else only the lines that the IR remembers."""
    lines = [line.rstrip() for line in linecache.getlines(file)]
    is_current = all(0 < n <= len(lines) and text.rstrip() in ("", lines[n - 1]) for n, text in recorded.items())
    try:
        nodes = ast.walk(ast.parse("\n".join(lines) if is_current else ""))
    except (SyntaxError, ValueError):
        nodes = iter(())
    spans = [range(node.lineno, (node.end_lineno or 0) + 1) for node in nodes if isinstance(node, ast.FunctionDef)]
    used = {min((span for span in spans if number in span), key=len, default=range(0)) for number in recorded}
    outermost = [span for span in used if span and not any(span[0] in other[1:] for other in used)]
    sections = [Section(file, [(number, lines[number - 1]) for number in span]) for span in outermost]
    rest = [(n, text.rstrip()) for n, text in sorted(recorded.items()) if not any(n in span for span in outermost)]
    return sorted(sections) + ([Section(file, rest)] if rest else [])


def sections_of(program: Program, remarks: list[Remark]) -> list[Section]:
    recorded: dict[str, dict[int, str]] = defaultdict(dict)
    for function in (program.tile, program.sched):
        for file, number, _, _, text in [*function.places, *(place for op in function.ops for place in op.places)]:
            recorded[file][number] = text
    for remark in remarks:
        recorded[remark.line.file].setdefault(remark.line.number, "")
    sections = [section for file, lines in recorded.items() for section in _sections_in(file, lines)]
    return sorted(
        sections, key=lambda each: each.file != program.line.file or program.line.number not in dict(each.lines)
    )
