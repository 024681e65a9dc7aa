"""Hooks that raise, Ctrl-C, forks, and processes that live long or share a cache."""

import gc
import os
import signal
import subprocess
import sys
import threading
import time
import weakref
from pathlib import Path

import numpy as np
import pytest

import tegula
import tegula.language as tl
from tegula.runtime import constants
from tests.benchmarks import load

endurance, long_kernels = load("endurance"), load("long_kernels")
MOST_KERNELS = 1024  # of one function
BIAS = tl.constexpr(0)


class Mine(Exception):
    pass


def fail(*args, **kwargs):
    raise Mine


def tuned(config_hook=None, **keywords):
    configs = [tegula.Config({"CONSTANT": constant}, pre_hook=config_hook) for constant in (1, 2)]
    return tegula.autotune(configs, ["n"], **keywords)(endurance.add)


HOOKED = {
    "heuristic": lambda: tegula.heuristics({"CONSTANT": fail})(endurance.add),
    "a configuration's pre_hook": lambda: tuned(fail),
    "pre_hook": lambda: tuned(pre_hook=fail),
    "post_hook": lambda: tuned(post_hook=fail),
    "early_config_prune": lambda: tuned(prune_configs_by={"early_config_prune": fail}),
    "perf_model": lambda: tuned(prune_configs_by={"perf_model": fail, "top_k": 1}),
    "do_bench": lambda: tuned(do_bench=fail),
    "grid": tuned,
}


@pytest.mark.parametrize("hook", HOOKED)
def test_what_a_hook_raises_arrives_as_it_is(hook):
    with pytest.raises(Mine):
        HOOKED[hook]()[fail if hook == "grid" else (1,)](np.zeros(32, np.int32), 5)


@pytest.fixture
def slow_ptxas(tmp_path, monkeypatch):
    """Leaves its process id in `started`, and takes as many seconds as `seconds` says."""
    script = tmp_path / "ptxas"
    script.write_text(
        f"#!/bin/sh\ncd {tmp_path}; echo cubin >$6; echo $$ >pid; mv pid started; exec sleep $(cat seconds)\n"
    )
    script.chmod(0o700)
    monkeypatch.setenv("TEGULA_PTXAS_PATH", str(script))
    monkeypatch.setenv("TEGULA_DEVICE", "sim")
    return tmp_path


def process_of(slow_ptxas):
    while not (slow_ptxas / "started").exists():
        time.sleep(0.01)
    return int((slow_ptxas / "started").read_text())


def unassembled():
    return tegula.jit(endurance.add.fn).warmup(tl.int32, 5, 0, grid=(1,))


def test_ctrl_c_stops_ptxas_and_the_kernel_can_be_assembled_later(slow_ptxas, ctrl_c):
    (slow_ptxas / "seconds").write_text("60")
    compiled, start = unassembled(), time.monotonic()
    with pytest.raises(KeyboardInterrupt):
        ctrl_c.start()
        compiled.asm["cubin"]
    assert time.monotonic() - start < 30
    with pytest.raises(ProcessLookupError):
        os.kill(process_of(slow_ptxas), 0)
    (slow_ptxas / "seconds").write_text("0")
    assert compiled.asm["cubin"] == b"cubin\n"


def test_ptxas_outlives_a_ctrl_c_that_the_program_ignores(slow_ptxas):
    """A terminal sends it to both."""
    (slow_ptxas / "ptxas").write_text(
        f"#!{sys.executable} -S\nimport os, sys\nos.kill(os.getpid(), 2)\nopen(sys.argv[6], 'w').write('cubin')\n"
    )
    before = signal.signal(signal.SIGINT, lambda *_: None)
    try:
        assert unassembled().asm["cubin"] == b"cubin"
    finally:
        signal.signal(signal.SIGINT, before)


def test_ptxas_has_the_users_variables_and_their_tunables_come_last(slow_ptxas, monkeypatch):
    (slow_ptxas / "ptxas").write_text('#!/bin/sh\necho "$GREETING $GLIBC_TUNABLES" >$6\n')
    monkeypatch.setenv("GREETING", "hello")
    monkeypatch.setenv("GLIBC_TUNABLES", "glibc.malloc.hugetlb=0")
    said = unassembled().asm["cubin"]
    assert said.startswith(b"hello glibc.malloc.top_pad=") and said.endswith(b":glibc.malloc.hugetlb=0\n")


