"""Python's builtins that mean something else, or something more, in a kernel. All others work on constants."""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import Any

from tegula import language as tl
from tegula.frontend.context import Misuse, describe


def _extreme(on_constants: Callable[..., Any], on_tensors: Callable[..., Any]) -> Callable[..., Any]:
    def choose(*args: Any, **options: Any) -> Any:
        items = args[0] if len(args) == 1 and isinstance(args[0], tuple) else args
        if not any(isinstance(item, tl.tensor) for item in items):
            options.pop("propagate_nan", None)
            return on_constants(*args, **options)
        if len(args) == 1 and items is args:
            name = on_constants.__name__
            raise Misuse(f"{name}() needs two or more values", f"reduce a block with tl.{name}")
        return functools.reduce(functools.partial(on_tensors, **options), items)

    return choose


def _conversion(convert: type, dtype: str) -> Callable[..., Any]:
    def call(*args: Any) -> Any:
        if args and isinstance(args[0], tl.tensor):
            raise Misuse(f"{convert.__name__}() takes a constant, not {describe(args[0])}", f"use .to(tl.{dtype})")
        return convert(*args)

    return call


def _bool(value: Any = False) -> Any:
    return value.to(tl.int1) if isinstance(value, tl.tensor) else bool(value)


def _print(*args: Any, hex: bool = False) -> None:
    tl.device_print(*(args if args and isinstance(args[0], str) else ("", *args)), hex=hex)


REPLACEMENTS: dict[int, Callable[..., Any]] = {
    id(range): tl.range,
    id(print): _print,
    id(min): _extreme(min, tl.minimum),
    id(max): _extreme(max, tl.maximum),
    id(bool): _bool,
    id(int): _conversion(int, "int32"),
    id(float): _conversion(float, "float32"),
}
