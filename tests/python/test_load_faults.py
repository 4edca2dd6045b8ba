"""Tests that load and save refuse bad input with the cause, and leave nothing behind."""

import errno
import functools
import os
import pickle
import re
import resource
import signal
import weakref
import zipfile
from pathlib import Path

import interlace
import numpy as np
import pytest
from checkpoints import entry, numbers, write_arrays, write_file, write_index

load = functools.partial(interlace.load, device="cpu", framework="numpy")
NUMPY = interlace._frameworks.NUMPY
FOUR = entry("U8", [4], 0, 4)
LFS_POINTER = b"version https://git-lfs.github.com/spec/v1\noid sha256:4d7a\nsize 352824413\n"


@pytest.fixture
def path(tmp_path):
    """No descriptor or mapping in its folder may outlast the test."""
    yield tmp_path / "model.safetensors"
    links = [os.path.realpath(link) for link in Path("/proc/self/fd").iterdir()]
    assert str(tmp_path) not in "".join(links) + Path("/proc/self/maps").read_text()


@pytest.fixture
def refused(monkeypatch):
    def check(path, cause, error=ValueError):
        monkeypatch.setattr(NUMPY, "empty", lambda *_: pytest.fail("an array was allocated"))
        with pytest.raises(error, match=cause):
            load(path)
        into = {"a": np.zeros(4, "u1")}
        with pytest.raises(error, match=cause):
            interlace.load(path, into=into, strict=False)
        assert not into["a"].any()

    return check


@pytest.mark.parametrize(
    ("header", "cause"),
    [
        ({"a": FOUR, "b": entry("U8", [5], 4, 9)}, "truncated.*'b' ends at byte"),
        ({"a": FOUR, "b": entry("U8", [5], 3, 8)}, "'a' and 'b' overlap"),
        ({"a": FOUR, "b": entry("U8", [3], 5, 8)}, "1 bytes before 'b'"),
        ({"a": FOUR}, "last 4 bytes"),
        ({"a": FOUR, "b": entry("F32", [2], 4, 8)}, r"4 bytes, but its shape \[2\] of F32 needs 8"),
        ({"a": entry("F4", [15], 0, 8)}, "needs 7.5"),
        ({"a": entry("U8", [1] * 99 + [8], 0, 8)}, "too large"),
        ({"a": entry("U8", [8], 8, 0)}, "-8 bytes"),
        ({"a": entry("U8", [-2, -4], 0, 8)}, "not sizes"),
        ({"a": entry("U8", [8.0], 0, 8)}, "not sizes"),
        ({"a": entry("U8", [8], False, 8)}, "not sizes"),
        ({"a": entry("U8", [0, 2**62, 2**62], 0, 0)}, "too large"),
        ({"a": entry("F128", [], 0, 8)}, "unknown dtype 'F128'"),
        ({"a": entry([], [], 0, 8)}, "unknown dtype"),
        ({"a": {"dtype": "U8"}}, "lacks a dtype, a shape"),
        ({"a": 1}, "lacks a dtype, a shape"),
        ({"__metadata__": {"step": 1}}, "not an object of strings"),
        (b'{"a": 1, "a": 2}', "'a' twice"),
        (b'{"a": ', "not valid JSON"),
        (b'{"\xff": 1}', "not valid JSON"),
        pytest.param(b"[" * 100_000, "not valid JSON", id="deep"),
        (b"[]", "not a JSON object"),
    ],
)
def test_a_damaged_header(path, refused, header, cause):
    refused(write_file(path, header, b"12345678"), f"cannot load {path}: .*{cause}")


def test_a_file_that_is_cut_anywhere(path, refused):
    whole = write_arrays(path, a=numbers(4, dtype="u1")).read_bytes()
    for size in range(len(whole)):
        path.write_bytes(whole[:size])
        refused(path, "truncated")


def test_a_header_over_100_mb(path, refused):
    path.write_bytes((100_000_001).to_bytes(8, "little") + b"{")
    os.truncate(path, 100_000_009)
    refused(path, "over the limit of 100 MB")


