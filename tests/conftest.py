"""What every Python test shares: a private cache, checked IR, and the choice of executor."""

import functools
import glob
import shutil
import signal
import threading
import zlib

import pytest

import tegula
from tegula.errors import OutOfResources
from tegula.runtime.toolkit import tool_folders

OLDER = ["sim:sm_75", "sim:sm_80", "sim:sm_89"]
ONE_IN = 20  # of the tests of other targets than sm_90 runs, unless all are asked for
SHARED_BYTES_ON_SM_90 = 227 * 1024


def has_gpu():
    return tegula.gpu_count() > 0


@functools.cache
def has_nvrtc():
    """The toolkit brings it along with nvcc, and so does a Python package."""
    return bool(shutil.which("nvcc")) or any(glob.glob(f"{folder}/libnvrtc.so*") for folder in tool_folders())


def devices(config):
    chosen = config.getoption("--devices", None)
    return chosen.split(",") if chosen else ["cpu", "sim", *OLDER] + ["cuda"] * has_gpu()


def pytest_addoption(parser):
    parser.addoption("--devices", help="executors, as in cpu,sim:sm_80 (default: cpu, sim and, with a GPU, cuda)")
    parser.addoption("--all-targets", action="store_true", help="run every test of other targets, not just a sample")


def pytest_configure(config):
    config.addinivalue_line("markers", "devices(*kinds): the `device` fixture takes only executors of these kinds")
    config.addinivalue_line("markers", "hopper: of what only sm_90 does, so not for executors with other targets")
    config.addinivalue_line("markers", "gpu: skipped without a GPU")
    config.addinivalue_line("markers", "nvrtc: skipped without NVRTC")


def pytest_report_header(config):
    return f"executors: {', '.join(devices(config))}"


def pytest_generate_tests(metafunc):
    if "device" in metafunc.fixturenames:
        only = metafunc.definition.get_closest_marker("devices")
        names = [name for name in devices(metafunc.config) if not only or name.partition(":")[0] in only.args]
        if metafunc.definition.get_closest_marker("hopper"):
            names = [name for name in names if tegula._core.properties_of(name)[0] == 90]
        metafunc.parametrize("device", names, indirect=True)


def pytest_collection_modifyitems(config, items):
    """A test for none of the chosen executors is no test of this run, though pytest would call it skipped."""
    takes_all = config.getoption("--all-targets", None) or config.getoption("--devices", None)

    def runs(item):
        parameters = item.callspec.params if hasattr(item, "callspec") else {}
        if "device" in item.fixturenames and not isinstance(parameters["device"], str):
            return False
        is_sampled = parameters.get("device") in OLDER or str(parameters.get("target")).startswith("sm_")
        return takes_all or not is_sampled or zlib.crc32(item.name.encode()) % ONE_IN == 0

    config.hook.pytest_deselected(items=[item for item in items if not runs(item)])
    items[:] = filter(runs, items)


@pytest.hookimpl(wrapper=True)
def pytest_runtest_call(item):
    """The tests' tiles are sized for sm_90. With less shared memory, the error is the right answer for some."""
    try:
        return (yield)
    except OutOfResources as error:
        if "device" in item.fixturenames and error.name == "shared memory" and error.required <= SHARED_BYTES_ON_SM_90:
            pytest.skip(f"its tiles need more than the target's {error.limit // 1024} KB of shared memory")
        raise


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
def capability(device):
    """Of the target that the executor compiles for."""
    return tegula._core.properties_of(device)[0]


@pytest.fixture
def ctrl_c():
    """A timer that presses Ctrl-C soon after it is started. It fires only if the GIL is free."""
    # A shell starts its background jobs with the signal ignored.
    before = signal.signal(signal.SIGINT, signal.default_int_handler)
    timer = threading.Timer(0.2, signal.raise_signal, [signal.SIGINT])
    yield timer
    timer.cancel()
    signal.signal(signal.SIGINT, before)
