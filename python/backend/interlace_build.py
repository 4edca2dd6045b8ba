"""The package's build backend: scikit-build-core, with nvcc from PyPI if the machine has none."""

import os
import platform
import re
import shutil
import subprocess
import sys
from pathlib import Path

from scikit_build_core import build
from scikit_build_core.build import (
    build_sdist,
    get_requires_for_build_sdist,
    prepare_metadata_for_build_editable,
    prepare_metadata_for_build_wheel,
)

__all__ = [
    "build_editable",
    "build_sdist",
    "build_wheel",
    "get_requires_for_build_editable",
    "get_requires_for_build_sdist",
    "get_requires_for_build_wheel",
    "prepare_metadata_for_build_editable",
    "prepare_metadata_for_build_wheel",
]

Settings = dict[str, list[str] | str] | None

# PyPI has a whole nvcc only from CUDA 13 on.
_TOOLKIT = "cuda-toolkit[cccl,crt,cudart,cupti,nvcc,nvtx,nvvm]==13.0.*"
_OLDEST_CUDA = 12
_USUAL_TOOLKIT = "/usr/local/cuda"


def _has_nvcc() -> bool:
    """Says whether the nvcc that cmake/Cuda.cmake would find is new enough."""
    homes = [os.environ.get("CUDA_HOME"), os.environ.get("CUDA_PATH")]
    folders = [*(f"{home}/bin" for home in homes if home), *os.get_exec_path()]
    nvcc = shutil.which("nvcc", path=os.pathsep.join([*folders, f"{_USUAL_TOOLKIT}/bin"]))
    if not nvcc:
        return False
    banner = subprocess.run([nvcc, "--version"], capture_output=True, text=True, check=False)
    release = re.search(r"release (\d+)", banner.stdout)
    return release is not None and int(release[1]) >= _OLDEST_CUDA


def _user_has_chosen(settings: Settings) -> bool:
    """Says whether the user has named a compiler for CUDA, or has turned CUDA off."""
    words = [f"{key}={value}" for key, value in (settings or {}).items()]
    words += [os.environ.get(f"{name}_ARGS", "") for name in ("CMAKE", "SKBUILD_CMAKE")]
    words.append(os.environ.get("SKBUILD_CMAKE_DEFINE", ""))
    choice = r"CMAKE_CUDA_COMPILER(:\w+)?=|INTERLACE_CUDA(:\w+)?=(OFF|NO|FALSE|0)\b"
    return bool(os.environ.get("CUDACXX") or re.search(choice, " ".join(words), re.IGNORECASE))


def _needs_toolkit(settings: Settings) -> bool:
    can_run = platform.machine() in ("x86_64", "aarch64") and platform.libc_ver()[0] == "glibc"
    has_host_compiler = bool(os.environ.get("CUDAHOSTCXX") or shutil.which("g++"))
    return can_run and has_host_compiler and not _user_has_chosen(settings) and not _has_nvcc()


def _toolkit_requirements(settings: Settings) -> list[str]:
    return [_TOOLKIT] if _needs_toolkit(settings) else []


def _use_toolkit(settings: Settings) -> Settings:
    """Leads CMake to the toolkit from PyPI, if it is needed and installed. Returns the settings."""
    toolkits = [Path(folder, "nvidia", "cu13") for folder in sys.path]
    toolkit = next((folder for folder in toolkits if (folder / "bin" / "nvcc").exists()), None)
    if not toolkit or not _needs_toolkit(settings):
        return settings
    # CMake tries nvcc by linking a program. nvcc looks in lib64, but these packages have lib.
    libraries = [str(toolkit / "lib"), os.environ.get("LIBRARY_PATH")]
    os.environ["LIBRARY_PATH"] = os.pathsep.join(filter(None, libraries))
    return {
        "cmake.define.CMAKE_CUDA_COMPILER": str(toolkit / "bin" / "nvcc"),
        # CMake insists on finding a libcudart.so, which these packages lack. Nothing links to it.
        "cmake.define.CUDA_CUDART": str(toolkit / "lib" / "libcudart.so.13"),
        **(settings or {}),
    }


def get_requires_for_build_wheel(config_settings: Settings = None) -> list[str]:
    requirements: list[str] = build.get_requires_for_build_wheel(config_settings)
    return requirements + _toolkit_requirements(config_settings)


def get_requires_for_build_editable(config_settings: Settings = None) -> list[str]:
    requirements: list[str] = build.get_requires_for_build_editable(config_settings)
    return requirements + _toolkit_requirements(config_settings)


def build_wheel(
    wheel_directory: str, config_settings: Settings = None, metadata_directory: str | None = None
) -> str:
    settings = _use_toolkit(config_settings)
    return str(build.build_wheel(wheel_directory, settings, metadata_directory))


def build_editable(
    wheel_directory: str, config_settings: Settings = None, metadata_directory: str | None = None
) -> str:
    settings = _use_toolkit(config_settings)
    return str(build.build_editable(wheel_directory, settings, metadata_directory))
