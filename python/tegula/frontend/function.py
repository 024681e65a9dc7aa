"""Functions that kernels can call, and their source."""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import TYPE_CHECKING, Any, NamedTuple

from tegula.lazy import cached_property

if TYPE_CHECKING:
    import ast


class _NoDefault:
    def __repr__(self) -> str:
        return "NO_DEFAULT"

    def __reduce__(self) -> str:
        return "NO_DEFAULT"


NO_DEFAULT: Any = _NoDefault()

_VARARGS_FLAG = 0x04  # of a code object


class Parameter(NamedTuple):
    name: str
    default: Any  # or NO_DEFAULT
    forced_type: str | None  # the type that an annotation asks for, such as "i64" or "*fp32"
    is_constexpr: bool
    is_const: bool = False  # a pointer that the kernel may not write through


def _describe_parameter(name: str, default: Any, annotation: Any) -> Parameter:
    from tegula.language.types import annotated_type_name

    if annotation is None:
        return Parameter(name, default, None, False)
    text = annotation if isinstance(annotation, str) else getattr(annotation, "__name__", "")
    if "constexpr" in text:
        return Parameter(name, default, None, True)
    is_const = "const" in text or getattr(annotation, "const", False) is True
    return Parameter(name, default, annotated_type_name(annotation), False, is_const)


def _indent(line: str) -> int:
    return len(line) - len(line.lstrip())


def _defined_name(line: str) -> str:
    """As Python spells the name on a line that starts with `def`."""
    import unicodedata

    return unicodedata.normalize("NFKC", line.replace("(", " ").replace("[", " ").replace("\\", " ").split()[1])


class KernelSource:
    """The text and parameters of a Python function. Nothing is parsed until it is asked for."""

    def __init__(self, fn: Callable[..., Any], read_now: bool = True) -> None:
        self.fn = fn
        self.file: str = fn.__code__.co_filename
        # The file may be edited or deleted before the first launch, so its lines are taken at once.
        self._file_lines: list[str] | None = self._read_file() if read_now else None
        self._line_offset = 0  # lines of the file that come before `_file_lines`
        self._search_from = fn.__code__.co_firstlineno - 1
        self._name: str | None = fn.__code__.co_name

    def _read_file(self) -> list[str]:
        import linecache

        linecache.checkcache(self.file)
        return linecache.getlines(self.file, self.fn.__globals__)

    @cached_property
    def _definition(self) -> tuple[int, list[str], ast.FunctionDef]:
        """The line number of `def`, the lines from there on, and their tree, in which `def` is on line 2."""
        import ast

        lines = self._read_file() if self._file_lines is None else self._file_lines
        start = next((i for i in range(self._search_from, len(lines)) if lines[i].lstrip().startswith("def ")), None)
        # In a file that was edited after its import, another function may stand there.
        if start is not None and self._name in (None, _defined_name(lines[start])):
            indent = _indent(lines[start])
            for end in range(start + 1, len(lines) + 1):
                if end < len(lines) and (_indent(lines[end]) > indent or lines[end].lstrip()[:1] in ("", "#")):
                    continue
                try:  # Keeping the indentation keeps the columns.
                    tree: Any = ast.parse(("if 1:\n" if indent else "\n") + "".join(lines[start:end])).body[0]
                except SyntaxError:
                    continue  # The line at `end` is inside brackets or a string.
                tree = tree.body[0] if indent else tree
                return self._line_offset + start + 1, lines[start : start + tree.end_lineno - 1], tree
        from tegula.errors import CompilationError

        raise CompilationError(
            f"error: cannot read the source of {self.fn.__name__} from {self.file}\n"
            "help: a kernel must be written with `def`, in a notebook cell or a file that is unchanged since its import"
        )

    @property
    def first_line(self) -> int:
        """The number of the line that holds `def`."""
        return self._definition[0]

    @property
    def lines(self) -> list[str]:
        return self._definition[1]

    @property
    def tree(self) -> ast.FunctionDef:
        """A node's line is `lines[node.lineno - 2]`."""
        return self._definition[2]

    @property
    def text(self) -> str:
        """The source from `def` on, without its indentation."""
        indent = _indent(self.lines[0])
        return "".join(line[indent:] if line[:indent].isspace() and len(line) > indent else line for line in self.lines)

    def replace_text(self, text: str) -> None:
        """Compiles `text`, a `def` with the same parameters, in place of what the file holds."""
        self._file_lines = text.splitlines(keepends=True)
        self._line_offset, self._search_from, self._name = self.fn.__code__.co_firstlineno - 1, 0, None
        self.__dict__.pop("_definition", None)

    @cached_property
    def parameters(self) -> tuple[Parameter, ...]:
        """The named parameters, keyword-only ones last."""
        fn, code = self.fn, self.fn.__code__
        names = code.co_varnames[: code.co_argcount + code.co_kwonlyargcount]
        defaults = dict(zip(reversed(names[: code.co_argcount]), reversed(fn.__defaults__ or ()), strict=False))
        defaults.update(fn.__kwdefaults__ or {})
        annotations = fn.__annotations__
        return tuple(_describe_parameter(name, defaults.get(name, NO_DEFAULT), annotations.get(name)) for name in names)

    @property
    def rest_parameter(self) -> str | None:
        """The name of `*args`, if there is one."""
        code = self.fn.__code__
        return code.co_varnames[code.co_argcount + code.co_kwonlyargcount] if code.co_flags & _VARARGS_FLAG else None

    def __getstate__(self) -> dict[str, Any]:
        # A decorated function cannot be pickled, because its name leads to the decorator's result.
        return {"fn": None, "file": self.file, "_definition": self._definition, "parameters": self.parameters}


class DeviceFunction:
    """A function written in the language. Each call of it is inlined."""

    is_library = False  # part of `tl`, so that errors inside it point at its caller

    def __init__(self, fn: Callable[..., Any]) -> None:
        self.fn = fn
        self.source = KernelSource(fn, read_now=not self.is_library)
        self.__name__ = fn.__name__
        self.__qualname__ = fn.__qualname__
        self.__module__ = fn.__module__
        self.__doc__ = fn.__doc__

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        from tegula.frontend.context import current

        advice = "" if self.is_library else f"to launch it, give a grid: {self.__name__}[(programs,)](...)"
        return current(self.__name__, advice).inline(self, args, kwargs)


class ConstexprFunction:
    """A Python function that kernels may call on constants, at compile time."""

    def __init__(self, fn: Callable[..., Any]) -> None:
        self.fn = fn
        functools.update_wrapper(self, fn)

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        from tegula.language.constants import unwrap

        return self.fn(*map(unwrap, args), **{name: unwrap(value) for name, value in kwargs.items()})

    @property
    def src(self) -> str:
        """A definition that stands alone. Ours need their module, so they forward to it."""
        module, name = self.fn.__module__, self.fn.__name__
        if module.partition(".")[0] != "tegula":
            return KernelSource(self.fn).text
        return f"def {name}(*args, **kwargs):\n    from {module} import {name}\n    return {name}(*args, **kwargs)\n"

    def __get__(self, instance: Any, owner: type | None = None) -> ConstexprFunction:
        return self if instance is None else ConstexprFunction(self.fn.__get__(instance, owner))


def constexpr_function(fn: Callable[..., Any]) -> ConstexprFunction:
    """Lets kernels call `fn` at compile time. It runs as plain Python, and the host can still call it."""
    return ConstexprFunction(fn)
