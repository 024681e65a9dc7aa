"""Loads, stores and atomics."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from tegula.core.context import builder
from tegula.core.misuse import Misuse, describe, require
from tegula.core.tensors import tensor
from tegula.language.block_pointers import block_pointer
from tegula.language.defining import as_tuple, builtin, library, method


def _axes(boundary_check: Any) -> tuple[Any, ...]:
    return () if boundary_check is None else as_tuple(boundary_check)


@method
@builtin
def load(
    pointer: Any,
    mask: Any = None,
    other: Any = None,
    boundary_check: Any = (),
    padding_option: str = "",
    cache_modifier: str = "",
    eviction_policy: str = "",
    volatile: bool = False,
) -> Any:
    """Reads through a pointer, a block of pointers or a block pointer.

    Where `mask` is false nothing is read, and the result is `other`, or zero. A block pointer takes `boundary_check`
    (the axes to test) and `padding_option` ("zero" or "nan") instead. `cache_modifier` is ".ca", ".cg", ".cs" or
    ".cv", and `eviction_policy` "evict_first" or "evict_last". A `volatile` load is never moved or removed.
    """
    if isinstance(pointer, block_pointer):
        require(mask is None and other is None, "tl.load of a block pointer takes boundary_check, not mask or other")
        axes = _axes(boundary_check)
        return builder().load_block(pointer, axes, padding_option, cache_modifier, eviction_policy, volatile)
    if boundary_check or padding_option:
        raise Misuse("tl.load takes boundary_check and padding_option only with a block pointer", "use mask and other")
    return builder().load(pointer, mask, other, cache_modifier, eviction_policy, volatile)


@method
@builtin
def store(
    pointer: Any,
    value: Any,
    mask: Any = None,
    boundary_check: Any = (),
    cache_modifier: str = "",
    eviction_policy: str = "",
) -> None:
    """Writes `value` where `mask` is true, converted to the pointer's element type and broadcast to its shape.

    A block pointer takes `boundary_check` instead of `mask`. `cache_modifier` is ".wb", ".cg", ".cs" or ".wt".
    """
    if isinstance(pointer, block_pointer):
        require(mask is None, "tl.store to a block pointer takes boundary_check, not mask")
        builder().store_block(pointer, value, _axes(boundary_check), cache_modifier, eviction_policy)
    elif boundary_check:
        raise Misuse("tl.store takes boundary_check only with a block pointer", "use mask")
    else:
        builder().store(pointer, value, mask, cache_modifier, eviction_policy)


for _access in (load, store):
    setattr(block_pointer, _access.__name__, _access)


def _atomic(kind: str, doc: str) -> Callable[..., Any]:
    def update(pointer: Any, val: Any, mask: Any = None, sem: str | None = None, scope: str | None = None) -> Any:
        return builder().atomic(kind, pointer, val, mask, sem, scope)

    update.__name__ = update.__qualname__ = f"atomic_{kind}"
    update.__doc__ = doc
    return method(builtin(update))


atomic_add = _atomic(
    "add",
    """Adds `val` to memory atomically where `mask` is true, and returns the old value.

    It takes every type but int1 and fp8; on a GPU, integers of 8 and 16 bits take a loop. `sem` is "acq_rel" (the
    default), "acquire", "release" or "relaxed", and `scope` is "gpu" (the default), "cta" or "sys".
    """,
)
atomic_max = _atomic("max", "As `atomic_add`, but keeps the larger value; int1 too. -0.0 is below 0.0.")
atomic_min = _atomic("min", "As `atomic_add`, but keeps the smaller value; int1 too. -0.0 is below 0.0.")
atomic_and = _atomic("and", "As `atomic_add`, with `&`; integers and int1.")
atomic_or = _atomic("or", "As `atomic_add`, with `|`; integers and int1.")
atomic_xor = _atomic("xor", "As `atomic_add`, with `^`; integers and int1.")
atomic_xchg = _atomic("xchg", "As `atomic_add`, but replaces the value; every type.")


@method
@builtin
def atomic_cas(pointer: Any, cmp: Any, val: Any, sem: str | None = None, scope: str | None = None) -> Any:
    """Writes `val` where memory holds the bits of `cmp`, and returns the old value; every type."""
    return builder().atomic_cas(pointer, cmp, val, sem, scope)


@method
@builtin
def atomic_load(pointer: Any, mask: Any = None, sem: str | None = None, scope: str | None = None) -> Any:
    """Reads each element atomically where `mask` is true, and gives any value elsewhere; every type.

    `sem` is "acquire" (the default) or "relaxed", and `scope` is as for `atomic_add`.
    """
    return builder().atomic_load(pointer, mask, sem, scope)


@method
@builtin
def atomic_store(pointer: Any, val: Any, mask: Any = None, sem: str | None = None, scope: str | None = None) -> None:
    """As `store`, but each element is written atomically. `sem` is "release" (the default) or "relaxed"."""
    builder().atomic_store(pointer, val, mask, sem, scope)


@library
def _atomic_poll(pointer: Any, expected: Any, sem: str | None, scope: str | None, timeout_ns: Any) -> Any:
    if isinstance(timeout_ns, int) and timeout_ns == 0:
        return atomic_load(pointer, None, sem, scope) == expected
    start = None if timeout_ns is None else builder().clock()
    is_missing = atomic_load(pointer, None, sem, scope) != expected
    while is_missing.reduce_or(None) and (timeout_ns is None or builder().clock() - start < timeout_ns):
        is_missing &= atomic_load(pointer, is_missing, sem, scope) != expected
    return ~is_missing


@method
@builtin
def atomic_poll(
    pointer: Any, expected_value: Any, sem: str | None = None, scope: str | None = None, timeout_ns: Any = None
) -> Any:
    """The whole program waits until it has read `expected_value` in each element, an integer of 16 bits or more.

    It gives up after `timeout_ns`, an integer scalar, but reads each element at least once. The int1 result says where
    it read the value. `sem` and `scope` are as for `atomic_load`. On `sim`, a nanosecond is one instruction.
    """
    name = "tl.atomic_poll"
    element = getattr(pointer.dtype, "element_ty", None) if isinstance(pointer, tensor) else None
    if element is None or not element.is_int() or element.itemsize < 2:
        raise Misuse(f"{name} takes a pointer to integers of 16, 32 or 64 bits, not {describe(pointer)}")
    expected = builder().cast(expected_value, element, None)
    fits = builder().broadcast((pointer, expected))[0].shape == pointer.shape
    require(fits, f"{name}: the expected value {expected} does not broadcast to {pointer}")
    is_scalar = isinstance(timeout_ns, tensor) and timeout_ns.dtype.is_int() and not timeout_ns.shape
    is_time = timeout_ns is None or is_scalar or (isinstance(timeout_ns, int) and timeout_ns >= 0)
    require(is_time, f"{name}: timeout_ns is an integer scalar that is not negative, not {describe(timeout_ns)}")
    return _atomic_poll(pointer, expected, sem, scope, timeout_ns)