def test_ctrl_c_stops_the_schedule_and_leaves_no_trace(monkeypatch, tmp_path):
    monkeypatch.setenv("TEGULA_DEVICE", "sim")
    monkeypatch.setenv("TEGULA_CACHE_DIR", str(tmp_path))
    held = long_kernels.hold(long_kernels.reductions, 1600)  # so that it outlasts the 50 ms between two polls
    before = signal.signal(signal.SIGALRM, signal.default_int_handler)
    try:
        with pytest.raises(KeyboardInterrupt):
            signal.setitimer(signal.ITIMER_REAL, 0.01)
            held.fingerprint()
    finally:
        signal.signal(signal.SIGALRM, before)
    assert not list(tmp_path.rglob("*.ptx"))
    resumed = held.fingerprint()
    monkeypatch.setenv("TEGULA_ALWAYS_COMPILE", "1")
    assert resumed == long_kernels.hold(long_kernels.reductions, 1600).fingerprint()


def succeeds_in_a_fork(work):
    child = os.fork()
    if child == 0:
        try:
            signal.signal(signal.SIGALRM, signal.SIG_DFL)
            signal.alarm(20)
            work()
            os._exit(0)
        finally:
            os._exit(1)
    return os.waitpid(child, 0)[1] == 0


@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
@pytest.mark.devices("cpu", "sim")
def test_a_forked_child_launches_and_compiles(device):
    endurance.launch(endurance.add, 1)
    assert succeeds_in_a_fork(lambda: [endurance.launch(endurance.add, constant) for constant in (1, -1)])


@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
def test_a_child_can_use_a_kernel_that_another_thread_was_compiling(slow_ptxas):
    (slow_ptxas / "seconds").write_text("0.3")
    compiled = unassembled()
    thread = threading.Thread(target=lambda: compiled.n_regs)
    thread.start()
    process_of(slow_ptxas)
    assert succeeds_in_a_fork(lambda: (compiled.asm["ptx"], compiled.plain.n_regs))
    thread.join()


@pytest.mark.parametrize("event", ["call", "return"])
def test_a_child_can_use_what_another_thread_was_importing(event):
    script, settings = Path(__file__).with_name("forking_in_imports.py"), {"TEGULA_CACHE_AUTOTUNING": "0"}
    forks = subprocess.check_output([sys.executable, script, event], env=os.environ | settings).split()
    assert len(forks) > 20


def test_a_function_keeps_the_kernels_that_were_used_last():
    kernel, out = tegula.jit(endurance.add.fn), np.zeros(32, np.int32)
    often, once = (weakref.ref(kernel[(1,)](out, 5, constant)) for constant in (-1, -2))
    held = kernel._dispatcher.hold((1,), (out, 5, -3), {})

    def evict_all_but_one(_):
        for constant in range(MOST_KERNELS):
            kernel[(1,)](out, 5, constant)
            assert kernel[(1,)](out, 5, -1) is often()
        gc.collect()
        return (1,)

    kernel[evict_all_but_one](out, 5, -4)
    assert out[0] == 1 and once() is None and held.fingerprint()
    endurance.launch(kernel, -2)


def test_a_kernel_dies_when_a_changed_global_replaces_it(monkeypatch):
    @tegula.jit
    def biased(Out):
        tl.store(Out, BIAS)

    first = weakref.ref(biased[(1,)](np.zeros(1, np.int32)))
    monkeypatch.setitem(globals(), "BIAS", tl.constexpr(2))
    biased[(1,)](np.zeros(1, np.int32))
    assert first() is None


def test_constants_are_not_kept_for_ever(monkeypatch):
    monkeypatch.setattr(constants, "_numbers", type(constants._numbers)())
    monkeypatch.setattr(constants, "_MOST_NUMBERS", 3)
    assert len({constants.number_of(letter) for letter in "abcdefa"}) == 7 and len(constants._numbers) == 3
    function = tegula.jit(endurance.add.fn)
    assert constants.number_of(function) == constants.number_of(function) != constants.number_of(endurance.add)
    reference = weakref.ref(function)
    del function
    gc.collect()
    assert reference() is None


@pytest.mark.parametrize("part, steps", [("launches", 100_000), ("functions", 400)])
def test_memory_stays_flat(part, steps):
    sizes = endurance.memory_over(steps, endurance.LOADS[part][1])
    assert sizes[4] - sizes[2] < 1


def test_processes_share_a_cold_cache_while_some_die_as_they_write(tmp_path):
    endurance.share_a_cold_cache(5, str(tmp_path))
