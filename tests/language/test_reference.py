"""docs/language.md says what the docstrings do."""

import runpy
from pathlib import Path

TOOL = runpy.run_path(str(Path(__file__).parents[2] / "tools" / "language_reference.py"))


def test_the_page_is_current():
    assert TOOL["PAGE"].read_text(encoding="utf-8") == TOOL["page"](), "run `python tools/language_reference.py`"


def test_it_has_an_entry_for_every_function():
    text = TOOL["reference"]()
    assert [name for name in TOOL["documented"]() if f"**`{name}(" not in text and f"**`{name}`" not in text] == []