@pytest.mark.parametrize(
    ("contents", "cause"),
    [
        (LFS_POINTER, "Git LFS pointer.*git lfs pull"),
        (pickle.dumps({"a": 1}, 2), "pickle.*interlace.to_device.torch.load"),
        (b"GGUF\3\0\0\0" + bytes(99), "GGUF"),
        (b"<!DOCTYPE html><html>", "web page"),
        (b'{"model_type": "gpt2"}', "no weight_map"),
    ],
)
def test_another_format(path, refused, contents, cause):
    path.write_bytes(contents)
    refused(path, cause)


def test_what_torch_save_writes(path, refused):
    with zipfile.ZipFile(saved := path.with_name("pytorch_model.bin"), "w") as archive:
        archive.writestr("archive/data.pkl", pickle.dumps({}))
    refused(saved, "pickle.*to_device")
    refused(path.parent, "pytorch_model.bin.*to_device")


@pytest.mark.parametrize("is_zip", [True, False])
def test_the_advice_for_a_pickle_works(path, is_zip):
    torch = pytest.importorskip("torch")
    path = path.with_suffix(".pt")
    torch.save({"a": torch.ones(2)}, path, _use_new_zipfile_serialization=is_zip)
    with pytest.raises(ValueError, match="pickle") as caught:
        load(path)
    advice = re.search(r"torch\.load\(.*?\)", str(caught.value))[0]
    assert eval(advice, {"torch": torch, "path": path})["a"].tolist() == [1, 1]
    assert ("weights_only=True" if is_zip else "only if you trust it") in str(caught.value)


def test_paths_without_a_checkpoint(path, refused):
    refused(path, "model.safetensors", FileNotFoundError)
    refused(path.parent, "no .safetensors file", FileNotFoundError)
    os.mkfifo(path.with_name("pipe"))
    refused(path.with_name("pipe"), "not a regular file")
    for name in "ab":
        write_file(path.with_name(f"{name}.safetensors"), {})
    refused(path.parent, "name one of a.safetensors, b.safetensors")


def test_shards_that_do_not_match_their_index(path, refused):
    folder, first = path.parent, "model-00001-of-00002.safetensors"
    write_arrays(folder / first, a=numbers(4, dtype="u1"), c=numbers())
    refused(folder, "not their index", FileNotFoundError)
    write_index(folder, {"a": first, "b": "second"})
    refused(folder, "a shard of .* is missing.*second", FileNotFoundError)
    (folder / "second").write_bytes(LFS_POINTER)
    refused(folder, "second: it is a Git LFS pointer")
    write_file(folder / "second", {})
    refused(folder, "puts 'b' in second, which lacks it")
    write_arrays(folder / "second", b=numbers(), c=numbers())
    refused(folder, "omits 'c', which two shards have")


def test_an_index_that_names_a_file_outside_its_folder(path, refused):
    write_arrays(path, a=numbers(4, dtype="u1"))
    (folder := path.with_name("inner")).mkdir()
    for name in f"../{path.name}", str(path), f"x/../../{path.name}":
        refused(write_index(folder, {"a": name}), "outside its folder")


def test_a_bad_npy_file(path, refused):
    np.save(npy := path.with_name("a.npy"), np.array([None]))
    refused(npy, "dtype object")
    np.save(npy, numbers(4, dtype="u1"))
    whole = npy.read_bytes()
    npy.write_bytes(whole[:-1])
    refused(npy, "truncated")
    npy.write_bytes(whole.replace(b"(4,), } ", b"(-4,), }"))
    refused(npy, "shape")
    npy.write_bytes(whole.replace(b"}", b"("))
    refused(npy, "cannot load")


@pytest.mark.parametrize(
    ("error", "cause", "options"),
    [
        (KeyError, "has no 'z'", {"names": ["a", "z"]}),
        (KeyError, "has no 'z'", {"slices": {"z": 0}}),
        (IndexError, "outside an axis", {"slices": 4}),
        (IndexError, "does not fit", {"slices": (0, 0)}),
        (TypeError, "integers, slices", {"slices": {"a": [0]}}),
        (ValueError, "backwards", {"slices": np.s_[::-1]}),
        (TypeError, "floating-point", {"dtype": "int8"}),
        (TypeError, "float7.*numpy lacks", {"dtype": "float7"}),
        (TypeError, "into decides", {"into": {}}),
    ],
)
def test_wrong_arguments(path, error, cause, options):
    with pytest.raises(error, match=cause):
        load(write_arrays(path, a=numbers(4)), **options)


