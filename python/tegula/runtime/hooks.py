"""Functions to call before and after every launch, as `triton.knobs.runtime` has them.

A launch never asks whether there are any. Instead, a change makes each jit function choose its launcher again.
"""

import contextlib
import functools
import weakref
from collections.abc import Callable, Iterator
from typing import Any

Hook = Callable[["LaunchMetadata"], Any]


class LaunchMetadata:
    def __init__(self, facts: Callable[[], dict[str, Any]]) -> None:
        self.get = functools.cache(facts)


class HookChain:
    """Several hooks as one."""

    def __init__(self, reversed: bool = False) -> None:
        self.calls: tuple[Hook, ...] = ()
        self.reversed = reversed

    def add(self, hook: Hook) -> None:
        self.calls += (hook,) * (hook not in self.calls)
        launch.announce_change()

    def remove(self, hook: Hook) -> None:
        self.calls = tuple(each for each in self.calls if each != hook)
        launch.announce_change()

    def __bool__(self) -> bool:
        return bool(self.calls)

    def __call__(self, metadata: LaunchMetadata) -> None:
        for hook in self.calls[:: -1 if self.reversed else 1]:
            hook(metadata)


class _LaunchHooks:
    def __init__(self) -> None:
        self.on_enter: Hook | None = HookChain()
        self.on_exit: Hook | None = HookChain(reversed=True)
        self.are_set = False
        self.launched: weakref.WeakSet[Any] = weakref.WeakSet()  # the jit functions that have chosen a launcher

    def announce_change(self) -> None:
        self.are_set = bool(self.on_enter or self.on_exit)
        for function in list(self.launched):
            function._forget_launcher()


launch = _LaunchHooks()


def attribute(name: str) -> Any:
    """A property that stands for "on_enter" or "on_exit"."""

    def replace(owner: Any, hook: Hook | None) -> None:
        setattr(launch, name, hook)
        launch.announce_change()

    return property(lambda owner: getattr(launch, name), replace)


class OnTheClass(type):
    """Before it had knobs, Triton kept the hooks on the class `CompiledKernel`."""

    launch_enter_hook, launch_exit_hook = attribute("on_enter"), attribute("on_exit")


@contextlib.contextmanager
def around(metadata: LaunchMetadata, on_enter: Hook | None, on_exit: Hook | None) -> Iterator[None]:
    if on_enter:
        on_enter(metadata)
    try:
        yield
    finally:
        if on_exit:
            on_exit(metadata)
