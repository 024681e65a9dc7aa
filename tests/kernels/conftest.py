"""Every test in this folder runs on every executor, with the same data."""

import zlib

import pytest

from .arrays import reseed


@pytest.fixture(autouse=True)
def on_each_executor(device, request, monkeypatch):
    monkeypatch.setenv("TEGULA_SIM_MULTIPROCESSORS", "2")  # so that persistent blocks loop
    reseed(zlib.crc32(request.node.name.replace(device, "", 1).encode()))
