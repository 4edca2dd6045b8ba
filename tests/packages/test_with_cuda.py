"""What an installation with CUDA has, whether or not this machine has a GPU."""

import ctypes
import os
import sys
from pathlib import Path

import interlace
from conftest import output_of

LIBRARIES = Path(interlace.__path__[0]).resolve() / "lib"


def variable_under(command, name):
    program = f"import os; print(os.environ['{name}'])"
    return output_of(command, "--", sys.executable, "-c", program).strip()


def test_it_was_built_with_cuda():
    assert "without CUDA" not in output_of("info", "--json")


def test_the_recorder_is_found_and_loads():
    recorder = variable_under("record", "CUDA_INJECTION64_PATH")
    assert recorder == str(LIBRARIES / "libinterlace_record.so")
    assert ctypes.CDLL(recorder, os.RTLD_NOW).InitializeInjection


def test_the_launcher_is_loaded_into_the_program():
    program = "import ctypes; print(open('/proc/self/maps').read())"
    maps = output_of("run", "--", sys.executable, "-c", program)
    assert str(LIBRARIES / "libinterlace_run.so") in maps
