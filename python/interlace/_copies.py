"""Copies between NumPy's memory and a GPU's, at the speed of the bus."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from . import _native
from ._devices import CPU, Device, name_of, open_device
from ._dtypes import can_store
from ._frameworks import NUMPY, Array, Framework, choose, framework_of, require_kept, type_name
from ._results import can_fill, check_out, deliver


def device_for(framework: Framework, name: str) -> Device:
    """A device that the framework has arrays on."""
    if not isinstance(name, str):
        raise TypeError(f"device must be a name such as 'cuda:0' or 'host', not {name!r}")
    if name == "cpu":
        name = "host"
    elif name in ("auto", "cuda"):
        current = framework.current_gpu()
        name = name_of(current) if name == "auto" or current != CPU else name
    device = open_device(name)
    if not (framework.works_on_cpu if device.place == CPU else framework.current_gpu() != CPU):
        raise ValueError(
            f"{framework.name} has no arrays on {device.name}; choose another device, or another "
            "kind of array with framework="
        )
    return device


def _copy(source: Array, origin: Framework, out: Array, target: Framework, place: int) -> Array:
    origin_place = origin.place(source)
    if origin.needs_gradient(source):
        raise RuntimeError("the tensor requires a gradient, which a copy would lose; detach() it")
    dtype = origin.dtype_of(source)
    if dtype.startswith(("object", "void", "str", "bytes", "datetime", "timedelta")):
        raise TypeError(f"the array has dtype {source.dtype}; only numbers and bool are copied")
    if out is not None:
        check_out(out, source.shape, target, place)
        if not can_store(source.dtype, out.dtype):
            raise TypeError(f"the array has dtype {dtype}, which out's {out.dtype} cannot hold")
    exported = origin.export(origin.packed(source))
    is_direct = can_fill(out, dtype, target, apart_from=exported, packed=True)
    result = out if is_direct else target.empty(source.shape, dtype, place)
    # NumPy has no place and no stream, and is one of the two.
    device = open_device(name_of(max(place, origin_place)))
    stream = origin.stream(origin_place) or target.stream(place)
    _native.copy(device.handle, stream, target.export(result), exported)
    return deliver(result, out, target)


def to_device(
    array: Any, out: Array = None, *, framework: str | None = None, device: str = "cuda"
) -> Array:
    """Copies a NumPy array to a new array of `framework` on `device`, or else to `out`.

    The default framework is whichever of CuPy and PyTorch is imported. Returns when it has arrived.
    """
    source = NUMPY.adopt(array)
    if out is not None:
        target = framework_of(out)
        return _copy(source, NUMPY, out, target, target.place(out))
    target = choose(framework)
    place = device_for(target, device).place
    if (dtype := target.parse_dtype(source.dtype)) != source.dtype.name:
        require_kept(source, dtype, "the array", target, may_round=True)
        source = source.astype(dtype)
    return _copy(source, NUMPY, None, target, place)


def to_host(array: Array, out: NDArray[Any] | None = None) -> NDArray[Any]:
    """Copies an array to a new NumPy array, or to `out`, after the work on the current stream."""
    if not isinstance(out, np.ndarray | None):
        raise TypeError(f"out must be a NumPy array, not {type_name(out)}")
    origin = framework_of(array)
    if origin.dtype_of(source := origin.adopt(array)) not in np.sctypeDict:
        raise TypeError(f"NumPy has no dtype {origin.dtype_of(source)}; convert the array first")
    result: NDArray[Any] = _copy(source, origin, out, NUMPY, CPU)
    return result
