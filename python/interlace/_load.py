"""Loads a checkpoint's tensors from its files to a device."""

import importlib
import os
from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping
from contextlib import ExitStack, suppress
from typing import Any

import numpy as np

from ._checkpoint import Checkpoint
from ._copies import device_for, framework_for, to_device
from ._devices import name_of
from ._filling import Fill, Filler, read_to_numpy
from ._frameworks import NUMPY, Array, Framework, framework_of
from ._load_into import IncompatibleKeys, listed, match, targets_of
from ._many_copies import held_dtype
from ._progress import Report, reporter
from ._stored import Stored
from ._transfer import Progress, freeing_on_failure

Names = Iterable[str] | Callable[[str], object] | None


def _require_known(names: Iterable[str], known: Iterable[str]) -> None:
    if unknown := set(names).difference(known):
        raise KeyError(f"the checkpoint has no {listed(sorted(map(repr, unknown)))}")


def _predicate(names: Names, known: Iterable[str]) -> Callable[[str], object]:
    if names is None:
        return lambda name: True
    if callable(names):
        return names
    wanted = {names} if isinstance(names, str) else set(names)
    _require_known(wanted, known)
    return wanted.__contains__


def _selected(
    tensors: Mapping[str, Stored], is_wanted: Callable[[str], object], slices: Any
) -> dict[str, Stored]:
    selected = {name: stored for name, stored in tensors.items() if is_wanted(name)}
    if slices is None:
        return selected
    if isinstance(slices, Mapping):
        _require_known(slices, tensors)
    for name, stored in selected.items():
        if isinstance(slices, Mapping):
            index = slices.get(name)
        else:
            index = slices(name, stored.shape) if callable(slices) else slices
        try:
            selected[name] = stored if index is None else stored.part(index)
        except (IndexError, TypeError, ValueError) as error:
            error.add_note(f"The index is for {name!r}, which has shape {stored.shape}.")
            raise
    return selected


def _is_float(dtype: str) -> bool:
    """Packed 4-bit floats do not count, since no framework can convert them."""
    return dtype.startswith(("float", "bfloat")) and not dtype.startswith("float4")


def _float_dtype(dtype: Any) -> str:
    name = str(dtype).removeprefix("torch.")
    with suppress(TypeError):
        name = np.dtype(dtype).name
    if not _is_float(name):
        raise TypeError(f"dtype must be a floating-point type, not {dtype}")
    return name


def _require_dtype(dtype: str, owner: str, framework: Framework, device_index: int) -> None:
    if framework.name != "torch" and dtype not in np.sctypeDict:
        with suppress(ImportError):
            importlib.import_module("ml_dtypes")  # It adds bfloat16 and the 8-bit floats to NumPy.
    try:
        framework.empty((0,), held_dtype(dtype, framework), device_index)
    except (TypeError, ValueError) as error:
        remedy = "skip it with names="
        if framework.name != "torch":
            remedy = f'install ml_dtypes, give framework="torch", or {remedy}'
        raise TypeError(
            f"{owner!r} needs the dtype {dtype}, which {framework.name} lacks; {remedy}"
        ) from error


def _require_dtypes(tensors: Mapping[str, Stored], framework: Framework, device_index: int) -> None:
    for dtype, name in {stored.dtype: name for name, stored in tensors.items()}.items():
        _require_dtype(dtype, name, framework, device_index)


def _needs_numpy(stored: Stored) -> bool:
    return stored.is_byte_swapped or stored.is_in_fortran_order


def _load_new(
    tensors: Mapping[str, Stored],
    framework: Framework,
    device_index: int,
    floats: str | None,
    progress: Progress,
) -> dict[str, Array]:
    _require_dtypes(tensors, framework, device_index)
    if floats:
        _require_dtype(floats, "dtype=", framework, device_index)
    dtypes = {
        dtype: held_dtype(floats if floats and _is_float(dtype) else dtype, framework)
        for dtype in {stored.dtype for stored in tensors.values()}
    }
    loaded, fills = {}, []
    for name, stored in tensors.items():
        dtype = dtypes[stored.dtype]
        # JAX's arrays cannot be filled block by block, so NumPy converts for it.
        if framework.name == "jax" and (dtype != stored.dtype or _needs_numpy(stored)):
            array = read_to_numpy(stored, progress)
            array = array.astype(dtype) if _is_float(dtype) else array
            loaded[name] = to_device(array, framework="jax", device=name_of(device_index))
        else:
            loaded[name] = framework.empty(stored.shape, dtype, device_index)
            fills.append(Fill(name, stored, loaded[name]))
    _fill(fills, framework, device_index, progress, are_new=True)
    return loaded


