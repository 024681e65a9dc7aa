"""What block pointers and descriptors hold alike. Their rules are in `src/lang`, which reads these attributes."""

from __future__ import annotations

from typing import Any

from tegula.core.misuse import reject
from tegula.core.tensors import Compound
from tegula.core.types import dtype
from tegula.language.defining import as_tuple


def block_extents(block_shape: Any) -> tuple[int, ...]:
    for extent in as_tuple(block_shape):
        if not isinstance(extent, int):
            reject("a block shape of compile-time integers", extent)
    return as_tuple(block_shape)


class BlockedArray(Compound):
    base: Any
    shape: tuple[Any, ...]
    strides: tuple[Any, ...]
    block_shape: tuple[int, ...]

    @property
    def element_ty(self) -> dtype:
        return self.base.dtype.element_ty  # type: ignore[no-any-return]

    def __repr__(self) -> str:
        return f"a {type(self).__name__.replace('_', ' ')} of {self.element_ty}{list(self.block_shape)}"
