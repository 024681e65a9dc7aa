"""An explanation for the terminal."""

from __future__ import annotations

import re
import textwrap
from collections.abc import Iterator

from tegula import figures
from tegula.explain import Explanation
from tegula.explain.listing import Section
from tegula.explain.program import Line

_BOLD, _DIM, _GREEN, _YELLOW, _CYAN = 1, 2, 32, 33, 36
_CONTROLS = re.compile(r"[\x00-\x08\x0a-\x1f\x7f-\x9f]")

_Piece = tuple[str, int]  # text and its style


def _wrapped(gutter: str, label: str, text: str, style: int, width: int) -> Iterator[list[_Piece]]:
    room = max(width - len(gutter), 40)
    for part in textwrap.wrap(label + text, room, subsequent_indent=" " * len(label), break_on_hyphens=False):
        yield [(gutter, _DIM), (part, style)]


def _listing(section: Section, explanation: Explanation, width: int) -> Iterator[list[_Piece]]:
    yield [(section.file, _BOLD)]
    for number, text in section.lines:
        yield [(f"{number:5} | ", _DIM), (text, 0)]
        gutter = f"{'':5} | " + " " * min(len(text) - len(text.lstrip()), 16)
        for remark in explanation.remarks:
            if remark.line != Line(section.file, number):
                continue
            label, style = ("slow: ", _YELLOW) if remark.advice else ("- ", _CYAN)
            yield from _wrapped(gutter, label, remark.text, style, width)
            if remark.advice:
                yield from _wrapped(gutter, "help: ", remark.advice, _GREEN, width)


def as_text(explanation: Explanation, width: int, has_colour: bool) -> str:
    rows: list[list[_Piece]] = [[(explanation.title, _BOLD)]]
    rows += [[(f"  {label:15}", _DIM), (text, 0)] for label, text in explanation.figures]
    if choices := explanation.program.choices:
        rows += [[], [("plan", _BOLD)], *([(f"  {text}", 0)] for text, _ in choices)]
    for section in explanation.sections:
        rows += [[], *_listing(section, explanation, width)]
    slow = sorted({remark.line for remark in explanation.remarks if remark.advice})
    places = ", ".join(line.seen_from(explanation.program.line) for line in slow)
    verdict = (
        (f"{figures.counted(len(slow), 'slow line')}: {places}", _YELLOW) if slow else ("nothing looks slow", _GREEN)
    )
    rows += [[], [verdict]]

    def paint(text: str, style: int) -> str:
        text = _CONTROLS.sub(lambda match: ascii(match[0])[1:-1], text)  # the user's text must not steer the terminal
        return f"\x1b[{style}m{text}\x1b[0m" if has_colour and style else text

    return "".join("".join(paint(*piece) for piece in row).rstrip() + "\n" for row in rows)
