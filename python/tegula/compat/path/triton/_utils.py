"""Paths into nested tuples and lists."""

import functools
import operator
from collections.abc import Callable
from typing import Any

Path = tuple[int, ...]


def get_iterable_path(nested: Any, path: Path) -> Any:
    return functools.reduce(operator.getitem, path, nested)


def find_paths_if(nested: Any, accepts: Callable[[Path, Any], bool], start: Path = ()) -> list[Path]:
    if not isinstance(nested, (tuple, list)):
        return [start] if accepts(start, nested) else []
    return [path for i, item in enumerate(nested) for path in find_paths_if(item, accepts, (*start, i))]
