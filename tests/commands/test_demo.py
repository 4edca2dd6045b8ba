"""scripts/demo, which `make demo` runs once it has built the programs."""

import os
import subprocess

import pytest
from conftest import BIN, ROOT, SANITIZED
from test_run import LAUNCHER, WITH_GPU, needs_mock

ADVICE = "1. Copies use pageable memory"
PREDICTION = "With no change to the program, this command would save"
MEASUREMENT = "interlace run: measured:"


def demo(programs, *arguments, env=None):
    return subprocess.run(
        [ROOT / "scripts" / "demo", *arguments],
        env={**os.environ, "INTERLACE_BIN": str(programs), **(env or {})},
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
        check=False,
    )


def write_script(path, text):
    path.write_text(f"#!/bin/sh\n{text}\n")
    path.chmod(0o755)


@pytest.fixture
def programs(tmp_path):
    """The mock driver runs no kernels, so the shipped recording stands in for a new one."""
    folder = tmp_path / "bin"
    folder.mkdir()
    (tmp_path / "lib").mkdir()
    recording = ROOT / "examples" / "traces" / "sluggish.json"
    write_script(
        folder / "interlace",
        f'[ "$*" != "advise -- sluggish long" ] || set -- advise "{recording}"\n'
        f'exec "{BIN}/interlace" "$@"',
    )
    write_script(folder / "sluggish", 'echo "sharpened $*"')
    write_script(folder / "demo", 'echo "blurred $*"')
    return folder


needs_launcher = pytest.mark.skipif(
    not (BIN.parent / "lib" / LAUNCHER).exists(), reason="built without the launcher"
)


def test_without_a_gpu_it_advises_on_the_recording_and_blurs(programs):
    result = demo(programs, env={"CUDA_VISIBLE_DEVICES": ""})
    assert result.returncode == 0
    assert all(part in result.stdout for part in ("no GPU", ADVICE, PREDICTION, "blurred"))
    assert len(result.stdout.splitlines()) < 30


def test_an_image_or_a_device_gets_only_the_blur(programs):
    assert demo(programs, "a b.pgm", "--device", "sim").stdout == "blurred a b.pgm --device sim\n"


@needs_mock
@needs_launcher
@pytest.mark.parametrize("has_recorder", [True, False])
def test_with_a_gpu_it_predicts_and_measures(programs, has_recorder):
    if has_recorder:
        (programs.parent / "lib" / "libinterlace_record.so").touch()
    result = demo(programs, env=WITH_GPU)
    assert result.returncode == 0
    assert (PREDICTION in result.stdout) == has_recorder
    assert ("no recorder" in result.stdout) != has_recorder
    assert "sharpened long" in result.stdout
    assert MEASUREMENT in result.stdout


@needs_mock
@needs_launcher
def test_it_fails_if_the_example_does(programs):
    write_script(programs / "sluggish", "exit 3")
    assert demo(programs, env=WITH_GPU).returncode == 3


def test_on_a_real_gpu(no_gpu):
    if no_gpu or SANITIZED:
        pytest.skip(no_gpu or "needs the examples' kernels")
    result = demo(BIN)
    assert result.returncode == 0
    assert "sharpened 120 frames" in result.stdout
    assert MEASUREMENT in result.stdout
    assert "exit status: equal in all runs" in result.stdout
