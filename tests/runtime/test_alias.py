"""`tegula run` and `install_as_triton`, each in a process of its own."""

import importlib.util
import subprocess
import sys
import textwrap

import pytest

SCRIPT = """
import subprocess, sys
import numpy as np
import triton
import triton.language as tl
from triton.compiler.errors import CompilationError
from triton.runtime.errors import OutOfResources
from triton.runtime.jit import JITFunction
from triton.tools.tensor_descriptor import TensorDescriptor
import tegula

@triton.jit
def put(Out, n):
    tl.store(Out, n)

out = np.zeros(1, np.int32)
put[(1,)](out, int(sys.argv[1]))
assert tl is tegula.language is triton.language and isinstance(put, JITFunction) and triton.__version__ == "3.7.1"
assert issubclass(OutOfResources, triton.TritonError) and tl.__name__ == "tegula.language"
print(out[0], flush=True)
if out[0] == 7:
    sys.exit(subprocess.run([sys.executable, __file__, "8"], cwd="/").returncode + 3)
"""


def python(*arguments, cwd=None):
    return subprocess.run([sys.executable, *arguments], capture_output=True, text=True, cwd=cwd)


def test_run_reaches_a_script_and_its_children(tmp_path):
    (tmp_path / "script.py").write_text(SCRIPT)
    done = python("-m", "tegula", "run", tmp_path / "script.py", "7")
    assert (done.stdout, done.returncode) == ("7\n8\n", 3), done.stderr


def test_run_takes_a_module():
    done = python("-m", "tegula", "run", "-m", "timeit", "-n1", "-r1", "import triton; print(triton.jit.__module__)")
    assert done.stdout.startswith("tegula.runtime.jit\n"), done.stderr
    assert "name a script" in python("-m", "tegula", "run").stderr


def test_install_as_triton_and_a_light_import():
    code = """
        import importlib.util, sys, tegula
        assert not {"torch", "numpy", "triton"} & set(sys.modules)
        tegula.install_as_triton()
        import triton
        tegula.install_as_triton()
        assert triton.jit is tegula.jit and importlib.util.find_spec("triton") and triton.testing.do_bench
        assert importlib.util.find_spec("triton.language.nothing") is importlib.util.find_spec("triton.nothing") is None
    """
    done = python("-c", textwrap.dedent(code))
    assert done.returncode == 0, done.stderr


@pytest.mark.skipif(not importlib.util.find_spec("torch"), reason="needs PyTorch")
def test_pytorch_trains_and_the_driver_answers():
    """An optimizer imports PyTorch's compiler, which looks into `triton`."""
    code = """
        import os, torch, triton
        weight = torch.nn.Parameter(torch.ones(1))
        weight.sum().backward()
        torch.optim.SGD([weight], lr=0.25).step()
        os.environ["TEGULA_DEVICE"] = "sim:sm_90"
        active = triton.runtime.driver.active
        print(weight.item(), active.get_active_torch_device(), active.get_current_target().arch)
        print(active.utils.get_device_properties(active.get_current_device())["multiprocessor_count"])
    """
    done = python("-m", "tegula", "run", "-c", textwrap.dedent(code))
    assert done.stdout == "0.75 cpu 90\n132\n", done.stderr


def test_it_does_not_mix_with_another_triton():
    code = "import sys, types, tegula; sys.modules['triton'] = types.ModuleType('triton'); tegula.install_as_triton()"
    assert "Triton is imported already" in python("-c", code).stderr
