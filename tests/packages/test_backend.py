"""When the build backend asks for the nvcc from PyPI."""

import os

import pytest
from conftest import ROOT


def add_program(folder, name, output=""):
    folder.mkdir(parents=True, exist_ok=True)
    (folder / name).write_text(f"#!/bin/sh\necho '{output}'\n")
    (folder / name).chmod(0o755)


@pytest.fixture
def asks_for_nvcc(tmp_path, monkeypatch):
    """The machine has g++ and no nvcc."""
    monkeypatch.syspath_prepend(ROOT / "python" / "backend")
    import interlace_build

    for name in [name for name in os.environ if name.startswith(("CUDA", "CMAKE", "SKBUILD"))]:
        monkeypatch.delenv(name)
    add_program(tmp_path / "bin", "g++")
    monkeypatch.setenv("PATH", str(tmp_path / "bin"))
    monkeypatch.setattr(interlace_build, "_USUAL_TOOLKIT", str(tmp_path / "usual"))
    monkeypatch.chdir(ROOT)
    return lambda settings=None: any(
        "nvcc" in wanted for wanted in interlace_build.get_requires_for_build_wheel(settings)
    )


def test_a_machine_without_nvcc_gets_it_if_it_has_a_host_compiler(asks_for_nvcc, tmp_path):
    assert asks_for_nvcc()
    assert asks_for_nvcc({"cmake.define.INTERLACE_CUDA": "ON"})
    (tmp_path / "bin" / "g++").unlink()
    assert not asks_for_nvcc()


@pytest.mark.parametrize("folder", ["bin", "home/bin", "usual/bin"])
@pytest.mark.parametrize(("release", "is_too_old"), [("11.5", True), ("12.0", False)])
def test_the_machines_own_comes_first(
    asks_for_nvcc, tmp_path, monkeypatch, folder, release, is_too_old
):
    monkeypatch.setenv("CUDA_HOME", str(tmp_path / "home"))
    add_program(tmp_path / folder, "nvcc", f"Cuda compilation tools, release {release}")
    assert asks_for_nvcc() == is_too_old


@pytest.mark.parametrize("choice", ["INTERLACE_CUDA=OFF", "CMAKE_CUDA_COMPILER=/opt/nvcc"])
def test_the_users_choice_stands(asks_for_nvcc, monkeypatch, choice):
    name, value = choice.split("=")
    assert not asks_for_nvcc({f"cmake.define.{name}": value})
    assert not asks_for_nvcc({"cmake.args": [f"-D{choice}"]})
    monkeypatch.setenv("CMAKE_ARGS", f"-D{choice}")
    assert not asks_for_nvcc()
