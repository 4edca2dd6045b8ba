"""Saves arrays as a .safetensors file that appears whole or not at all."""

import os
import secrets
import stat
from collections.abc import Callable, Iterator, Mapping
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import Any

from ._devices import CPU
from ._frameworks import NUMPY, Array, Framework, as_ndarray, framework_of, type_name
from ._nested import is_array, is_module
from ._progress import reporter
from ._safetensors import Described, begins_like_header, make_header
from ._transfer import Progress, Transfer


def _open_unnamed(folder: int) -> int | None:
    """Returns a file that vanishes even if the process is killed, where the system has such."""
    if os.path.isdir("/proc/self/fd"):
        with suppress(OSError):
            return os.open(".", os.O_TMPFILE | os.O_WRONLY, 0o666, dir_fd=folder)
    return None


def _check_replaceable(path: Path, earlier: os.stat_result) -> None:
    """A damaged checkpoint or a Git LFS pointer may be replaced, and is known by its name."""
    if not stat.S_ISREG(earlier.st_mode):
        raise ValueError(f"cannot save to {path}: it is not a regular file")
    if earlier.st_size and path.suffix != ".safetensors":
        with path.open("rb") as file:
            if not begins_like_header(file):
                raise ValueError(
                    f"cannot save to {path}: it is not a .safetensors file, and its contents would "
                    "be lost; remove it, or name another file"
                )


@contextmanager
def _replacing(path: Path) -> Iterator[int]:
    """Yields a new file, which takes the path's place once it is complete and on the disk."""
    earlier = path.stat() if path.exists() else None
    if earlier:
        _check_replaceable(path, earlier)
    draft = f".interlace-{secrets.token_hex(8)}.tmp"
    with ExitStack() as stack:
        folder = os.open(path.parent, os.O_RDONLY | os.O_DIRECTORY)
        stack.callback(os.close, folder)
        try:
            file = unnamed = _open_unnamed(folder)
            if file is None:
                file = os.open(draft, os.O_CREAT | os.O_EXCL | os.O_WRONLY, 0o666, dir_fd=folder)
            stack.callback(os.close, file)
            if earlier:
                with suppress(OSError):  # Some file systems have no modes.
                    os.fchmod(file, stat.S_IMODE(earlier.st_mode))
            yield file
            os.fsync(file)
            if unnamed is not None:
                os.link(f"/proc/self/fd/{file}", draft, dst_dir_fd=folder)
            os.replace(draft, path.name, src_dir_fd=folder, dst_dir_fd=folder)
        except BaseException as error:
            with suppress(OSError):
                os.unlink(draft, dir_fd=folder)
            if isinstance(error, OSError):
                error.add_note(f"Nothing was saved to {path}.")
            raise
        with suppress(OSError):  # Some file systems cannot sync a folder.
            os.fsync(folder)


def _adopted(name: object, array: object) -> tuple[Array, Framework]:
    if not isinstance(name, str):
        raise TypeError(f"a tensor's name must be a string, not {name!r}")
    if not is_array(array):
        raise TypeError(f"{name!r} is {type_name(array)}, and not an array")
    framework = framework_of(array)
    if framework is NUMPY:
        return as_ndarray(array), NUMPY
    framework.device_index(array)  # It refuses devices that the library cannot read.
    adopted = framework.adopt(array)
    return adopted.detach() if framework.name == "torch" else adopted, framework


def save(
    tensors: Any,
    path: str | os.PathLike[str],
    metadata: Mapping[str, str] | None = None,
    *,
    progress: bool | Callable[[int, int], object] = False,
) -> None:
    """Saves arrays as a .safetensors file, and returns when that is on the disk.

    The file appears whole or not at all. After any failure, an earlier file is still in its place.
    The copies start after the work already queued on each framework's current stream.

      - `tensors` is a dict of PyTorch, CuPy, JAX or NumPy arrays by name, on any devices and in any
        layouts, or a PyTorch module, whose state dict is saved. Tied tensors are each written.
      - `path` is the file to create or replace. A symbolic link is replaced, and not followed.
      - `metadata` is a dict of strings for the file's header.
      - `progress` is True for a bar on standard error, or a function that gets the number of bytes
        done and their total.

    Raises `TypeError` for a dtype that the format lacks, `ValueError` if `path` is a file of
    another kind, such as a .npy file or a pickle, and `OSError` if the writing fails.
    """
    if is_module(tensors):
        tensors = tensors.state_dict()
    if not isinstance(tensors, Mapping):
        raise TypeError(f"tensors must be a dict of arrays or a module, not {type_name(tensors)}")
    arrays = {name: _adopted(name, array) for name, array in tensors.items()}
    header, offsets = make_header(
        [
            Described(name, framework.dtype_of(array), array.dtype.itemsize, tuple(array.shape))
            for name, (array, framework) in arrays.items()
        ],
        metadata,
    )
    total = sum(array.nbytes for array, _ in arrays.values())
    with reporter(progress) as report, _replacing(Path(path)) as file:
        with open(file, "wb", closefd=False) as start:
            start.write(header)
        counted = Progress(report, total)
        transfers = {CPU: Transfer(CPU, counted, sync_files=True)}
        for name, position in offsets.items():
            array, framework = arrays[name]
            if (device_index := framework.device_index(array)) not in transfers:
                transfers[device_index] = Transfer(device_index, counted, sync_files=True)
            transfer = transfers[device_index]
            transfer.follow(framework)
            parts = transfer.packed_parts(array, framework, framework.dtype_of(array))
            for offset, address, size in parts:
                transfer.pieces.append((0, address, size, file, position + offset, 0, 0))
        for transfer in transfers.values():
            transfer.run()
