"""What every installation can do."""

import importlib.metadata
import json
import os
import shutil
import sys
import tarfile
import zipfile
from pathlib import Path

import interlace
import numpy as np
import pytest
from conftest import COMMAND, TRACE, output_of, run


def findings_of(trace):
    return [
        found["title"] for found in json.loads(output_of("advise", "--json", trace))["findings"]
    ]


def test_advice_from_the_command_and_from_python():
    titles = [found["title"] for found in interlace.advise(TRACE)["findings"]]
    assert titles
    assert findings_of(TRACE) == titles


@pytest.mark.parametrize("compression", ["gz", "bz2", "xz"])
def test_advice_on_a_compressed_archive(compression):
    with tarfile.open("traces.tar", f"w:{compression}") as archive:
        archive.add(TRACE, TRACE.name)
    assert findings_of("traces.tar") == findings_of(TRACE)


def test_advice_on_a_zip_file():
    with zipfile.ZipFile("traces.zip", "w", zipfile.ZIP_DEFLATED) as archive:
        archive.write(TRACE, TRACE.name)
    assert findings_of("traces.zip") == findings_of(TRACE)


def test_a_zip_file_encrypted_with_aes_is_refused():
    """The wheel's libarchive has no code that decrypts."""
    member = zipfile.ZipInfo(TRACE.name)
    member.extra = b"\x01\x99\x07\x00\x02\x00AE\x03\x00\x00"  # AE-2 with AES-256, not compressed
    with zipfile.ZipFile("traces.zip", "w") as archive:
        archive.writestr(member, bytes(1000))
    packed = bytearray(Path("traces.zip").read_bytes())
    packed[6:10] = b"\x01\x00\x63\x00"  # the flag of encryption, and the method 99
    Path("traces.zip").write_bytes(packed)
    assert "is encrypted; unpack it first" in run("advise", "traces.zip").stderr


def test_a_scan_from_the_command_and_from_python():
    values = np.arange(1_000_000)
    np.save("values.npy", values)
    output_of("scan", "values.npy", "sums.npy")
    assert np.array_equal(np.load("sums.npy"), values.cumsum())
    assert np.array_equal(interlace.cumsum(values), values.cumsum())


def test_weights_are_saved_and_loaded():
    weight = np.arange(1_000_000, dtype=np.float32).reshape(1000, 1000)
    interlace.save({"weight": weight}, "model.safetensors")
    loaded = interlace.load("model.safetensors", "cpu", framework="numpy")
    assert np.array_equal(loaded["weight"], weight)


def test_run_passes_on_the_programs_output_and_status():
    result = run("run", "--", sys.executable, "-c", "print('ran'); raise SystemExit(3)")
    assert (result.stdout, result.returncode) == ("ran\n", 3)


def test_the_command_starts_without_python():
    broken = {**os.environ, "PYTHONHOME": "/nowhere"}
    assert run("-c", "", program=sys.executable, env=broken).returncode != 0
    assert output_of("--version", env=broken).split() == ["interlace", interlace.__version__]


def test_a_link_to_the_command_works_and_a_copy_says_what_to_do(tmp_path):
    (tmp_path / "linked").symlink_to(COMMAND)
    assert interlace.__version__ in output_of("--version", program=tmp_path / "linked")
    result = run("--version", program=shutil.copy(COMMAND, tmp_path / "copied"))
    assert result.returncode == 127
    assert "python -m interlace" in result.stderr


@pytest.mark.parametrize(
    "packages",
    [
        "lib/python3.13/site-packages",
        "lib64/python3.13t/site-packages",
        "lib/python3/dist-packages",
        ".",
    ],
)
def test_the_command_finds_its_own_package_in_each_layout(tmp_path, packages):
    prefix = tmp_path / "odd [name] {a,b}"
    other = prefix / "lib" / "python3.11" / "site-packages"
    for folder in (
        prefix / "bin",
        other / "interlace-0.0.1.dist-info",
        other / "interlace" / "bin",
    ):
        folder.mkdir(parents=True)
    (other / "interlace" / "bin" / "interlace").symlink_to(sys.executable)
    version = importlib.metadata.version("interlace")
    (prefix / packages / f"interlace-{version}.dist-info").mkdir(parents=True)
    (prefix / packages / "interlace").symlink_to(interlace.__path__[0])
    program = shutil.copy(COMMAND, prefix / "bin")
    assert output_of("--version", program=program).split() == ["interlace", version]
