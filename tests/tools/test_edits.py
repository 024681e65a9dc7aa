"""Dumping a kernel's stages, and running edits of them."""

import re
import runpy
import shutil

import numpy as np
import pytest

import tegula
import tegula.language as tl
from tegula.errors import CompilationError, PTXASError
from tests.tools.commands import ROOT, needs_ptxas


def shift(X, n, BLOCK: tl.constexpr):
    i = tl.arange(0, BLOCK)
    tl.store(X + i, tl.load(X + i, i < n) + 1000, i < n)


def launch(block=128, **options):
    """With a new jit function, as in a new process. Gives what was added."""
    x = np.arange(100, dtype=np.int32)
    compiled = tegula.jit(shift, do_not_specialize=["X"])[(1,)](x, x.size, block, **options)
    [added] = set(x - np.arange(100))
    return added, compiled


@pytest.fixture
def folder(monkeypatch, tmp_path):
    monkeypatch.setenv("TEGULA_CACHE_DIR", str(tmp_path / "cache"))
    for name in ("TEGULA_DUMP_DIR", "TEGULA_OVERRIDE_DIR"):
        monkeypatch.setenv(name, str(tmp_path / "edits"))
    return tmp_path / "edits"


def edit(folder, stage, old="1000", new="7"):
    """Gives the file, and the number of the first line that it changed."""
    [path] = folder.glob(f"*.{stage}")
    first, rest = path.read_text().split("\n", 1)
    path.write_text(f"{first}\n{rest.replace(old, new)}")
    return path, rest[: rest.index(old)].count("\n") + 2


@pytest.mark.parametrize("stage", ["tile", "sched", "ptx"])
def test_an_edit_runs_until_it_is_gone(device, folder, stage, capfd, monkeypatch):
    added, original = launch()
    assert added == 1000 and launch()[0] == 1000 and capfd.readouterr().err == ""
    cached = {path: path.read_bytes() for path in (folder.parent / "cache").rglob("shift.*")}

    path, _ = edit(folder, stage)
    for _ in range(2):  # dumping again leaves the edit alone
        added, edited = launch()
        assert added == 7 and edited.hash != original.hash
        assert capfd.readouterr().err == f"tegula: shift: using the edit {path}\n"
    assert {path: path.read_bytes() for path in (folder.parent / "cache").rglob("shift.*")} == cached

    monkeypatch.delenv("TEGULA_OVERRIDE_DIR")
    assert launch()[0] == 1000
    monkeypatch.setenv("TEGULA_OVERRIDE_DIR", str(folder))
    path.unlink()
    assert launch()[0] == 1000


def test_a_variant_with_a_long_name_is_dumped_and_edited(folder, capfd):
    def ptx():
        compiled = tegula.jit(shift).warmup(tl.int32, 100, 128, grid=(1,))
        return compiled._as("without_" + "+".join(f"guard-overlaps:{i}" for i in range(30))).asm["ptx"]

    with tegula.device("sim"):
        assert "4321" not in ptx() and capfd.readouterr().err == ""
        edit(folder, "*.ptx", new="4321")
        assert "4321" in ptx()


@pytest.mark.hopper
@pytest.mark.devices("sim", "cuda")
@pytest.mark.parametrize(
    ("stage", "old", "new"), [("tile", "1000", "7"), ("sched", "1000", "7"), ("ptx", "447A0000", "40E00000")]
)
@pytest.mark.parametrize("kernel", ["product", "blocks"])
def test_an_edit_of_what_the_first_release_dumped_runs(folder, kernel, stage, old, new, monkeypatch):
    monkeypatch.delenv("TEGULA_DUMP_DIR")
    folder.mkdir()
    shutil.copy(*ROOT.glob(f"tests/tools/released/{kernel}-*.{stage}"), folder)
    edit(folder, stage, old, new)
    assert runpy.run_path(str(ROOT / f"tests/tools/released/{kernel}.py"))["added"]() == {7}


