"""Each instruction against an exact reference and, where there is a Hopper GPU, against the hardware."""

import shutil
import subprocess

import pytest

from tests.sim.probes import cooperative, gpu, scalar
from tests.sim.probes.probe import HEADER

PROBES = [*scalar.probes(), *cooperative.probes()]
each_probe = pytest.mark.parametrize("probe", PROBES, ids=lambda probe: probe.name)


def fail_on(differences):
    if differences:
        pytest.fail("\n".join(differences), pytrace=False)


@each_probe
def test_the_simulator_matches_the_reference(probe):
    fail_on(probe.differences(probe.simulate(), probe.expected()))


@pytest.fixture(scope="module")
def hopper():
    device = gpu.Gpu()
    try:
        if device.ask(gpu.capability) != (9, 0):
            pytest.skip("needs a Hopper GPU")
        yield device
    finally:
        device.close()


@pytest.mark.gpu
@each_probe
def test_the_gpu_matches_the_simulator(hopper, probe):
    fail_on(probe.differences(hopper.run(probe), probe.simulate()))


@pytest.mark.skipif(not shutil.which("ptxas"), reason="needs ptxas")
def test_ptxas_accepts_every_probe(tmp_path):
    source = tmp_path / "probes.ptx"
    source.write_text(HEADER + "".join(probe.entry(f"probe{i}") for i, probe in enumerate(PROBES)))
    done = subprocess.run(["ptxas", "-arch=sm_90a", source, "-o", tmp_path / "out"], capture_output=True, text=True)
    assert (done.returncode, done.stderr) == (0, "")


def test_a_wrong_bit_is_noticed():
    for probe in PROBES[::10]:
        wrong = probe.simulate()
        for array in wrong[1:]:
            array.view("u1")[...] ^= 0x41
        assert probe.differences(wrong, probe.expected()), probe.name
