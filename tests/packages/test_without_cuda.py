"""A build without CUDA says so when it is asked for a GPU, and names the way out."""

import re

import interlace
import numpy as np
import pytest
from conftest import output_of, run

MESSAGE = "built without CUDA; install its wheel, or build it again"


def test_info():
    assert MESSAGE in output_of("info", "--json")


def test_a_scan_from_the_command():
    np.save("values.npy", np.ones(4))
    result = run("scan", "--device", "cuda", "values.npy", "sums.npy")
    assert result.returncode != 0
    assert MESSAGE in result.stderr


@pytest.mark.parametrize("command", ["run", "record"])
def test_a_program_under_the_command(command):
    assert MESSAGE in re.sub(r"\s+", " ", run(command, "--", "true").stderr)


def test_python():
    with pytest.raises(RuntimeError, match=MESSAGE):
        interlace.pipeline(lambda chunk: chunk, np.ones(4), device="cuda")
