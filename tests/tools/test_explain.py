"""`tegula explain`."""

import json
import re
import runpy
from html.parser import HTMLParser
from pathlib import Path
from types import SimpleNamespace

import pytest

import tegula
import tegula.language as tl
from tegula.explain import explain
from tegula.explain.page import as_html
from tegula.explain.text import as_text
from tegula.runtime.signatures import specialize
from tests.tools import slow_kernels
from tests.tools.commands import ROOT, needs_ptxas, tegula_command

pytestmark = needs_ptxas
SLOW = Path(slow_kernels.__file__)
DEMO = runpy.run_path(str(ROOT / "examples/demo.py"))


def explained(kernel, signature, target="sm_90"):
    return explain(specialize(kernel, signature, target).record())


def complaints(explanation):
    return [f"{remark.text}; {remark.advice}" for remark in explanation.remarks if remark.advice]


def data_of(html):
    return json.loads(re.search(r'id="data">(.*?)</script>', html)[1])


@pytest.fixture(scope="module")
def planted(tmp_path_factory):
    page = tmp_path_factory.mktemp("explain") / "page.html"
    return SimpleNamespace(text=tegula_command("explain", SLOW, "--html", page), html=page.read_text())


@pytest.mark.parametrize(
    ("comment", "said"),
    [
        (
            "strided",
            "slow: .* strided, with neighbours `stride` elements apart.* help: let one axis .* 8 times the fewest",
        ),
        ("spill", r"slow: spills \d+ bytes .* need 256 registers .* help: spread them over num_warps=2"),
        (
            "no TMA",
            "by cp.async slow: no TMA: its .* depends on a tile's values help: compute the address from scalars",
        ),
        (
            "conversion",
            r"slow: converts the layout .* through shared memory, in about \d+ cycles: the load .* transpose",
        ),
    ],
)
def test_a_planted_fault_is_named_at_its_line(planted, comment, said):
    [number] = [i + 1 for i, line in enumerate(SLOW.read_text().splitlines()) if line.endswith(f"# {comment}")]
    below = re.search(rf"^ +{number} \| .*\n((?: +\| .*\n)+)", planted.text, re.MULTILINE)[1]
    assert re.search(said, " ".join(below.replace("|", "").split()))
    assert f"1 slow line: line {number}\n" in planted.text


@pytest.mark.parametrize(
    ("kernel", "signature"),
    [
        (slow_kernels.column, "*fp32:16, *fp32:16, i32:1, 1024"),
        (slow_kernels.normalize, "*fp32:16, *fp32:16, 2**13, num_warps=2"),
        (slow_kernels.copy, "*fp32:16, *fp32:16, False"),
        (DEMO["attention"], "*fp16:16, *fp16:16, *fp16:16, *fp16:16, i32:16, fp32, 64, 64"),
    ],
)
def test_following_the_advice_leaves_nothing_slow(kernel, signature):
    assert complaints(explained(kernel, signature)) == []


@pytest.mark.parametrize(
    ("target", "instruction", "way"),
    [
        ("sm_90", "wgmma.mma_async.m64n128k16.f32.f16.f16", "by TMA"),
        ("sm_80", "mma.m16n8k16.f32.f16.f16", "by cp.async"),
    ],
)
def test_a_product_shows_its_instruction_pipeline_and_resources(target, instruction, way):
    explanation = explained(
        DEMO["matmul"], "*fp16:16, *fp16:16, *fp16:16, i32:16, i32:16, i32:16, 128, 128, 64", target
    )
    text, figures = as_text(explanation, 200, False), dict(explanation.figures)
    assert instruction in text and way in text and figures["pipeline"] == "3 stages" and figures["spills"] == "none"
    assert re.match(r"[12] blocks? on a multiprocessor, \d+% of its warps; limited by", figures["occupancy"])


@tegula.jit
def masked(X, n):
    i = tl.arange(0, 64)
    tl.store(X + i[:, None] * 80 + i[None, :], 0.0, i[None, :] < n)


@tegula.jit
def exact(X):
    at = X + tl.arange(0, 32)[:, None] * 32 + tl.arange(0, 32)[None, :]
    tl.store(at, tl.dot(tl.load(at), tl.load(at), input_precision="ieee"))


@pytest.mark.parametrize(
    ("kernel", "signature", "cause"),
    [
        (masked, "*fp32, i32:16", "not known to start at multiples of 16 bytes"),
        (masked, "*fp32:16, i32", "its mask may change within 4 neighbours"),
        (exact, "*fp32:16", "without tensor cores.*tf32x3"),
    ],
)
def test_other_causes(kernel, signature, cause):
    assert re.search(cause, complaints(explained(kernel, signature))[0])


def test_the_page_links_a_line_to_each_stage_and_its_layouts(planted):
    kernel = data_of(planted.html)[-1]
    [line] = [line for line in kernel["sections"][0]["lines"] if line["text"].endswith("# conversion")]
    for stage, word in {"tile": "permute", "sched": "convert", "ptx": "st.global"}.items():
        assert any(word in text for text, lines in kernel["stages"][stage] if line["id"] in lines)
        assert not any(
            "ld.global" in text or " load " in text for text, lines in kernel["stages"][stage] if line["id"] in lines
        )
    assert len({str(tile["lanes"]) for tile in line["tiles"]}) >= 2


def test_the_plan_is_printed_and_its_rows_link_to_their_lines():
    explanation = explained(exact, "*fp32:16")
    [kernel] = data_of(as_html([explanation]))
    line = kernel["sections"][0]["lines"][-1]
    rows = ["warps: 4 compute", "grid: as launched", f"line {line['number']}: #1 dot 32x32x32 x f32: FMA"]
    assert "\nplan\n" + "".join(f"  {row}\n" for row in rows) in as_text(explanation, 80, False)
    assert kernel["stages"]["plan"] == [[rows[0], []], [rows[1], []], [rows[2], [line["id"]]]]


def test_users_text_stays_text(tmp_path):
    hostile = "</script><img src=x onerror=alert(1)><!-- \x1b[2J é"
    file = tmp_path / '<b>"é.py'
    file.write_text(f"import tegula, tegula.language as tl\n@tegula.jit\ndef f(X):\n    tl.store(X, 1)  # {hostile}\n")
    explanation = explained(runpy.run_path(str(file))["f"], "*i32")
    html, tags, parser = as_html([explanation]), [], HTMLParser()
    parser.handle_starttag = lambda tag, attributes: tags.append((tag, {"src", "href"} & dict(attributes).keys()))
    parser.feed(html)
    assert [tag for tag, _ in tags if tag != "meta"] == [
        "html",
        "title",
        "style",
        "body",
        "noscript",
        "script",
        "script",
    ]
    assert not any(links for _, links in tags) and "innerHTML" not in html
    [kernel] = data_of(html)
    line = kernel["sections"][0]["lines"][-1]
    assert line["text"].endswith(hostile) and any(line["id"] in lines for _, lines in kernel["stages"]["ptx"])
    assert "\x1b" not in as_text(explanation, 80, False)


def test_a_script_that_launches_no_such_kernel(tmp_path):
    (tmp_path / "idle.py").write_text("import sys\nassert sys.argv[1:] == ['-x']")
    assert "give --signature" in tegula_command("explain", tmp_path / "idle.py", "--", "-x", status=1)
