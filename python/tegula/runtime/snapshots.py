"""Saving arrays before a kernel's trials, and putting them back."""

import sys
import warnings
from collections.abc import Iterable, Iterator
from typing import Any

from tegula.runtime.arrays import HOST, Reinterpreted, describe
from tegula.runtime.caller import launch_error
from tegula.tools.tensor_descriptor import TensorDescriptor


def _is_torch(array: Any) -> bool:
    return hasattr(array, "copy_")


def _distinct(tensor: Any) -> Any:
    """Without the repeats of an expanded axis, and through `data`, so that autograd sees no change."""
    return tensor.data[tuple(slice(None if stride else 1) for stride in tensor.stride())]


def _can_copy_itself(array: Any) -> bool:
    return _is_torch(array) or all(hasattr(array, name) for name in ("shape", "copy", "__setitem__"))


def _bytes_of(array: Any) -> Any:
    """The memory of any array on the host."""
    view = describe(array, "an argument")
    if view is None or view.place != HOST:
        raise launch_error(f"autotune can neither save nor reset a {type(array).__name__}")
    import ctypes  # here, as it would be a tenth of `import tegula`

    memory: Any = (ctypes.c_char * (view.end - view.begin)).from_address(view.begin)
    memory.owner = view.owner
    return memory


def snapshot(array: Any) -> Any:
    if not _can_copy_itself(array):
        return _bytes_of(array).raw
    if not _is_torch(array):
        return array.copy()
    try:
        return _distinct(array).clone()
    except sys.modules["torch"].cuda.OutOfMemoryError:
        return _distinct(array).cpu()


def overwrite(array: Any, content: Any) -> None:
    """With a snapshot, or a number."""
    if isinstance(content, bytes):
        _bytes_of(array).raw = content
    elif not _is_torch(array):
        array[...] = content
    else:
        with sys.modules["torch"].inference_mode(array.is_inference()):
            (_distinct(array).copy_ if _is_torch(content) else _distinct(array).fill_)(content)


def _leaves(values: Iterable[Any]) -> Iterator[Any]:
    for value in values:
        if isinstance(value, tuple):
            yield from _leaves(value)
        elif isinstance(value, (TensorDescriptor, Reinterpreted)):
            yield from _leaves([value.base])
        else:
            yield value


class Outputs:
    """Saves the arrays that trials may write, and puts them back at the end of a `with`.

    `accesses` has the address of each array that a trial takes, and whether it reads and writes through that. Where it
    is None, they may do anything. A GPU's array that cannot copy itself is not saved, which `warns` makes known.
    """

    def __init__(self, arguments: Iterable[Any], accesses: list[tuple[int, bool, bool]] | None, warns: bool) -> None:
        read, written = ({access[0] for access in accesses or () if access[kind]} for kind in (1, 2))
        self._updated: list[tuple[Any, Any]] = []
        self._overwritten: list[tuple[Any, Any]] = []
        for array in {id(array): array for array in _leaves(arguments)}.values():
            view = describe(array, "an argument")
            if not (view and view.pointer and view.writable and (accesses is None or view.pointer in written)):
                continue
            is_read = accesses is None or view.pointer in read
            if view.place == HOST or _can_copy_itself(array):
                (self._updated if is_read else self._overwritten).append((array, snapshot(array)))
            elif is_read and accesses is not None and warns:
                message = f"the trials of autotune update a {type(array).__name__}, which it cannot put back"
                warnings.warn(f"{message}; do that in a pre_hook or a post_hook", stacklevel=1)

    def undo_trial(self) -> None:
        """Only what the next trial would read needs it."""
        for array, content in self._updated:
            overwrite(array, content)

    def __enter__(self) -> "Outputs":
        return self

    def __exit__(self, *exception: object) -> None:
        for array, content in self._overwritten + self._updated:
            overwrite(array, content)
