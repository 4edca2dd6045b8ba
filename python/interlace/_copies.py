"""Copies between the host's memory and a GPU's, at the full speed of PCIe."""

import math
import sys
from collections.abc import Mapping
from typing import Any

import numpy as np

from . import _native
from ._blocks import blocks
from ._casts import may_change, numpy_dtype, require_unchanged
from ._devices import CPU, Device, name_of, open_for_transfers
from ._dtypes import can_store
from ._frameworks import (
    NUMPY,
    Array,
    Framework,
    as_ndarray,
    choose,
    framework_of,
    type_name,
)
from ._many_copies import copy_nested, device_between, dtype_of_copy, is_numpys, require_copyable
from ._nested import is_module, is_nested
from ._results import can_fill, check_out, deliver, may_alias, may_share_storage
from ._transfer import in_use
from ._waits import HOW_TO_WAIT_LONGER, timeout_seconds, wait_for_stream


def _is_torch_device(value: object) -> bool:
    return isinstance(value, getattr(sys.modules.get("torch"), "device", ()))


def framework_for(name: str | None, origin: Framework, device: object) -> Framework:
    """Returns the framework of a new array. PyTorch's and CuPy's arrays stay what they are."""
    if name is None and origin.name in ("torch", "cupy"):
        return origin
    return choose("torch" if name is None and _is_torch_device(device) else name)


def device_for(framework: Framework, name: Any) -> Device:
    """Opens the named device, and raises ValueError if the framework cannot use it."""
    if name is None:
        name = "auto"
    elif _is_torch_device(name):
        name = "cpu" if name.type == "cpu" else str(name)
    if not isinstance(name, str):
        raise TypeError(f"device must be a name such as 'cuda:0' or 'host', not {name!r}")
    if name == "cpu":
        name = "host"
    elif name in ("auto", "cuda"):
        current = framework.current_gpu()
        name = name_of(current) if name == "auto" or current != CPU else name
    device = open_for_transfers(name)
    if not (
        framework.works_on_cpu if device.device_index == CPU else framework.current_gpu() != CPU
    ):
        raise ValueError(
            f"{framework.name} has no arrays on {device.name}; choose another device, or another "
            "kind of array with framework="
        )
    return device


class _Copy:
    """A copy of one array, within one framework or between NumPy and another."""

    def __init__(
        self, source: Array, origin: Framework, target: Framework, device_index: int
    ) -> None:
        self._source = source
        self._origin = origin
        self._target = target
        self._device_index = device_index
        origin_index = origin.device_index(source)
        self._device = open_for_transfers(name_of(device_between(origin_index, device_index)))
        self._stream = origin.stream(origin_index) or target.stream(device_index)

    def _copy_bytes(
        self, to: object, to_offset: int, source: object, offset: int, size: int
    ) -> None:
        wait_for_stream(self._device.device_index, self._stream)
        ends = (to, to_offset, source, offset)
        try:
            _native.copy(self._device.handle, self._stream, *ends, size, timeout_seconds())
        except TimeoutError as error:
            in_use.append(ends)
            error.add_note(HOW_TO_WAIT_LONGER)
            raise

    def _by_blocks(self, result: Array, dtype: str, *, is_packed: bool, is_direct: bool) -> None:
        """Copies in blocks, through a buffer if the source or the result needs conversion."""
        source, origin, target = self._source, self._origin, self._target
        itemsize = (result if is_direct else source).dtype.itemsize
        done = 0
        for index in blocks(tuple(source.shape), itemsize):
            shape = tuple((result if is_packed else source)[index].shape)
            size = math.prod(shape) * itemsize
            block = source
            if not is_packed:
                block = origin.packed(source[index])
                block = block if origin.dtype_of(block) == dtype else origin.convert(block, dtype)
            to = result if is_direct else target.empty(shape, dtype, self._device_index)
            to_offset, offset = done if is_direct else 0, done if is_packed else 0
            self._copy_bytes(target.export(to), to_offset, origin.export(block), offset, size)
            if not is_direct:
                target.assign(result[index], to)
            done += size

    def into(self, out: Array, dtype: str) -> Array:
        """Copies to `out`, or to a new array if it is None. The data is transferred as `dtype`."""
        source, origin, target = self._source, self._origin, self._target
        is_packed = origin.is_packed(source) and origin.dtype_of(source) == dtype
        exported = origin.export(source) if is_packed else None
        is_direct = out is None or can_fill(out, dtype, target, apart_from=exported, packed=True)
        shares = may_alias if is_packed and is_direct else may_share_storage
        if out is not None and shares(out, target, source, origin):
            return deliver(self.into(None, dtype), out, target)
        result = target.empty(source.shape, dtype, self._device_index) if out is None else out
        if is_packed and is_direct:
            self._copy_bytes(target.export(result), 0, exported, 0, source.nbytes)
        else:
            plain = as_ndarray(result) if target is NUMPY else result
            self._by_blocks(plain, dtype, is_packed=is_packed, is_direct=is_direct)
        return result


def _check(
    source: Array, origin: Framework, out: Array, target: Framework, device_index: int
) -> None:
    require_copyable(source, origin)
    dtype = origin.dtype_of(source)
    if out is None:
        return
    check_out(out, source.shape, target, device_index)
    if target.dtype_of(out) == dtype:
        return
    if not can_store(source.dtype, out.dtype):
        raise TypeError(f"the array has dtype {dtype}, which out's {out.dtype} cannot hold")
    if may_change(numpy_dtype(source, origin), wanted := numpy_dtype(out, target)):
        for index in blocks(tuple(source.shape), source.dtype.itemsize):
            require_unchanged(source[index], origin, wanted, "the array")