@pytest.mark.parametrize(
    ("error", "cause", "second"),
    [
        (RuntimeError, r"'b' has shape \(4,\) in the checkpoint, but \(2, 2\)", np.zeros((2, 2))),
        (TypeError, "into's int32 cannot hold", np.zeros(4, "i4")),
        (TypeError, "not an array", [0, 0, 0, 0]),
        (ValueError, "read-only", np.broadcast_to(np.float32(0), 4)),
    ],
)
def test_a_misfit_leaves_all_of_into_untouched(path, error, cause, second):
    into = {"a": np.zeros(4, "f4"), "b": second}
    with pytest.raises(error, match=cause):
        interlace.load(write_arrays(path, a=numbers(4), b=numbers(4)), into=into, strict=False)
    assert not into["a"].any()


def test_each_of_two_tied_tensors_must_fit(path):
    tied = np.zeros(4, "f4")
    with pytest.raises(RuntimeError, match=r"'a' has shape \(5,\) in the checkpoint"):
        interlace.load(write_arrays(path, a=numbers(5), b=numbers(4)), into={"a": tied, "b": tied})
    assert not tied.any()


def test_integers_never_wrap(path):
    with pytest.raises(ValueError, match="'a' has values of int64 that the output's int8 cannot"):
        interlace.load(write_arrays(path, a=np.array([300])), into={"a": np.zeros(1, "i1")})


def test_modules_that_cannot_be_filled_in_place(path):
    torch = pytest.importorskip("torch")
    write_arrays(path, weight=numbers(1, 1))
    with pytest.raises(ValueError, match=r"real device.*to_empty.*buffers"):
        interlace.load(path, into=torch.nn.Linear(1, 1, bias=False, device="meta"))
    hooked = torch.nn.Linear(1, 1, bias=False)
    hooked._register_state_dict_hook(lambda _, state, *rest: {"weight": state["weight"] * 1})
    with pytest.raises(TypeError, match="load_state_dict"):
        interlace.load(path, into=hooked)


# ---- Failures on the way. The first report of progress comes just before the first byte. ----


def interrupt(*report):
    signal.raise_signal(signal.SIGINT)


def rewrite(path):
    path.write_bytes(path.read_bytes())
    os.utime(path, (0, 0))


@pytest.mark.parametrize(
    ("error", "cause", "event"),
    [
        (OSError, "model.safetensors shrank", lambda path: os.truncate(path, 2**20)),
        (OSError, "was changed while", rewrite),
        (KeyboardInterrupt, None, interrupt),
        (MemoryError, "the second", None),
    ],
)
def test_a_failed_load_frees_its_arrays(path, monkeypatch, error, cause, event):
    write_arrays(path, a=numbers(2**19), b=numbers(2**19))
    allocated = []

    def empty(shape, dtype, device_index):
        if not event and len(allocated) == 2:
            raise MemoryError("the second tensor does not fit")
        allocated.append(weakref.ref(array := np.empty(shape, dtype)))
        return array

    monkeypatch.setattr(NUMPY, "empty", empty)
    with pytest.raises(error, match=cause) as caught:
        load(path, progress=lambda done, total: done or event(path))
    assert caught.value.__traceback__
    assert len(allocated) >= 2
    assert not any(reference() is not None for reference in allocated)


def test_a_failed_conversion_frees_its_buffer(path, monkeypatch):
    allocated = []

    def empty(shape, dtype, device_index):
        allocated.append(weakref.ref(array := np.empty(shape, dtype)))
        return array

    monkeypatch.setattr(NUMPY, "empty", empty)
    with pytest.raises(KeyboardInterrupt) as caught:
        interlace.load(
            write_arrays(path, a=numbers(4)), into={"a": np.zeros(4)}, progress=interrupt
        )
    assert caught.value.__traceback__
    assert allocated
    assert not any(reference() is not None for reference in allocated)


