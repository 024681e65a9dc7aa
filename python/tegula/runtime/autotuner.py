"""Choosing a kernel's constants and options by timing it, or by rule."""

import functools
import math
from collections.abc import Callable, Iterable
from typing import Any

from tegula import testing
from tegula.errors import AutotunerError, CompileTimeAssertionFailure, OutOfResources, PTXASError
from tegula.runtime.caller import launch_error
from tegula.runtime.jit import KernelInterface
from tegula.runtime.options import flag

Named = dict[str, Any]


class Config:
    """One candidate: values for some of a kernel's parameters, and launch options.

    `pre_hook` is called with all arguments by name before each launch that uses this configuration.
    """

    def __init__(
        self,
        kwargs: Named,
        num_warps: int = 4,
        num_stages: int = 3,
        num_ctas: int = 1,
        maxnreg: int | None = None,
        pre_hook: Callable[[Named], Any] | None = None,
        ir_override: None = None,
    ) -> None:
        if ir_override is not None:
            raise launch_error("ir_override names a file of Triton's IR, which Tegula cannot read")
        self.kwargs, self.pre_hook, self.ir_override = kwargs, pre_hook, ir_override
        self.num_warps, self.num_stages, self.num_ctas, self.maxnreg = num_warps, num_stages, num_ctas, maxnreg

    def all_kwargs(self) -> Named:
        options = {name: getattr(self, name) for name in ("num_warps", "num_ctas", "num_stages", "maxnreg")}
        return {**self.kwargs, **{name: value for name, value in options.items() if value is not None}}

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Config) and (self.all_kwargs(), self.pre_hook) == (other.all_kwargs(), other.pre_hook)

    def __hash__(self) -> int:
        return hash((frozenset(self.all_kwargs().items()), self.pre_hook))

    def __repr__(self) -> str:
        return ", ".join(f"{name}: {value}" for name, value in self.all_kwargs().items())


def _is_torch(array: Any) -> bool:
    return hasattr(array, "copy_")


def _snapshot(array: Any) -> Any:
    return array.detach().clone() if _is_torch(array) else array.copy()


def _overwrite(array: Any, content: Any) -> None:
    (array.data if _is_torch(array) else array)[...] = content  # through `data`, so that autograd sees no change


class Autotuner(KernelInterface):
    """Times each configuration once for each key, and launches with the fastest from then on. See `autotune`."""

    def __init__(
        self,
        fn: KernelInterface,
        arg_names: list[str],
        configs: list[Config],
        key: list[str],
        reset_to_zero: Iterable[str] | None,
        restore_value: Iterable[str] | None,
        pre_hook: Callable[..., Any] | None = None,
        post_hook: Callable[..., Any] | None = None,
        prune_configs_by: Named | None = None,
        warmup: float | None = None,
        rep: float | None = None,
        use_cuda_graph: bool = False,
        do_bench: Callable[..., Any] | None = None,
        cache_results: bool = False,
    ) -> None:
        self.fn, self.arg_names, self.keys = fn, arg_names, key
        self.configs = list(configs) or [Config({})]
        self.cache: dict[tuple[Any, ...], Config] = {}
        self.best_config: Config | None = None

        self.reset_to_zero, self.restore_value = list(reset_to_zero or ()), list(restore_value or ())
        self.restore_copies: Named = {}
        self.user_defined_pre_hook, self.user_defined_post_hook = pre_hook is not None, post_hook is not None
        self.pre_hook, self.post_hook = pre_hook or self._reset_and_save, post_hook or self._restore

        pruning = prune_configs_by or {}
        self.early_config_prune, self.perf_model = pruning.get("early_config_prune"), pruning.get("perf_model")
        self.configs_top_k = pruning.get("top_k", 1.0)
        budgets: Named = {name: ms for name, ms in (("warmup", warmup), ("rep", rep)) if ms is not None}
        self.do_bench = do_bench or functools.partial(testing.do_bench, **budgets)

    def _reset_and_save(self, named: Named, reset_only: bool = False) -> None:
        for name in self.reset_to_zero:
            if named.get(name) is not None:
                _overwrite(named[name], 0)
        if not reset_only:
            kept = [name for name in self.restore_value if named.get(name) is not None]
            self.restore_copies = {name: _snapshot(named[name]) for name in kept}

    def _restore(self, named: Named, exception: BaseException | None) -> None:
        for name, content in self.restore_copies.items():
            _overwrite(named[name], content)
        self.restore_copies = {}

    def _key(self, named: Named) -> tuple[Any, ...]:
        dtypes = [str(named[name].dtype) for name in self.arg_names if hasattr(named.get(name), "dtype")]
        return (*[named[name] for name in self.keys if name in named], *dtypes)

    def _candidates(self, args: tuple[Any, ...], kwargs: Named) -> list[Config]:
        positional, configs = dict(zip(self.arg_names, args)), self.configs
        if self.early_config_prune:
            configs = list(self.early_config_prune(configs, positional, **kwargs))
        if not configs:
            raise AutotunerError("early_config_prune left no configuration")
        if model := self.perf_model:
            top_k = self.configs_top_k
            count = int(len(self.configs) * top_k) if isinstance(top_k, float) and top_k <= 1 else int(top_k)
            if len(configs) > count:
                configs = sorted(configs, key=lambda config: model(**positional, **kwargs, **config.all_kwargs()))
                configs = configs[: max(count, 1)]
        return configs

    def _launch(self, config: Config, args: tuple[Any, ...], kwargs: Named, trial: bool = False) -> Any:
        chosen = config.all_kwargs()
        if not chosen.keys().isdisjoint(kwargs):
            both = ", ".join(sorted(chosen.keys() & kwargs.keys()))
            raise launch_error(f"{both} is set by the launch, and also by a configuration of autotune")
        if not (trial or config.pre_hook):
            return self.fn.run(*args, **kwargs, **chosen)
        named = {**dict(zip(self.arg_names, args)), **kwargs, **chosen}
        if config.pre_hook:
            config.pre_hook(named)
        if not trial:
            return self.fn.run(*args, **kwargs, **chosen)
        self.pre_hook(named)
        try:
            self.fn.run(*args, **kwargs, **chosen)
        except BaseException as error:
            self.post_hook(named, exception=error)
            raise
        return self.post_hook(named, exception=None)

    def _time(self, config: Config, args: tuple[Any, ...], kwargs: Named) -> float:
        try:
            times = self.do_bench(lambda: self._launch(config, args, kwargs, trial=True), quantiles=(0.5, 0.2, 0.8))
        except (OutOfResources, CompileTimeAssertionFailure, PTXASError):
            return math.inf  # if all fail, the launch itself raises the first one's error
        return float(times[0] if isinstance(times, (list, tuple)) else times)

    def _tune(self, args: tuple[Any, ...], kwargs: Named, named: Named) -> Config:
        best = min(self._candidates(args, kwargs), key=lambda config: self._time(config, args, kwargs))
        self.pre_hook({**named, **best.all_kwargs()}, reset_only=True)
        if flag("PRINT_AUTOTUNING"):
            print(f"autotuning {self.fn} for {self._key(named)} chose {best}")
        return best

    def run(self, *args: Any, **kwargs: Any) -> Any:
        config = self.configs[0]
        if len(self.configs) > 1:
            named = {**dict(zip(self.arg_names, args)), **kwargs}
            key = self._key(named)
            if key not in self.cache:
                self.cache[key] = self._tune(args, kwargs, named)
            config = self.cache[key]
        self.best_config = config
        return self._launch(config, args, kwargs)

    def warmup(self, *args: Any, **kwargs: Any) -> list[Any]:
        """Compiles each configuration that pruning leaves."""
        return [self.fn.warmup(*args, **kwargs, **config.all_kwargs()) for config in self._candidates(args, kwargs)]


