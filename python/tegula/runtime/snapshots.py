"""Saving arrays before a kernel's trials, and putting them back."""

import sys
from collections.abc import Iterable, Iterator
from typing import Any

from tegula.runtime.arrays import Reinterpreted, describe
from tegula.tools.tensor_descriptor import TensorDescriptor


def _is_torch(array: Any) -> bool:
    return hasattr(array, "copy_")


def _distinct(tensor: Any) -> Any:
    """Without the repeats of an expanded axis, and through `data`, so that autograd sees no change."""
    return tensor.data[tuple(slice(None if stride else 1) for stride in tensor.stride())]


def snapshot(array: Any) -> Any:
    if not _is_torch(array):
        return array.copy()
    try:
        return _distinct(array).clone()
    except sys.modules["torch"].cuda.OutOfMemoryError:
        return _distinct(array).cpu()


def overwrite(array: Any, content: Any) -> None:
    """With a snapshot, or a number."""
    if not _is_torch(array):
        array[...] = content
        return
    with sys.modules["torch"].inference_mode(array.is_inference()):
        (_distinct(array).copy_ if _is_torch(content) else _distinct(array).fill_)(content)


def _arrays_in(values: Iterable[Any]) -> Iterator[Any]:
    """Those that can be saved."""
    for value in values:
        if isinstance(value, tuple):
            yield from _arrays_in(value)
        elif isinstance(value, (TensorDescriptor, Reinterpreted)):
            yield from _arrays_in([value.base])
        elif hasattr(value, "shape") and hasattr(value, "__setitem__") and (_is_torch(value) or hasattr(value, "copy")):
            yield value


class Outputs:
    """Saves the arrays that trials may write, and puts them back at the end of a `with`.

    `accesses` has the address of each array that a trial takes, and whether it reads and writes through that. Where it
    is None, they may do anything.
    """

    def __init__(self, arguments: Iterable[Any], accesses: list[tuple[int, bool, bool]] | None) -> None:
        read, written = ({access[0] for access in accesses or () if access[kind]} for kind in (1, 2))
        self._updated: list[tuple[Any, Any]] = []
        self._overwritten: list[tuple[Any, Any]] = []
        for array in {id(array): array for array in _arrays_in(arguments)}.values():
            view = describe(array, "an argument")
            if view and view.writable and (accesses is None or view.pointer in written):
                is_read = accesses is None or view.pointer in read
                (self._updated if is_read else self._overwritten).append((array, snapshot(array)))

    def undo_trial(self) -> None:
        """Only what the next trial would read needs it."""
        for array, content in self._updated:
            overwrite(array, content)

    def __enter__(self) -> "Outputs":
        return self

    def __exit__(self, *exception: object) -> None:
        for array, content in self._overwritten + self._updated:
            overwrite(array, content)
