"""Numbers and tables as the commands print them."""

from collections.abc import Sequence


def _scaled(value: float, step: int, units: Sequence[str]) -> str:
    power = 0
    while value >= 999.5 and power + 1 < len(units):
        value, power = value / step, power + 1
    return f"{value:.3g} {units[power]}" if value < 999.5 else f"{value:.0f} {units[power]}"


def size(count: float) -> str:
    return _scaled(count, 1024, ("B", "KiB", "MiB", "GiB", "TiB"))


def duration(nanoseconds: float) -> str:
    return _scaled(nanoseconds, 1000, ("ns", "us", "ms", "s"))


def rate(per_second: float, unit: str) -> str:
    return _scaled(per_second, 1000, [f"{prefix}{unit}/s" for prefix in ("", "k", "M", "G", "T", "P")])


def counted(count: int, noun: str) -> str:
    return f"{count} {noun}" if count == 1 else f"{count} {noun[:-1] + 'ies' if noun.endswith('ry') else noun + 's'}"


def table(rows: Sequence[Sequence[str]], left: int = 1) -> str:
    """The first `left` columns are flush left, and the rest flush right."""
    widths = [max(map(len, column)) for column in zip(*rows)]
    cells = [[(str.ljust if i < left else str.rjust)(cell, widths[i]) for i, cell in enumerate(row)] for row in rows]
    return "\n".join("  ".join(row).rstrip() for row in cells)
