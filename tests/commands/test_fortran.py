"""The Fortran modules repeat the C headers' structs and constants, and must keep up with them."""

import re
import shutil
import subprocess

import pytest
from conftest import BIN, ROOT, SANITIZED

SOURCES = [ROOT / "fortran" / name for name in ("constants.f90", "structs.f90")]

pytestmark = pytest.mark.skipif(
    SANITIZED or not shutil.which("gfortran"), reason="needs gfortran, and no sanitizer"
)


def output_of(*command, cwd):
    result = subprocess.run(command, cwd=cwd, capture_output=True, text=True, check=False)
    assert result.returncode == 0, result.stderr
    return result.stdout


def assert_in_c(conditions, folder, declarations=""):
    includes = (
        '#include <interlace/halo.h>\n#include <interlace/interlace.h>\n#include "descriptor.h"\n'
    )
    asserts = "".join(f'_Static_assert({each}, "{each}");\n' for each in conditions)
    (folder / "same.c").write_text(includes + declarations + asserts)
    folders = [f"-I{ROOT / name}" for name in ("include", "fortran")]
    output_of("gcc", "-fsyntax-only", *folders, "same.c", cwd=folder)


def test_each_derived_type_has_the_layout_of_its_struct(tmp_path):
    """gfortran writes each type as a C struct, whose fields must be those of the header's."""
    written = output_of("gfortran", "-fsyntax-only", "-fc-prototypes", *SOURCES, cwd=tmp_path)
    declarations = "".join(re.findall(r"typedef struct .*?\} \w+;\n", written, re.DOTALL))
    declarations = re.sub(r"\b(?:c|il)_(?=\w)", "fortran_", declarations)
    structs = re.findall(r"struct fortran_(\w+) \{(.*?)\}", declarations, re.DOTALL)
    assert len(structs) == SOURCES[1].read_text().count("type, bind(c)") > 10
    conditions = []
    for name, body in structs:
        ours, theirs = f"fortran_{name}", f"il_{name}"
        conditions.append(f"sizeof({ours}) == sizeof({theirs})")
        for field, is_array in re.findall(r"(\w+)(?:\)\(\))?(\[\d+\])?;", body):
            conditions.append(f"offsetof({ours}, {field}) == offsetof({theirs}, {field})")
            element = f"{field}[0]" if is_array else field
            for question, part in [("sizeof", field), ("__builtin_classify_type", element)]:
                answers = [f"{question}((({each} *)0)->{part})" for each in (ours, theirs)]
                conditions.append(" == ".join(answers))
    assert_in_c(conditions, tmp_path, declarations)


def test_each_constant_has_its_value_in_c(tmp_path):
    text = "".join(source.read_text() for source in SOURCES)
    names = sorted(set(re.findall(r"\bIL_[A-Z0-9_]+", text)))
    prints = "".join(f"print *, int({name}, c_int64_t)\n" for name in names)
    (tmp_path / "values.f90").write_text(f"use interlace_structs\n{prints}end\n")
    output_of("gfortran", *SOURCES, "values.f90", cwd=tmp_path)
    values = output_of("./a.out", cwd=tmp_path).split()
    conditions = [f"(int64_t){name} == {value}" for name, value in zip(names, values, strict=True)]
    assert_in_c(conditions, tmp_path)


def test_each_enum_is_complete():
    headers = "".join(path.read_text() for path in (ROOT / "include" / "interlace").glob("*.h"))
    enums = re.findall(r"enum, bind\(c\) ! (\w+)(.*?)end enum", SOURCES[0].read_text(), re.DOTALL)
    assert len(enums) > 3
    for name, body in enums:
        in_c = re.search(rf"typedef enum {name} .*?\}}", headers, re.DOTALL)[0]
        assert re.findall(r"IL_\w+", body) == re.findall(r"(IL_\w+) =", in_c)


@pytest.mark.skipif(not (BIN / "test-fortran").exists(), reason="built without Fortran")
def test_a_failure_without_stat_ends_the_program_with_the_message(run):
    result = run("test-fortran", "abacus")
    assert result.returncode == 1
    assert re.match(r"ERROR STOP .*abacus", result.stderr)


@pytest.mark.skipif(not (BIN / "heat_fortran").exists(), reason="built without mpi_f08")
def test_the_manuals_program_builds_with_the_command_beside_it(tmp_path, prefix_paths, monkeypatch):
    page = (ROOT / "docs" / "languages.md").read_text()
    (tmp_path / "ghosts.f90").write_text(re.search(r"```fortran\n(.*?)```", page, re.DOTALL)[1])
    for name, value in prefix_paths.items():
        monkeypatch.setenv(name, value)
    output_of("sh", "-c", re.search(r"^mpifort .*", page, re.MULTILINE)[0], cwd=tmp_path)
    output_of("./ghosts", cwd=tmp_path)
