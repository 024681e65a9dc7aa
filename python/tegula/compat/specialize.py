"""An argument's type as a signature spells it. Launches do this in C++; PyTorch asks for it one value at a time."""

from typing import Any

from tegula.language.constants import tuple_like
from tegula.runtime.arrays import describe
from tegula.tools.tensor_descriptor import TensorDescriptor


def native_specialize_impl(
    backend: Any, value: Any, is_const: bool = False, specialize_value: bool = True, align: bool = True
) -> tuple[Any, Any]:
    """The type, and "D" for a multiple of 16, "" for another number or address, or the value of a constant."""

    def alignment(number: int) -> str | None:
        return ("D" if align and number % 16 == 0 else "") if specialize_value else None

    if isinstance(value, (bool, float)):
        return "u1" if isinstance(value, bool) else "fp32", None
    if isinstance(value, int) and not (value == 1 and specialize_value):
        return "i32" if -(1 << 31) <= value < 1 << 31 else "i64" if value < 1 << 63 else "u64", alignment(value)
    if isinstance(value, tuple):
        items = [native_specialize_impl(backend, item, False, specialize_value, align) for item in value]
        return tuple_like(value, (item[0] for item in items)), tuple_like(value, (item[1] for item in items))
    view = describe(value.base if isinstance(value, TensorDescriptor) else value, "an argument")
    if view is None:
        return "constexpr", value
    if isinstance(value, TensorDescriptor):
        return f"tensordesc<{view.type_name}{list(value.block_shape)}>", None
    return f"*{'k' if is_const else ''}{view.type_name}", alignment(view.pointer)


def mangle_type(value: Any, specialize: bool = False) -> Any:
    return native_specialize_impl(None, value, False, specialize)[0]
