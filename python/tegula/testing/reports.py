"""Tables and plots of a function's results over a range of sizes."""

import os
from collections.abc import Callable, Sequence
from typing import Any

from tegula import figures

Row = tuple[list[Any], list[tuple[Any, Any, Any]]]  # the values of x, and each line's middle, low and high


def assert_close(x: Any, y: Any, atol: Any = None, rtol: Any = None, err_msg: str = "") -> None:
    """Compares arrays or tensors. A tolerance may be a function of the dtype; they default to 0.01 and 0."""
    import numpy

    def on_host(value: Any) -> Any:
        if not hasattr(value, "detach"):
            return numpy.asarray(value)
        return (value.double() if value.is_floating_point() else value).detach().cpu().numpy()

    given = ((atol, 1e-2), (rtol, 0.0))
    atol, rtol = (default if each is None else each(x.dtype) if callable(each) else each for each, default in given)
    numpy.testing.assert_allclose(on_host(x), on_host(y), rtol, atol, err_msg=err_msg)


class Benchmark:
    """One plot: `x_names` take each of `x_vals`, and `line_arg` each of `line_vals`. `args` stay fixed."""

    def __init__(
        self,
        x_names: list[str],
        x_vals: Sequence[Any],
        line_arg: str,
        line_vals: Sequence[Any],
        line_names: Sequence[str],
        plot_name: str,
        args: dict[str, Any],
        xlabel: str = "",
        ylabel: str = "",
        x_log: bool = False,
        y_log: bool = False,
        styles: Sequence[tuple[str, str]] | None = None,
    ) -> None:
        self.x_names, self.x_vals, self.plot_name, self.args = x_names, x_vals, plot_name, args
        self.line_arg, self.line_vals, self.line_names, self.styles = line_arg, line_vals, line_names, styles
        self.xlabel, self.ylabel, self.x_log, self.y_log = xlabel, ylabel, x_log, y_log


def _measure(fn: Callable[..., Any], bench: Benchmark, extra: dict[str, Any]) -> list[Row]:
    rows = []
    for x in bench.x_vals:
        xs = list(x) if isinstance(x, (tuple, list)) else [x] * len(bench.x_names)
        if len(xs) != len(bench.x_names):
            raise ValueError(f"{x!r} does not have one value for each of {bench.x_names}")
        named = {**dict(zip(bench.x_names, xs)), **bench.args, **extra}
        results: list[Any] = [fn(**named, **{bench.line_arg: line}) for line in bench.line_vals]
        rows.append((xs, [tuple(y) if isinstance(y, (tuple, list)) else (y, None, None) for y in results]))
    return rows


def _table(bench: Benchmark, rows: list[Row], diff_col: bool) -> list[list[Any]]:
    """The heading, and then the rows."""
    unit = f" ({bench.ylabel})" if bench.ylabel else ""
    table: list[list[Any]] = [[*bench.x_names, *(f"{name}{unit}" for name in bench.line_names)]]
    table += [[*xs, *(y[0] for y in ys)] for xs, ys in rows]
    if diff_col and len(bench.line_names) == 2:
        table = [[*row, row[-1] - row[-2] if i else "Diff"] for i, row in enumerate(table)]
    return table


def _texts(table: list[list[Any]], precision: int) -> list[list[str]]:
    return [[f"{cell:.{precision}f}" if isinstance(cell, float) else str(cell) for cell in row] for row in table]


def _plot(bench: Benchmark, rows: list[Row], show: bool, file: str) -> None:
    try:
        from matplotlib import pyplot
    except ImportError:
        import warnings

        warnings.warn(f"{bench.plot_name} is not plotted, since matplotlib is not installed", stacklevel=4)
        return
    figure, axes = pyplot.subplots()
    xs = [row[0][0] for row in rows]
    for line, name in enumerate(bench.line_names):
        middle, low, high = zip(*(row[1][line] for row in rows))
        color, style = bench.styles[line] if bench.styles else (None, None)
        (drawn,) = axes.plot(xs, middle, label=name, color=color, linestyle=style)
        if None not in low + high:
            axes.fill_between(xs, low, high, color=drawn.get_color(), alpha=0.15)
    axes.set(xlabel=bench.xlabel or bench.x_names[0], ylabel=bench.ylabel, title=bench.plot_name)
    for is_log, set_scale in ((bench.x_log, axes.set_xscale), (bench.y_log, axes.set_yscale)):
        if is_log:
            set_scale("log")
    axes.legend()
    if file:
        figure.savefig(file)
    if show:
        pyplot.show()
    pyplot.close(figure)


def _save(folder: str, tables: dict[str, list[list[str]]]) -> None:
    import csv
    from urllib.parse import quote

    for name, cells in tables.items():
        with open(os.path.join(folder, f"{name}.csv"), "w", newline="") as file:
            csv.writer(file).writerows(cells)
    with open(os.path.join(folder, "results.html"), "w") as file:
        file.writelines(f'<img src="{quote(name)}.png">\n' for name in tables)


class Mark:
    """A function together with its benchmarks. See `perf_report`."""

    def __init__(self, fn: Callable[..., Any], benchmarks: Benchmark | Sequence[Benchmark]) -> None:
        self.fn, self.benchmarks = fn, benchmarks

    def run(
        self,
        show_plots: bool = False,
        print_data: bool = False,
        save_path: str | os.PathLike[str] = "",
        return_df: bool = False,
        diff_col: bool = False,
        save_precision: int = 6,
        **kwargs: Any,
    ) -> Any:
        """Other keywords go to the function. Plots need matplotlib, and `return_df` needs pandas."""
        if return_df:
            import pandas  # before the work, which would be lost without it
        if folder := os.fspath(save_path or ""):
            os.makedirs(folder, exist_ok=True)
        tables, saved = [], {}
        for bench in [self.benchmarks] if isinstance(self.benchmarks, Benchmark) else self.benchmarks:
            rows = _measure(self.fn, bench, kwargs)
            tables.append(_table(bench, rows, diff_col))
            if print_data:
                print(f"{bench.plot_name}:", figures.table(_texts(tables[-1], save_precision), left=0), sep="\n")
            if folder:
                saved[bench.plot_name] = _texts(tables[-1], save_precision)
                _save(folder, saved)
            if bench.plot_name and (show_plots or folder):
                _plot(bench, rows, show_plots, folder and os.path.join(folder, f"{bench.plot_name}.png"))
        if not return_df:
            return None
        frames = [pandas.DataFrame(table[1:], columns=table[0]) for table in tables]
        return frames[0] if isinstance(self.benchmarks, Benchmark) else frames


def perf_report(benchmarks: Benchmark | Sequence[Benchmark]) -> Callable[[Callable[..., Any]], Mark]:
    """Decorates a function that gives a result, or its middle, low and high, for each point of each benchmark."""
    return lambda fn: Mark(fn, benchmarks)
