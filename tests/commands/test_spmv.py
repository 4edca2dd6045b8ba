"""The example of a sparse matrix times a vector, against SciPy."""

import os
from pathlib import Path

import numpy as np
import pytest

io = pytest.importorskip("scipy.io")
sparse = pytest.importorskip("scipy.sparse")


def assert_product_is_scipys(run, path, device):
    matrix = sparse.csr_array(io.mmread(path)).astype(float)
    x = 1 / np.arange(1, matrix.shape[1] + 1)
    result = run("spmv", str(path), device)
    assert (result.returncode, result.stderr) == (0, "")
    found = np.array(result.stdout.split(), float)
    assert found.shape == (matrix.shape[0],)
    assert np.all(abs(found - matrix @ x) <= 1e-14 * (abs(matrix) @ x))
    assert result.stdout == run("spmv", str(path), "host").stdout


@pytest.mark.parametrize("name", ["1138_bus", "bcsstk13"])
def test_public_matrices(run, device, name):
    if "INTERLACE_CORPUS" not in os.environ:
        pytest.skip("INTERLACE_CORPUS is not set")
    path = Path(os.environ["INTERLACE_CORPUS"], "matrices", name + ".mtx")
    assert_product_is_scipys(run, path, device)


@pytest.mark.parametrize("kind", ["general", "symmetric", "skew-symmetric", "pattern", "empty"])
def test_matrices_with_long_and_empty_rows(run, device, tmp_path, kind):
    generator = np.random.default_rng(1)
    dense = generator.normal(size=(300, 300)) * (generator.random((300, 300)) < 0.1)
    dense[::3] = 0
    dense[7] = 1.5
    forms = {"symmetric": dense + dense.T, "skew-symmetric": dense - dense.T, "empty": 0 * dense}
    path = tmp_path / "matrix.mtx"
    io.mmwrite(
        path,
        sparse.coo_array(forms.get(kind, dense[:200])),
        field="pattern" if kind == "pattern" else "real",
        symmetry=kind if "symmetric" in kind else "general",
    )
    assert_product_is_scipys(run, path, device)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "not a Matrix Market file"),
        ("array real general\n2 2\n", "coordinate form"),
        ("coordinate real general\n2 2 2\n1 1 5\n", "ends before its last entry"),
        ("coordinate real general\n2 2 1\n3 1 5\n", "line 3: expected a whole number from 1 to 2"),
        ("coordinate real general\n2 2 1\n1 1 5,5\n", "expected a number"),
        ("coordinate real general\n2 2 1\n1 1 5\n2 2 1\n", "more entries"),
        ("coordinate real symmetric\n2 3 0\n", "from 2 to 2"),
    ],
)
def test_a_damaged_file_is_refused(run, tmp_path, text, message):
    path = tmp_path / "matrix.mtx"
    path.write_text(text and "%%MatrixMarket matrix " + text)
    result = run("spmv", str(path), "host")
    assert (result.returncode, result.stdout) == (1, "")
    assert message in result.stderr
