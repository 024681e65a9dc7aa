"""A launch never runs code that was compiled from something that has changed since."""

import types

import numpy as np
import pytest

import tegula
import tegula.language as tl
from tegula.errors import CompilationError
from tests.language.snippets import kernel_of, module_of

SETTING = """
import math, types

@tegula.jit
def one(): return 1

@tegula.jit
def two(): return 2

class Base: size = 1
class Derived(Base): pass

def enclose():
    size = tl.constexpr(1)

    @tegula.jit
    def read(): return size

    def change():
        nonlocal size
        size = tl.constexpr(2)

    return read, change

SIZE, SIZES, callee, rounded = tl.constexpr(1), (tl.constexpr(1),), one, tl.floor
library, other = types.ModuleType("library"), types.ModuleType("other")
library.size, library.callee, other.size = tl.constexpr(1), one, 2
options = tl.constexpr(types.SimpleNamespace(size=1))
enclosed, change_enclosed = enclose()
"""


@pytest.mark.parametrize(
    "expression, change",
    [
        ("SIZE", "SIZE = tl.constexpr(2)"),
        ("SIZE", "SIZE.value = 2"),
        ("SIZES[0]", "SIZES[0].value = 2"),
        ("callee()", "callee = two"),
        ("rounded(1.5)", "rounded = tl.ceil"),
        ("library.size", "library.size = tl.constexpr(2)"),
        ("library.size", "library = other"),
        ("library.callee()", "library.callee = two"),
        ("Derived.size", "Base.size = 2"),
        ("Derived.size", "Derived.size = 2"),
        ("options.size", "options.value.size = 2"),
        ("enclosed()", "change_enclosed()"),
    ],
)
def test_a_change_compiles_anew_and_only_once(expression, change):
    scope, out = module_of(f"{SETTING}\n@tegula.jit\ndef kernel(Out): tl.store(Out, {expression})\n"), np.zeros(1)
    launch = scope["kernel"][(1,)]
    assert launch(out) is launch(out) and out[0] == 1
    exec(change, scope)
    assert launch(out) is launch(out) and out[0] == 2


def test_a_field_of_a_constant_argument():
    class Options:
        def doubled(self):
            return 2000

    kernel, options, out = (
        kernel_of("tl.store(Out, C.size + C.doubled())", "Out, C: tl.constexpr"),
        Options(),
        np.zeros(1),
    )
    for options.size in (1, 2):
        assert kernel[(1,)](out, options) is kernel[(1,)](out, options) and out[0] == 2000 + options.size


def test_a_deleted_attribute_is_missed():
    options = types.SimpleNamespace(size=1)
    launch = kernel_of("tl.store(Out, C.size)", "Out", C=tl.constexpr(options))[(1,)]
    launch(np.zeros(1))
    del options.size
    with pytest.raises(CompilationError, match="no attribute `size`"):
        launch(np.zeros(1))


def test_another_function_does_not_take_the_place_of_one_whose_file_was_edited(tmp_path):
    path, scope = tmp_path / "kernels.py", {"tl": tl}
    text = "def kernel(Out):\n    tl.store(Out, 1)\n"
    exec(compile(text, str(path), "exec"), scope)
    path.write_text("def other(Out):\n    tl.store(Out, 2)\n" + text)
    with pytest.raises(CompilationError, match="unchanged since its import"):
        tegula.jit(scope["kernel"])[(1,)](np.zeros(1))
