"""The manual is true of the schedule: its product compiles to what it shows, and its tables are complete."""

import re
import runpy
from pathlib import Path

import numpy as np
import pytest

import tegula
from tegula import _core

DOCS = Path(__file__).parents[2] / "docs"
PAGE = (DOCS / "architecture.md").read_text(encoding="utf-8")
SECTION = PAGE.split("\n## One product")[1].split("\n## ")[0]
[SOURCE] = re.findall(r"```python\n(.*?)```", SECTION, re.DOTALL)
TILE, PLAN, OLDER_PLAN, SCHED = re.findall(r"```text\n(.*?)```", SECTION, re.DOTALL)


def run_on(gpu, folder):
    (folder / "product.py").write_text(SOURCE)
    with tegula.device(f"sim:{gpu}"):
        names = runpy.run_path(str(folder / "product.py"))
    np.testing.assert_array_equal(names["c"], names["a"] @ names["b"])
    return names["compiled"]


def pattern_of(excerpt):
    """A line of dots stands for any lines, and a name in lower case for the same numbered value throughout."""
    named = set()

    def value(match):
        name = match[1]
        is_new = name not in named
        named.add(name)
        return rf"(?P<{name}>%\d+\b)" if is_new else rf"(?P={name})\b"

    lines = (line.split(" //")[0].rstrip() for line in excerpt.splitlines())
    parts = (r"(?:.*\n)*?" if line.strip() == "..." else re.escape(line) + r"\n" for line in lines)
    return re.sub(r"%([a-z]\w*)", value, "".join(parts))


@pytest.mark.parametrize(("gpu", "shown"), [("sm_90", PLAN), ("sm_80", OLDER_PLAN)], ids=["sm_90", "sm_80"])
def test_the_plan(gpu, shown, tmp_path):
    assert run_on(gpu, tmp_path).asm["plan"] == shown


@pytest.mark.parametrize(("stage", "shown"), [("tile", TILE), ("sched", SCHED)], ids=["tile", "sched"])
def test_the_ir(stage, shown, tmp_path):
    text = re.sub(r" @\d+", "", run_on("sm_90", tmp_path).asm[stage])
    assert re.search(pattern_of(shown), text), text


def test_the_tables_have_each_pass_and_choice():
    sections = "".join(
        (DOCS / page).read_text(encoding="utf-8").split(f"\n## {title}\n")[1].split("\n## ")[0]
        for page, title in [("ir.md", "Passes"), ("schedule.md", "The choices"), ("schedule.md", "The passes")]
    )
    assert set(re.findall(r"^\| \*?`([a-z-]+)`", sections, re.MULTILINE)) == set(_core.pass_names())