def test_an_edited_tile_may_use_a_descriptor(device, folder):
    launch()
    [path] = folder.glob("*.tile")
    write = """
      %zero = const 0 : i32
      %one = const 1 : i64
      %amount = const -993 : i32
      %amounts = splat %amount : tile<128 x i32>
      descriptor_atomic %X, %amounts, %n, %one, %zero kind="add"
      yield"""
    edit(folder, "tile", "  yield", write)
    assert "descriptor_atomic" in path.read_text() and launch()[0] == 7


@pytest.mark.hopper
@pytest.mark.devices("sim")
def test_the_first_releases_keys_and_digests_hold(device, folder, capfd):
    """Files whose digests hold are no edits, so a new dump under the same key replaces them."""
    folder.mkdir()
    for path in ROOT.glob("tests/tools/released/product-*"):
        shutil.copy2(path, folder)
    released = {path: path.stat().st_mtime_ns for path in folder.iterdir()}
    assert runpy.run_path(str(ROOT / "tests/tools/released/product.py"))["added"]() == {1000}
    assert capfd.readouterr().err == "" and set(folder.iterdir()) == set(released)
    assert [path.name for path, time in released.items() if path.stat().st_mtime_ns == time] == []


def test_the_latest_edited_stage_wins(folder, capfd):
    launch()
    edit(folder, "tile", new="5")
    edit(folder, "ptx", new="6")
    assert launch()[0] == 6 and "hides those of earlier stages" in capfd.readouterr().err


def test_an_edit_is_only_for_the_kernel_that_it_was_dumped_for(folder, monkeypatch, capfd):
    launch()
    path, _ = edit(folder, "ptx")
    monkeypatch.delenv("TEGULA_DUMP_DIR")
    assert launch(block=256)[0] == launch(num_warps=2)[0] == 1000
    assert capfd.readouterr().err.count("dumped for other source, arguments or options") == 2

    monkeypatch.setenv("TEGULA_DUMP_DIR", str(folder))
    launch(block=256)
    [other] = set(folder.glob("*.ptx")) - {path}
    other.write_text(path.read_text())
    with pytest.raises(CompilationError, match=f"{other}:1: error: this was dumped for another kernel"):
        launch(block=256)


@pytest.mark.parametrize(
    ("stage", "old", "new", "message"),
    [
        ("tile", " add ", " plus ", "there is no op 'plus'"),
        ("tile", " add ", " div_exact ", "div_exact"),
        ("tile", "%n: i32", "%n: i32 multiple_of=16", "cannot change the kernel's name or parameters"),
        ("tile", "tile<128 x", "tile<1073741824 x", "too many elements"),
        ("sched", " add ", " div_exact ", "div_exact"),
        ("sched", "width=1", "width=4", "the 1 neighbours that a thread holds"),
        ("sched", "axis=0 width", "axis=1 width", "an axis of its pointers"),
        ("sched", "// plan {", "// plan [", "launch plan is missing or damaged"),
        ("ptx", "add.s32", "plus.s32", "plus"),
    ],
)
def test_a_bad_edit_is_an_error_at_its_line(folder, stage, old, new, message):
    launch()
    path, line = edit(folder, stage, old, new)
    with pytest.raises((CompilationError, PTXASError), match=f"^{path}:{line}:.*{message}"):
        launch()


@needs_ptxas
def test_the_assembler_too_names_the_line(folder):
    launch()
    path, line = edit(folder, "ptx", "add.s32", "plus.s32")
    with pytest.raises(PTXASError, match=f"^{path}:{line}:"):
        tegula.jit(shift, do_not_specialize=["X"]).warmup(np.dtype("i4"), 100, 128, grid=(1,)).asm["cubin"]


