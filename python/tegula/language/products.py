"""Matrix products."""

from __future__ import annotations

from typing import Any

from tegula.core import types
from tegula.core.context import builder, current
from tegula.core.misuse import require
from tegula.core.types import float32
from tegula.language.defining import builtin


@builtin
def dot(
    input: Any,
    other: Any,
    acc: Any = None,
    input_precision: str | None = None,
    allow_tf32: bool | None = None,
    max_num_imprecise_acc: int | None = None,
    out_dtype: types.dtype = float32,
) -> Any:
    """The matrix product of `[..., M, K]` and `[..., K, N]`, added to `acc` if that is given.

    Each side is a float, int8 or uint8. Two integers give int32, and the kinds of fp8 mix as they are; other sides that
    differ meet in the narrowest float that holds both. fp64 gives fp64, fp32 and bf16 give fp32, and fp16 and fp8 give
    `out_dtype`: fp32 or fp16. With `out_dtype` or `acc` of bf16, an fp32 result is rounded to that once.

    `input_precision` matters for fp32. "tf32", the default, drops the low 13 bits of each operand. "ieee" keeps them
    all, and `allow_tf32=False` means the same. "tf32x3", "bf16x3" and "bf16x6" come near it with that many products.
    For fp8, `max_num_imprecise_acc` limits how many terms the tensor core sums before a true fp32 addition.
    """
    require(input_precision is None or allow_tf32 is None, "tl.dot takes input_precision or allow_tf32, not both")
    options = current().options
    fallback = options.default_dot_precision if allow_tf32 is None else "tf32" if allow_tf32 else "ieee"
    precision = input_precision or options.dot_precision or fallback
    precision = precision.lower() if isinstance(precision, str) else precision
    return builder().dot(input, other, acc, precision, max_num_imprecise_acc, out_dtype)


@builtin
def dot_scaled(
    lhs: Any,
    lhs_scale: Any,
    lhs_format: str,
    rhs: Any,
    rhs_scale: Any,
    rhs_format: str,
    acc: Any = None,
    fast_math: bool = False,
    lhs_k_pack: bool = True,
    rhs_k_pack: bool = True,
    out_dtype: types.dtype = float32,
) -> Any:
    """The fp32 product of two microscaled matrices, computed in bf16, or in fp16 if either format is that.

    The formats are "e4m3", "e5m2", "bf16", "fp16" and "e2m1". The last holds two values in a uint8, low nibble first,
    along K, or along M or N where `k_pack` is False. A scale is None, or `[M, K / G]` and `[N, K / G]` with a group
    `G` of 16 or 32. It is float8e4nv, or a uint8 `s` that means `2**(s - 127)`, with 255 for NaN unless `fast_math`.
    """
    left, right = (lhs, lhs_scale, lhs_format, lhs_k_pack), (rhs, rhs_scale, rhs_format, rhs_k_pack)
    return builder().dot_scaled(left, right, acc, fast_math, out_dtype)
