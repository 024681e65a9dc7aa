"""What every Python test shares: a private cache, checked IR, and the choice of executor."""

import functools
import glob
import shutil
import signal
import threading

import pytest

import tegula
from tegula.runtime.compiled import tool_folders


def has_gpu():
    return tegula.gpu_count() > 0


@functools.cache
def has_nvrtc():
    """The toolkit brings it along with nvcc, and so does a Python package."""
    return bool(shutil.which("nvcc")) or any(glob.glob(f"{folder}/libnvrtc.so*") for folder in tool_folders())


def devices(config):
    chosen = config.getoption("--devices", None)
    return chosen.split(",") if chosen else ["cpu", "sim"] + ["cuda"] * has_gpu()


def pytest_addoption(parser):
    parser.addoption("--devices", help="executors, as in cpu,sim:sm_80 (default: cpu, sim and, with a GPU, cuda)")


def pytest_configure(config):
    config.addinivalue_line("markers", "devices(*kinds): the `device` fixture takes only executors of these kinds")
    config.addinivalue_line("markers", "gpu: skipped without a GPU")
    config.addinivalue_line("markers", "nvrtc: skipped without NVRTC")


def pytest_report_header(config):
    return f"executors: {', '.join(devices(config))}"


def pytest_generate_tests(metafunc):
    if "device" in metafunc.fixturenames:
        only = metafunc.definition.get_closest_marker("devices")
        names = [name for name in devices(metafunc.config) if not only or name.partition(":")[0] in only.args]
        metafunc.parametrize("device", names, indirect=True)


def pytest_collection_modifyitems(config, items):
    """A test for none of the chosen executors is no test of this run, though pytest would call it skipped."""

    def has_executor(item):
        return "device" not in item.fixturenames or isinstance(item.callspec.params["device"], str)

    config.hook.pytest_deselected(items=[item for item in items if not has_executor(item)])
    items[:] = filter(has_executor, items)


def pytest_runtest_setup(item):
    if item.get_closest_marker("gpu") and not has_gpu():
        pytest.skip("needs a GPU")
    if item.get_closest_marker("nvrtc") and not has_nvrtc():
        pytest.skip("needs NVRTC")


@pytest.fixture(scope="session", autouse=True)
def environment(tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("TEGULA_CACHE_DIR", str(tmp_path_factory.mktemp("cache")))
        patch.setenv("TEGULA_VERIFY", "1")
        patch.delenv("TEGULA_DEVICE", raising=False)
        yield


@pytest.fixture
def device(request, monkeypatch):
    """Runs the test once on each executor, by sending kernels with host arrays there."""
    monkeypatch.setenv("TEGULA_DEVICE", request.param)
    return request.param


@pytest.fixture
def ctrl_c():
    """A timer that presses Ctrl-C soon after it is started. It fires only if the GIL is free."""
    # A shell starts its background jobs with the signal ignored.
    before = signal.signal(signal.SIGINT, signal.default_int_handler)
    timer = threading.Timer(0.2, signal.raise_signal, [signal.SIGINT])
    yield timer
    timer.cancel()
    signal.signal(signal.SIGINT, before)
