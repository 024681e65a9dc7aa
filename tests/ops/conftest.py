import zlib

import pytest

from ..kernels.arrays import reseed


@pytest.fixture(autouse=True)
def same_data(request, monkeypatch):
    monkeypatch.setenv("TEGULA_SIM_MULTIPROCESSORS", "2")  # so that persistent blocks loop
    reseed(zlib.crc32(request.node.name.encode()))