def test_running_out_of_gpu_memory_frees_what_was_allocated(path):
    torch = pytest.importorskip("torch")
    if not torch.cuda.is_available():
        pytest.skip("PyTorch has no GPU")
    size = 2 * torch.cuda.mem_get_info()[1]
    write_file(path, {"a": FOUR, "b": entry("U8", [size], 4, 4 + size)})
    os.truncate(path, path.stat().st_size + 4 + size)
    before = torch.cuda.memory_allocated()
    with pytest.raises(torch.cuda.OutOfMemoryError) as caught:
        interlace.load(path, "cuda", framework="torch")
    assert caught.value.__traceback__
    assert torch.cuda.memory_allocated() == before


@pytest.fixture(params=["unnamed", "named"])
def earlier(path, request, monkeypatch):
    """This file must come through a failed save, and be alone in its folder."""
    if request.param == "named":
        monkeypatch.setattr(interlace._save, "_open_unnamed", lambda folder: None)
    path.write_bytes(b"earlier")
    yield path
    assert path.read_bytes() == b"earlier"
    assert os.listdir(path.parent) == [path.name]


def test_a_full_disk(earlier):
    """A limit on the size of files stands in for it."""
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (2**20, limits[1]))
    try:
        with pytest.raises(OSError, match="File too large") as caught:
            interlace.save({"a": numbers(2**19)}, earlier)
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert caught.value.errno == errno.EFBIG
    assert str(earlier) in caught.value.__notes__[0]


def test_ctrl_c_after_the_last_byte_of_a_save(earlier):
    with pytest.raises(KeyboardInterrupt):
        interlace.save({"a": numbers(9)}, earlier, progress=lambda done, _: done and interrupt())


@pytest.mark.parametrize(
    ("error", "cause", "tensors", "metadata"),
    [
        (TypeError, "dict of arrays or a module", [numbers(1)], None),
        (TypeError, "must be a string", {1: numbers(1)}, None),
        (TypeError, "'a' is list", {"a": [1]}, None),
        (TypeError, "complex128", {"a": np.ones(1, complex)}, None),
        (TypeError, "strings to strings", {}, {"step": 1}),
        (ValueError, "reserves", {"__metadata__": numbers(1)}, None),
    ],
)
def test_what_save_refuses(earlier, error, cause, tensors, metadata):
    with pytest.raises(error, match=cause):
        interlace.save(tensors, earlier, metadata)


def test_save_replaces_only_a_regular_file(path):
    os.mkfifo(path)
    with pytest.raises(ValueError, match="not a regular file"):
        interlace.save({}, path)
    assert path.is_fifo()


@pytest.mark.parametrize(
    ("name", "write"),
    [
        ("a.npy", lambda file: np.save(file, numbers(4))),
        ("a.npz", lambda file: np.savez(file, a=numbers(4))),
        ("model.pt", lambda file: pickle.dump({"step": 1}, file)),
        ("config.json", lambda file: file.write(b'{"size":{"hidden": 8}}')),
        ("notes", lambda file: file.write(b"a")),
    ],
)
def test_save_keeps_a_file_of_another_kind(tmp_path, name, write):
    with (path := tmp_path / name).open("wb") as file:
        write(file)
    contents = path.read_bytes()
    with pytest.raises(ValueError, match=r"not a \.safetensors file"):
        interlace.save({"a": numbers(4)}, path)
    assert path.read_bytes() == contents
    assert os.listdir(tmp_path) == [name]


def test_save_replaces_an_empty_file_and_its_own_under_any_name(tmp_path):
    (path := tmp_path / "model.pt").touch()
    for name in ("first", "second"):
        interlace.save({name: numbers(4)}, path)
        assert list(load(path)) == [name]


def test_save_replaces_a_git_lfs_pointer(path):
    path.write_bytes(LFS_POINTER)
    interlace.save({"a": numbers(4)}, path)
    assert list(load(path)) == ["a"]