def _refuse_nested(array: object) -> None:
    if isinstance(array, Mapping) or is_module(array):
        raise TypeError(f"out takes one array, and not {type_name(array)}")


def _require_numpy_dtype(dtype: str) -> None:
    if dtype not in np.sctypeDict:
        raise TypeError(f"NumPy has no dtype {dtype}; convert the array first")


def _viewed_by_numpy(array: Array, origin: Framework) -> Array:
    """Lets NumPy stand between two other frameworks, so that it can convert the values."""
    require_copyable(array, origin)
    _require_numpy_dtype(origin.dtype_of(array))
    is_viewable = origin.device_index(array) == CPU and is_numpys(origin.dtype_of(array))
    return as_ndarray(array.detach()) if is_viewable else to_host(array)


def _is_one_block(array: Array, origin: Framework) -> bool:
    """Returns whether _Copy, which starts short copies sooner than a list does, can take it."""
    return is_numpys(origin.dtype_of(array)) and origin.is_packed(array)


def to_device(
    array: Any, out: Any = None, *, framework: str | None = None, device: Any = None
) -> Any:
    """Copies arrays to a device as one transfer, waits for it, and returns the device's arrays.

      - `array` is an array or a tensor of numbers or bools, in any dtype and layout, or anything
        that NumPy can convert. It may also be dicts, lists and tuples of arrays, nested to any
        depth, whose other values are returned as they are. A PyTorch module is moved in place.
      - `out` is an existing CuPy, PyTorch or NumPy array of the same shape to copy one array into.
        It decides the framework and the device, and the values are converted to its dtype. A device
        in its place stands for `device`, as in `to_device(x, "cuda:1")`.
      - `framework` is the kind of array to create without `out`: "cupy", "torch", "jax" or "numpy".
        By default a tensor gives a tensor. Other arrays give whichever of CuPy and PyTorch is
        imported, or else NumPy, and need `framework` if both are imported.
      - `device` is where to create them: a `torch.device`, "cuda:N", "cpu" or "host", "auto" for
        the framework's current GPU if there is one and else the CPU, or by default "cuda" for that
        GPU.

    Raises `TypeError` if NumPy's `same_kind` rule forbids the conversion to `out`, `ValueError` if
    the shapes differ or an integer would change, and `RuntimeError` for a tensor that requires a
    gradient, unless it is a module's.
    """
    if isinstance(out, str) or _is_torch_device(out):
        if device is not None:
            raise TypeError(f"the device is given twice, as {out!r} and as {device!r}")
        out, device = None, out
    device = "cuda" if device is None else device

    def placement(origin: Framework, dtype: str | None) -> tuple[Framework, int]:
        target = framework_for(framework, origin, device)
        return target, device_for(target, device).device_index

    if out is None and is_nested(array):
        return copy_nested(array, placement)
    _refuse_nested(array)
    origin = framework_of(array)
    if origin.name == "jax":
        origin = NUMPY
    source = as_ndarray(array) if origin is NUMPY else origin.adopt(array)
    dtype = origin.dtype_of(source)
    if out is not None:
        target = framework_of(out)
        device_index = target.device_index(out)
        if origin is not NUMPY and origin is not target:
            source, origin = _viewed_by_numpy(source, origin), NUMPY
    else:
        target, device_index = placement(origin, dtype)
        if origin is not NUMPY and not (origin is target and _is_one_block(source, origin)):
            return copy_nested(source, placement)
    _check(source, origin, out, target, device_index)
    if out is None:
        dtype = dtype_of_copy(source, origin, target)
    return _Copy(source, origin, target, device_index).into(out, dtype)


def to_host(array: Any, out: Any = None, *, framework: str | None = None) -> Any:
    """Copies arrays to host memory as one transfer, waits for it, and returns NumPy arrays.

    The copy starts after the work already queued on the framework's current stream.

      - `array` is a CuPy, PyTorch, JAX or NumPy array of numbers or bools, in any dtype and layout,
        or dicts, lists and tuples of them, as for `to_device`. A PyTorch module is moved in place.
      - `out` is an existing NumPy array of the same shape to copy one array into. The values are
        converted to its dtype. Without it, a new array is returned.
      - `framework` is the kind of array to create: "numpy", "torch" or "jax". The default is NumPy,
        except that a tensor stays a tensor if NumPy lacks its dtype. NumPy has bfloat16 and the
        8-bit floats only once `ml_dtypes` is imported.

    Raises `TypeError` if the framework lacks the array's dtype or NumPy's `same_kind` rule forbids
    the conversion to `out`, `ValueError` if the shapes differ or an integer would change, and
    `RuntimeError` for a tensor that requires a gradient, unless it is a module's.
    """
    if not isinstance(out, np.ndarray | None):
        raise TypeError(f"out must be a NumPy array, not {type_name(out)}")

    def placement(origin: Framework, dtype: str | None) -> tuple[Framework, int]:
        by_default = NUMPY if dtype in np.sctypeDict or origin.name != "torch" else origin
        target = by_default if framework is None else choose(framework)
        return target, device_for(target, "host").device_index

    if out is None and is_nested(array):
        return copy_nested(array, placement)
    _refuse_nested(array)
    origin = framework_of(array)
    source = as_ndarray(array) if origin is NUMPY else origin.adopt(array)
    require_copyable(source, origin)
    dtype = origin.dtype_of(source)
    if out is None and placement(origin, dtype)[0] is not NUMPY:
        return copy_nested(source, placement)
    _require_numpy_dtype(dtype)
    copy = _Copy(source, origin, NUMPY, CPU)
    _check(source, origin, out, NUMPY, CPU)
    return copy.into(out, dtype)
