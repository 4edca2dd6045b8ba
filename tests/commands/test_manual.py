import os
import re
import shutil
import subprocess

import pytest
from conftest import ROOT, SANITIZED


@pytest.fixture(autouse=True)
def _needs_nvcc(no_gpu):
    if not shutil.which("nvcc") or SANITIZED or "without CUDA" in (no_gpu or ""):
        pytest.skip("needs nvcc, and a library with kernels")


def test_the_program_builds_with_the_command_beside_it(tmp_path, no_gpu, prefix_paths):
    env = {**os.environ, **prefix_paths}
    page = (ROOT / "docs" / "pipeline.md").read_text()
    (tmp_path / "square.cu").write_text(re.search(r"```cuda\n(.*?)```", page, re.DOTALL)[1])
    command = re.search(r"^nvcc .*", page, re.MULTILINE)[0]
    subprocess.run(command, shell=True, cwd=tmp_path, env=env, check=True)
    result = subprocess.run(
        tmp_path / "square", env=env, capture_output=True, text=True, check=False
    )
    if no_gpu:
        assert result.stderr == no_gpu + "\n"
    else:
        assert result.stdout.startswith("9\nplan:")


@pytest.mark.parametrize("page", ["scan.md", "channel.md", "batch.md", "pipeline.md"])
def test_the_manuals_kernels_compile_with_the_headers_alone(tmp_path, page):
    samples = re.findall(r"```cuda\n(.*?)```", (ROOT / "docs" / page).read_text(), re.DOTALL)
    assert samples
    (tmp_path / "page.cu").write_text("".join(samples))
    strict = ["-Werror", "all-warnings", "-Xcompiler", "-Werror"]
    command = ["nvcc", *strict, "-c", "page.cu", "-I", ROOT / "include"]
    subprocess.run(command, cwd=tmp_path, check=True)
