"""What every Python test shares: a private cache, checked IR, and the choice of executor."""

import pytest

import tegula


def has_gpu():
    return tegula.gpu_count() > 0


def devices(config):
    chosen = config.getoption("--devices", None)
    return chosen.split(",") if chosen else ["cpu", "sim"] + ["cuda"] * has_gpu()


def pytest_addoption(parser):
    parser.addoption("--devices", help="executors, as in cpu,sim:sm_80 (default: cpu, sim and, with a GPU, cuda)")


def pytest_configure(config):
    config.addinivalue_line("markers", "devices(*kinds): the `device` fixture takes only executors of these kinds")
    config.addinivalue_line("markers", "gpu: skipped without a GPU")


def pytest_report_header(config):
    return f"executors: {', '.join(devices(config))}"


def pytest_generate_tests(metafunc):
    if "device" in metafunc.fixturenames:
        only = metafunc.definition.get_closest_marker("devices")
        names = [name for name in devices(metafunc.config) if not only or name.partition(":")[0] in only.args]
        metafunc.parametrize("device", names, indirect=True)


def pytest_runtest_setup(item):
    if item.get_closest_marker("gpu") and not has_gpu():
        pytest.skip("needs a GPU")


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
