"""Numbers for the constants that a launch's key cannot hold by value: strings, dtypes, functions and the like."""

import itertools
from collections.abc import Hashable
from typing import Any

from tegula.frontend.function import DeviceFunction
from tegula.language.types import dtype
from tegula.runtime.caller import launch_error

_numbers: dict[object, int] = {}
_counter = itertools.count()


def _identity(value: Any) -> object:
    if isinstance(value, (str, type, dtype, DeviceFunction, int)):
        return type(value), value
    if getattr(value, "ndim", None) == 0 and hasattr(value, "item"):
        return type(value), str(value.dtype), repr(value.item())
    if isinstance(value, Hashable):
        return type(value), value, repr(value)  # equality alone would take a field of 1 for one of 1.0 or True
    import pickle

    try:
        return pickle.dumps(value)
    except (pickle.PicklingError, TypeError, AttributeError):
        raise launch_error(f"a {type(value).__name__} that can be neither hashed nor pickled is no constant") from None


def number_of(value: Any) -> int:
    """The same number for values that compile alike, and another for any that may not."""
    identity = _identity(value)
    number = _numbers.get(identity)
    return _numbers.setdefault(identity, next(_counter)) if number is None else number
