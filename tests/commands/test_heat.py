import os
import subprocess

import numpy as np
import pytest
from conftest import BIN, ROOT, SANITIZED

MPIEXEC = os.environ.get("INTERLACE_MPIEXEC")
STEPS = 12

pytestmark = pytest.mark.skipif(
    not MPIEXEC or not (BIN / "heat").exists(), reason="needs MPI, and CTest's settings for it"
)


def expected_checksum(side):
    cell = np.arange(side**3, dtype=np.uint64).reshape(side, side, side)
    u = (cell * np.uint64(2654435761) % np.uint64(1009)).astype(np.float64) / 7
    for _ in range(STEPS):
        x, y, z = (np.roll(u, 1, axis) + np.roll(u, -1, axis) for axis in (2, 1, 0))
        u = 0.125 * (2 * u + x + y + z)
    return int((u.view(np.uint64) * (np.uint64(2) * cell + np.uint64(1))).sum())


def assert_checksum(ranks, program, side, *arguments):
    command = [MPIEXEC, "-n", ranks, *program, side, STEPS, *arguments]
    result = subprocess.run(
        list(map(str, command)), capture_output=True, text=True, timeout=120, check=False
    )
    assert result.returncode == 0, result.stderr
    assert result.stdout.startswith(f"checksum {expected_checksum(side):016x}\n")


@pytest.mark.parametrize(
    ("side", "ranks", "devices", "strategy"),
    [
        (23, 1, "host", "auto"),
        (23, 2, "sim", "per_message"),
        (23, 3, "sim,host", "notified"),
        (23, 8, "host,sim", "fused"),
        (2, 3, "host,sim", "auto"),
        (70, 1, "cuda", "auto"),
        (70, 2, "cuda", "auto"),
        (70, 2, "cuda", "notified"),
        (70, 3, "cuda,host", "per_message"),
        (70, 4, "cuda,host,host,host", "fused"),
        (70, 8, "cuda" + ",host" * 7, "notified"),
    ],
)
def test_the_field_has_numpys_bits(side, ranks, devices, strategy, no_gpu):
    if "cuda" in devices and no_gpu:
        pytest.skip(no_gpu)
    assert_checksum(ranks, [BIN / "heat"], side, devices, strategy)


def test_the_checksum_that_pythons_tests_expect():
    assert (
        f"checksum {expected_checksum(23):016x}" in (ROOT / "tests/python/test_mpi.py").read_text()
    )


@pytest.mark.skipif(not (BIN / "heat_fortran").exists(), reason="built without Fortran")
@pytest.mark.parametrize(("side", "ranks"), [(23, 1)] if SANITIZED else [(23, 6), (2, 3)])
def test_fortran_gives_the_same_bits(side, ranks):
    assert_checksum(ranks, [BIN / "heat_fortran"], side)
