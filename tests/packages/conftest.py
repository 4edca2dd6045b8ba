"""These tests try an installed package. scripts/test-packages chooses those that suit each one."""

import subprocess
import sysconfig
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]
TRACE = ROOT / "examples" / "traces" / "sluggish.json"
COMMAND = Path(sysconfig.get_path("scripts"), "interlace")


def run(*arguments, program=COMMAND, **options):
    words = [program, *map(str, arguments)]
    return subprocess.run(words, capture_output=True, text=True, check=False, **options)


def output_of(*arguments, **options):
    result = run(*arguments, **options)
    assert result.returncode == 0, result.stderr
    return result.stdout


@pytest.fixture(autouse=True)
def in_temporary_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
