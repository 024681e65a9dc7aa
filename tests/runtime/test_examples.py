"""What the README shows."""

import re
import runpy
from pathlib import Path

ROOT = Path(__file__).parents[2]


def test_the_readmes_kernel(device, tmp_path):
    script = tmp_path / "readme.py"
    script.write_text(re.search(r"```python\n(.*?)```", (ROOT / "README.md").read_text(), re.DOTALL)[1])
    assert runpy.run_path(str(script))["x"].sum() == 10000


def test_the_demo_at_small_sizes(device, capsys):
    demo = runpy.run_path(str(ROOT / "examples/demo.py"), {})
    demo["show_matmul"](200, 136, 80)
    demo["show_attention"](1, 128, 32)
    printed = capsys.readouterr().out
    assert printed.count(f"on {device}") == 2 and "matmul.ptx" in printed