@pytest.mark.parametrize(
    ("stage", "old", "new", "message"),
    [
        ("ptx", "tegula dump 1", "tegula dump 2", "no dump of a format that this Tegula reads"),
        ("tile", "tegula ir 1", "tegula ir 99", "version 99"),
        ("ptx", '"guards": []', '"guards": [5]', "launch plan is missing or damaged"),
    ],
)
def test_other_formats_and_stray_plans_are_refused(folder, stage, old, new, message):
    launch()
    [path] = folder.glob(f"*.{stage}")
    path.write_text(path.read_text().replace(old, new))
    with pytest.raises(CompilationError, match=message):
        launch()


def matmul_ptx():
    matmul = runpy.run_path(str(ROOT / "examples/demo.py"))["matmul"]
    return matmul.warmup(*[np.dtype("f2")] * 3, 256, 256, 256, 128, 128, 64, grid=(2, 2)).asm["ptx"]


def test_a_schedule_with_tensor_maps_gives_its_own_ptx_again(folder):
    before = matmul_ptx()
    path, _ = edit(folder, "sched", "func @", "// as it was\nfunc @")
    assert "cp.async.bulk.tensor" in before and matmul_ptx() == before
    path.write_text(path.read_text().replace("map=1", "map=9"))
    with pytest.raises(CompilationError, match="the launch plan has no map 9"):
        matmul_ptx()


@pytest.mark.parametrize(
    ("pattern", "new", "message"),
    [
        (r" warps=\[.*?\]", "", "'roles' lacks its attribute 'warps'"),
        (r" warps=\[\d+", " warps=[16", "make up the launch plan's"),
        (r" columns=\d+", " columns=24", "be a power of 2 of the columns"),
        (r" carried=\d+", " carried=7", "number a value of its loop"),
        (r" axes=\[1", " axes=[2", "name an axis of its tile"),
        (r" keep=\d+", " keep=99", "be below its slots"),
        (r" pending=", " pendng=", "has no attribute 'pendng'"),
        (r"alloc offset=\d+", "alloc offset=16", "start at a multiple of 1024"),
        (r"alloc offset=\d+", "alloc offset=1048576", "but the launch plan has only"),
    ],
)
def test_a_schedule_that_contradicts_itself_is_an_error_at_its_line(folder, pattern, new, message):
    matmul_ptx()
    path, line = edit(folder, "sched", re.search(pattern, next(folder.glob("*.sched")).read_text())[0], new)
    with pytest.raises(CompilationError, match=f"^{path}:{line}(:\\d+)?: error: .*{message}"):
        matmul_ptx()


def test_no_change_of_one_attribute_crashes_the_emitter(folder):
    matmul_ptx()
    [path] = folder.glob("*.sched")
    text, refused = path.read_text(), 0
    for attribute in {each[1]: each for each in re.finditer(r" (\w+)=(-?\d+|\[.*?\])", text)}.values():
        for new in ("", *(f" {attribute[1]}={value}" for value in (-1, 3, 2**31 - 1, [], [-1, 3], [3, 2**31 - 1]))):
            path.write_text(text[: attribute.start()] + new + text[attribute.end() :])
            try:
                matmul_ptx()
            except CompilationError as error:
                assert re.match(rf"{path}:\d+:", str(error))
                refused += 1
    assert refused > 50


def test_tile_ir_takes_no_attribute_of_a_schedule(folder):
    launch()
    load = re.search(r"= load [^:]*", next(folder.glob("*.tile")).read_text())[0]
    path, line = edit(folder, "tile", load, load + "width=4 ")
    with pytest.raises(CompilationError, match=f"^{path}:{line}: error: this belongs in scheduled IR"):
        launch()


def test_a_missing_folder_of_edits_is_pointed_out(folder, monkeypatch, capfd):
    monkeypatch.setenv("TEGULA_OVERRIDE_DIR", f"{folder}s")
    assert launch()[0] == 1000
    assert f"not using {folder}s: there is no such folder" in capfd.readouterr().err
