"""What PyTorch is told about a kernel's writes."""

import pytest

from tegula import _core
from tegula.compat.effects import _is_one_own_store
from tests.language.snippets import build


@pytest.mark.parametrize(
    ("access", "effects"),
    [("load([0])", (True, False)), ("store([0], f32)", (False, True)), ("atomic_add([0], f32)", (True, True))],
)
def test_an_access_through_a_descriptor_counts(access, effects):
    ir = build(f"tl.make_tensor_descriptor(q, (n,), (1,), (16,)).{access}\ntl.store(p, s)").ir
    assert _core.memory_effects(ir)[1] == effects
    assert _is_one_own_store(ir) == (not effects[1])