def autotune(
    configs: list[Config],
    key: list[str],
    prune_configs_by: Named | None = None,
    reset_to_zero: Iterable[str] | None = None,
    restore_value: Iterable[str] | None = None,
    pre_hook: Callable[..., Any] | None = None,
    post_hook: Callable[..., Any] | None = None,
    warmup: float | None = None,
    rep: float | None = None,
    use_cuda_graph: bool = False,
    do_bench: Callable[..., Any] | None = None,
    cache_results: bool = False,
) -> Callable[[KernelInterface], Autotuner]:
    """Launches a kernel with the fastest of `configs`, timed anew for each new dtype or value of the `key` arguments.

    Timing runs the kernel many times. Arrays named in `reset_to_zero` are zeroed before each trial and after the last,
    and those in `restore_value` are put back after each. `pre_hook(args, reset_only)` and `post_hook(args, exception)`
    replace those two actions. `prune_configs_by` may hold `early_config_prune(configs, args, **kwargs)`, and a
    `perf_model(**args)` of which the `top_k` lowest are timed. `use_cuda_graph` and `cache_results` are ignored.
    """

    def decorate(fn: KernelInterface) -> Autotuner:
        return Autotuner(
            *(fn, fn.arg_names, configs, key, reset_to_zero, restore_value, pre_hook, post_hook, prune_configs_by),
            *(warmup, rep, use_cuda_graph, do_bench, cache_results),
        )

    return decorate


class Heuristics(KernelInterface):
    """Computes some of a kernel's arguments from the others. See `heuristics`."""

    def __init__(self, fn: KernelInterface, arg_names: list[str], values: dict[str, Callable[[Named], Any]]) -> None:
        self.fn, self.arg_names, self.values = fn, arg_names, values

    def _completed(self, args: tuple[Any, ...], kwargs: Named) -> Named:
        named = {**dict(zip(self.arg_names, args)), **kwargs}
        for name, rule in self.values.items():
            named[name] = kwargs[name] = rule(named)
        return kwargs

    def run(self, *args: Any, **kwargs: Any) -> Any:
        return self.fn.run(*args, **self._completed(args, kwargs))

    def warmup(self, *args: Any, **kwargs: Any) -> Any:
        return self.fn.warmup(*args, **self._completed(args, kwargs))


def heuristics(values: dict[str, Callable[[Named], Any]]) -> Callable[[KernelInterface], Heuristics]:
    """Sets each keyword to what its function makes of the arguments by name, earlier keywords included."""
    return lambda fn: Heuristics(fn, fn.arg_names, values)
