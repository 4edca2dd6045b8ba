"""The wheel of scripts/build-wheel, on a bare system with glibc 2.28."""

import importlib.metadata
import os
import re
from pathlib import Path

import interlace
from conftest import output_of

PACKAGE = Path(interlace.__path__[0])
# The loader is listed as ld, and the kernel's vDSO as linux.
GLIBC = {"ld", "libc", "libdl", "libm", "libpthread", "librt", "linux"}
BUNDLED = {"libbz2", "libdw", "libelf", "liblzma", "libsqlite3", "libyajl", "libzstd"}


def libraries_of(path):
    listing = output_of("--list", path, program="/lib64/ld-linux-x86-64.so.2")
    files = (Path(line.split()[0]).name for line in listing.splitlines())
    return {re.split(r"[-.]", name)[0] for name in files}


def test_the_system_has_no_other_libraries():
    assert os.confstr("CS_GNU_LIBC_VERSION") == "glibc 2.28"
    assert not any(Path(folder).exists() for folder in ("/lib", "/usr/lib", "/usr/lib64"))


def test_what_is_loaded_into_programs_needs_no_bundled_library():
    assert "libc" in libraries_of(PACKAGE / "lib" / "libinterlace_run.so") <= GLIBC
    assert libraries_of(PACKAGE / "lib" / "libinterlace_record.so") - GLIBC == {"libgcc_s"}


def test_the_extension_module_needs_only_the_kernels():
    assert libraries_of(PACKAGE / "_native.abi3.so") - GLIBC == {"libinterlace_kernels"}


def test_the_command_needs_only_the_libraries_whose_licences_it_has():
    assert libraries_of(PACKAGE / "bin" / "interlace") - GLIBC == {
        "libinterlace_kernels",
        "libz",
        *BUNDLED,
    }
    licences = importlib.metadata.distribution("interlace").read_text(
        "licenses/LICENSE-bundled.txt"
    )
    for package in ("bzip2", "elfutils", "libarchive", "liblzma", "yajl", "zstd"):
        assert f"======== {package} " in licences
    assert "GNU LESSER GENERAL PUBLIC LICENSE" in licences
    assert "GNU GENERAL PUBLIC LICENSE" in licences


def test_no_file_names_the_folder_of_the_builds_tools():
    for file in importlib.metadata.files("interlace"):
        if "interlace.libs" not in file.parts:
            assert b"/wheel-tools/" not in file.read_binary(), file