def _fill(
    fills: list[Fill], framework: Framework, device_index: int, progress: Progress, *, are_new: bool
) -> None:
    plain = [each for each in fills if not _needs_numpy(each.stored)]
    Filler(framework, device_index, progress).fill(plain, are_new=are_new)
    for _, stored, target in fills:
        if _needs_numpy(stored):
            to_device(read_to_numpy(stored, progress), target)


def _load_into(fills: list[Fill], progress: Progress) -> None:
    places: defaultdict[tuple[Framework, int], list[Fill]] = defaultdict(list)
    for each in fills:
        framework = framework_of(each.target)
        places[framework, framework.device_index(each.target)].append(each)
    for (framework, device_index), group in places.items():
        _require_dtypes({name: stored for name, stored, _ in group}, framework, device_index)
    for each in fills:
        framework_of(each.target).begin_writing(each.target)
    for (framework, device_index), group in places.items():
        _fill(group, framework, device_index, progress, are_new=False)


def _progress_over(tensors: Iterable[Stored], report: Report) -> Progress:
    total = sum(stored.nbytes for stored in tensors)
    if total == 0:
        report(0, 0)
    return Progress(report, total)


@freeing_on_failure
def _load(
    checkpoint: Checkpoint,
    place: tuple[Framework, int],
    names: Names,
    slices: Any,
    floats: str | None,
    report: Report,
) -> Any:
    tensors = _selected(checkpoint.tensors, _predicate(names, checkpoint.tensors), slices)
    loaded = _load_new(tensors, *place, floats, _progress_over(tensors.values(), report))
    checkpoint.require_unchanged()
    return next(iter(loaded.values())) if checkpoint.is_one_array else loaded


@freeing_on_failure
def _update(
    checkpoint: Checkpoint, into: Any, names: Names, slices: Any, strict: bool, report: Report
) -> IncompatibleKeys:
    is_one_target = checkpoint.is_one_array and not isinstance(into, Mapping)
    targets = dict.fromkeys(checkpoint.tensors, into) if is_one_target else targets_of(into)
    is_wanted = _predicate(names, [*checkpoint.tensors, *targets])
    tensors = _selected(checkpoint.tensors, is_wanted, slices)
    fills, keys = match(tensors, targets, is_wanted, strict)
    _load_into(fills, _progress_over((each.stored for each in fills), report))
    checkpoint.require_unchanged()
    return keys


def load(
    path: str | os.PathLike[str],
    device: Any = None,
    *,
    framework: str | None = None,
    names: Iterable[str] | Callable[[str], object] | None = None,
    slices: Any = None,
    dtype: Any = None,
    into: Any = None,
    strict: bool = True,
    progress: bool | Callable[[int, int], object] = False,
) -> Any:
    """Loads a checkpoint to a device, and returns a dict of arrays that each own their memory.

    It blocks until all data has arrived. For a .npy file it returns the one array.

      - `path` is a .safetensors file, an index of shards, a folder that has either, or a .npy file.
      - `device` is "cuda", "cuda:N", "cpu" or a `torch.device`. The default is the framework's
        current GPU if it has one, and else the CPU.
      - `framework` is the kind of array to create: "torch", "cupy", "jax" or "numpy". The default
        is whichever of CuPy and PyTorch is imported, or else NumPy.
      - `names` lists the tensors to load, or is a function that says whether to load a name.
      - `slices` selects a part of each tensor, and only that part is transferred. It is an index
        such as `numpy.s_[:, 0:512]`, a dict of indices by name, or a function of a name and a shape
        that returns an index. None stands for the whole tensor.
      - `dtype` converts the floating-point tensors to this floating-point type.
      - `into` is a PyTorch module or a dict of arrays, or one array for a .npy file. Those arrays
        are filled, and decide the framework, the device and the dtype. The call then returns
        `missing_keys` and `unexpected_keys`, as `load_state_dict` does.
      - `strict` makes missing and unexpected names raise `RuntimeError`. A tensor is not missing if
        one that is tied to it is loaded.
      - `progress` is True for a bar on standard error, or a function that gets the number of bytes
        done and their total.

    A damaged or unsupported file raises `ValueError`, and a missing one `FileNotFoundError`, before
    anything is allocated or written. A file that fails or changes during the load raises `OSError`,
    and `into` is then partly written.
    """
    if into is not None and not (device is None and framework is None and dtype is None):
        raise TypeError("into decides the device, the framework and the dtype; give none of them")
    floats = None if dtype is None else _float_dtype(dtype)
    with ExitStack() as stack:
        checkpoint = Checkpoint(path, stack)
        if checkpoint.is_one_array and names is not None:
            raise TypeError("a .npy file has one array, so there is no names=")
        report = stack.enter_context(reporter(progress))
        if into is not None:
            return _update(checkpoint, into, names, slices, strict, report)
        chosen = framework_for(framework, NUMPY, device)
        place = chosen, device_for(chosen, device).device_index
        return _load(checkpoint, place, names, slices, floats, report)
