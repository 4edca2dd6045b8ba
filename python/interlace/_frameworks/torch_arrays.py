"""The adapter for PyTorch."""

import functools
import importlib
import operator
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch.autograd import forward_ad
from torch.utils.dlpack import to_dlpack

from .. import _native
from .._devices import CPU
from .._dtypes import CODES, FLOATS, SUM_DTYPES
from .._overlap import Region
from .._scanners import idle_scanners, with_scanner
from .base import Array, Framework, GpuBuffer, HostBuffer, RawBuffer


def _public_stream(device_index: int) -> int:
    return int(torch.cuda.current_stream(device_index).cuda_stream)


# The private call saves making a Stream object for every scan.
_current_stream: Callable[[int], int] = getattr(
    torch._C, "_cuda_getCurrentRawStream", _public_stream
)


# Recent versions have no torch.jit.trace.
_is_jit_tracing: Callable[[], bool] = getattr(torch._C, "_is_tracing", lambda: False)
_has_transforms: Callable[[], bool] = torch._C._are_functorch_transforms_active
_dispatch_modes: Callable[[], int] = torch._C._len_torch_dispatch_stack
_has_function_modes: Callable[[], bool] = torch._C._is_torch_function_mode_enabled


# Scans keep these dtypes, even under autocast.
_SIMPLE_CODES = {getattr(torch, name): CODES[name] for name in ("float32", "float64", "int64")}
# A larger tensor would not gain from the shortcut, and on the CPU is scanned in pieces for Ctrl-C.
_MOST_SIMPLE_BYTES = 64 << 20
_FLOAT_CODES = {getattr(torch, name): CODES[name] for name in FLOATS}


def _is_cpu_autocast_enabled() -> bool:
    try:
        return bool(torch.is_autocast_enabled("cpu"))
    except TypeError:  # before PyTorch 2.4 it takes no device type
        return bool(torch.is_autocast_cpu_enabled())


def _makes_fx_graph() -> bool:
    return torch._C._get_dispatch_mode(torch._C._TorchDispatchModeKey.PROXY) is not None


def _traces_before_dispatch() -> bool:
    """The modes of such a tracer are not on the stack that `_dispatch_modes` counts."""
    return bool(torch._C._dispatch_tls_is_dispatch_key_included(torch._C.DispatchKey.PreDispatch))


def _device(device_index: int) -> object:
    return "cpu" if device_index == CPU else torch.device("cuda", device_index)


@functools.cache
def _dtype(name: str) -> Any:
    dtype = getattr(torch, name, None)
    if not isinstance(dtype, torch.dtype):
        raise TypeError(f"PyTorch has no dtype {name}")
    return dtype


def _needed_bytes(tensor: Array) -> int:
    """Returns the bytes of storage that the tensor needs, up to the end of its last element."""
    if (span := tensor.numel()) == 0:
        return 0
    if not tensor.is_contiguous():
        strides = tensor.stride()
        span = 1 + sum(map(operator.mul, tensor.shape, strides)) - sum(strides)
    needed: int = (tensor.storage_offset() + span) * tensor.itemsize
    return needed


def _held_bytes(tensor: Array) -> int:
    """Returns the storage's size. DLPack gives none, and exports even a tensor without memory."""
    storage = tensor.untyped_storage()
    held: int = storage.nbytes() if storage.data_ptr() else 0
    return held


def _is_plain(tensor: Array) -> bool:
    """Returns whether the tensor's memory holds its values, with no lazy operation pending."""
    if tensor.is_neg() or tensor.is_conj() or tensor.is_nested:
        return False
    try:
        return _held_bytes(tensor) >= _needed_bytes(tensor)
    except RuntimeError:  # it has no storage
        return False


def _is_eager() -> bool:
    """Returns whether no tracer, transform or forward mode needs to see the calls."""
    return not (
        getattr(forward_ad, "_current_level", 0) >= 0
        or _has_transforms()
        or _dispatch_modes()
        or _is_jit_tracing()
        or (_has_function_modes() and _traces_before_dispatch())
    )


# The order is that of torch_item in native/packed.c.
_FOR_SIMPLE_SCANS = (
    torch.Tensor,
    _SIMPLE_CODES,
    _MOST_SIMPLE_BYTES,
    idle_scanners,
    _is_eager,
    torch.is_grad_enabled,
    torch.empty_like,
    _current_stream,
    torch.Tensor.is_neg,
    torch.Tensor.is_contiguous,
    torch.Tensor.get_device,
    torch.Tensor.data_ptr,
    torch.Tensor.storage_offset,
    torch.Tensor.untyped_storage,
    torch.UntypedStorage.data_ptr,
    torch.UntypedStorage.nbytes,
)


def _simple_addresses(first: Array, *others: Array) -> list[int] | None:
    """Returns where plain, contiguous tensors of one shape, float dtype and device begin."""
    addresses = []
    try:
        shape, dtype, device, size = first.shape, first.dtype, first.device, first.nbytes
        if not (
            dtype in _FLOAT_CODES
            and size
            and (first.is_cuda or (first.is_cpu and size <= _MOST_SIMPLE_BYTES))
        ):
            return None
        for tensor in first, *others:
            if type(tensor) is not torch.Tensor or tensor.is_neg() or not tensor.is_contiguous():
                return None
            if tensor is not first and (
                tensor.dtype is not dtype or tensor.shape != shape or tensor.device != device
            ):
                return None
            storage, offset = tensor.untyped_storage(), tensor.storage_offset() * dtype.itemsize
            if not (start := storage.data_ptr()) or offset + size > storage.nbytes():
                return None
            addresses.append(start + offset)
    except RuntimeError:  # it is nested, or has no storage
        return None
    return addresses


def _solve_packed(
    like: Array, source: int, factors: int, order: tuple[int, bool, bool], *backward: int
) -> Array:
    """Runs either pass of a recurrence into a new tensor. `order` is (axis, reverse, exclusive)."""
    result, device_index = torch.empty_like(like), like.get_device()
    is_cuda, (axis, reverse, exclusive) = device_index != CPU, order
    with_scanner(
        _native.solve_packed,
        device_index,
        _current_stream(device_index) if is_cuda else 0,
        False,
        result.data_ptr(),
        source,
        factors,
        like.shape,
        axis,
        _FLOAT_CODES[like.dtype],
        reverse,
        exclusive,
        is_cuda,
        *backward,
    )
    return result


@functools.cache
def _recurrence_node() -> Any:
    return importlib.import_module("..torch_ops", __package__).SimpleRecurrence


def _require_lazy(tensor: Array, role: str) -> None:
    """Raises unless a tensor that is not plain is lazily negated, conjugated or zero."""
    if tensor.layout is not torch.strided or tensor.is_nested:
        raise TypeError(f"{role} is sparse or nested; make it dense first")
    if tensor._is_zerotensor():
        return
    with suppress(RuntimeError):  # it has no storage
        if (held := _held_bytes(tensor)) >= (needed := _needed_bytes(tensor)):
            return
        if held:
            raise ValueError(f"{role} needs {needed} bytes but its storage was resized to {held}")
    raise TypeError(
        f"{role} has no memory of its own: it is distributed, masked, fake, freed or under "
        "torch.func; give a plain tensor"
    )


@functools.cache
def _autocast_dtype(op: str, dtype: Any, device: Any) -> Any:
    """Asks PyTorch, whose rule depends on the device and the version. Call it under autocast."""
    scan = torch.cumsum if op == "sum" else torch.cumprod
    return scan(torch.empty(0, dtype=dtype, device=device), 0).dtype


class Torch(Framework):
    name = "torch"
    module = torch
    memory_error = torch.cuda.OutOfMemoryError

    def device_index(self, array: Array) -> int:
        if _is_jit_tracing() or (_dispatch_modes() and _makes_fx_graph()):
            raise TypeError("this call cannot run under torch.jit.trace, make_fx or torch.export")
        if not (array.is_cuda or array.is_cpu):
            raise ValueError(f"the tensor is on {array.device}, and not on the CPU or a CUDA GPU")
        index: int = array.get_device()
        return index

    def empty(self, shape: tuple[int, ...], dtype: str, device_index: int) -> Array:
        return torch.empty(shape, dtype=_dtype(dtype), device=_device(device_index))

    def empty_like(self, array: Array, dtype: str, device_index: int) -> Array:
        """torch.empty_like takes half the time of torch.empty, and less without keywords."""
        if array.dtype is _dtype(dtype) and array.is_contiguous():
            return torch.empty_like(array)
        return torch.empty_like(array, dtype=_dtype(dtype), memory_format=torch.contiguous_format)

    def from_numpy(self, array: NDArray[Any], device_index: int) -> Array:
        return torch.from_numpy(array.copy()).to(_device(device_index))

    export = staticmethod(to_dlpack)  # A method around it would slow every scan.

    def packed(self, array: Array) -> Array:
        return array.contiguous()

    def is_packed(self, array: Array) -> bool:
        return bool(array.is_contiguous())

    def may_be_mapped(self, array: Array) -> bool:
        if not array.is_cpu:
            return False
        storage = array.untyped_storage()
        return bool(storage.is_shared() or not storage.resizable())

    def region(self, array: Array) -> Region:
        size = array.element_size()
        strides = tuple(step * size for step in array.stride())
        return Region(array.data_ptr(), tuple(array.shape), strides, size)

    def adopt(self, array: Any) -> Array:
        if _is_plain(array):
            return array
        _require_lazy(array, "the tensor")
        return self.adopt(array.clone())  # The clone of a lazy tensor may have no memory either.

    def parse_dtype(self, dtype: Any) -> str:
        if isinstance(dtype, torch.dtype):
            return str(dtype).removeprefix("torch.")
        return super().parse_dtype(dtype)

    def dtype_under_autocast(self, array: Array, op: str) -> str | None:
        if op not in ("sum", "prod") or not (
            torch.is_autocast_enabled() if array.is_cuda else _is_cpu_autocast_enabled()
        ):
            return None
        dtype = _autocast_dtype(op, array.dtype, array.device)
        return None if dtype is array.dtype else self.parse_dtype(dtype)

    def dtype_of_sums(self, dtype: str) -> str:
        """Follows torch.cumsum, since few of PyTorch's functions take uint64."""
        return "int64" if dtype in SUM_DTYPES and dtype != "uint64" else dtype

    def is_number(self, value: object) -> bool:
        return super().is_number(value) or isinstance(value, np.bool_ | np.integer | np.inexact)

    def scalar(self, value: complex, dtype: str, device_index: int) -> Array:
        return torch.full((), value, dtype=_dtype(dtype), device=_device(device_index))

    def convert(self, array: Array, dtype: str) -> Array:
        return array.to(_dtype(dtype))

    def stream(self, device_index: int) -> int:
        return 0 if device_index == CPU else _current_stream(device_index)

    def needs_gradient(self, array: Array) -> bool:
        if array.requires_grad and torch.is_grad_enabled():
            return True
        # Reading the private level is the fastest way to see that forward mode is off.
        may_be_dual = getattr(forward_ad, "_current_level", 0) >= 0
        return may_be_dual and forward_ad.unpack_dual(array).tangent is not None

    def needs_operator(self, array: Array) -> bool:
        if (
            _has_transforms()
            or _dispatch_modes()
            or array.is_meta
            or self.needs_gradient(array)
            or (_has_function_modes() and _traces_before_dispatch())
        ):
            # torch.jit.trace would keep the shapes that it sees, so device_index refuses it.
            return not _is_jit_tracing()
        return False

    def can_bypass_dispatcher(self, *arrays: Array) -> bool:
        """Returns whether only plain reverse mode could act on these tensors. Some may be None."""
        return _is_eager() and all(
            type(array) in (torch.Tensor, torch.nn.Parameter)
            and (array.is_cuda or array.is_cpu)
            and _is_plain(array)
            for array in arrays
            if array is not None
        )

    # Asking the other methods would make the scan of a small tensor twice as slow.
    scan_if_simple = staticmethod(functools.partial(_native.scan_tensor, _FOR_SIMPLE_SCANS))

    def solve_if_simple(
        self, factors: Any, addends: Any, axis: object, reverse: bool, exclusive: bool
    ) -> Array:
        """Queues the kernel first, so that the GPU works while autograd records the call."""
        if type(addends) is not torch.Tensor or type(axis) is not int or not _is_eager():
            return None
        addresses, axes = _simple_addresses(addends, factors), addends.ndim
        if addresses is None or not -axes <= axis < axes:
            return None
        order = axis % axes, reverse, exclusive
        result = _solve_packed(addends, addresses[0], addresses[1], order)
        if (addends.requires_grad or factors.requires_grad) and torch.is_grad_enabled():
            return _recurrence_node().apply(addends, factors, (result, order))
        return result

    def gradients_if_simple(
        self, gradient: Array, factors: Array, result: Array, order: tuple[int, bool, bool]
    ) -> tuple[Array, Array] | None:
        """Returns the gradients of the addends and, given `result`, of the factors, or else None.

        It serves the calls of `solve_if_simple`. The gradients cannot be differentiated again.
        """
        saved = (factors,) if result is None else (factors, result)
        if type(gradient) is not torch.Tensor or torch.is_grad_enabled() or not _is_eager():
            return None
        if (addresses := _simple_addresses(gradient, *saved)) is None:
            return None
        of_factors = None if result is None else torch.empty_like(gradient)
        backward = (0, 0) if of_factors is None else (addresses[2], of_factors.data_ptr())
        return _solve_packed(gradient, addresses[0], addresses[1], order, *backward), of_factors

    def begin_writing(self, out: Array, role: str = "out") -> None:
        if not _is_plain(out):
            _require_lazy(out, role)
        if self.needs_gradient(out):
            raise RuntimeError(f"{role} requires a gradient, so it cannot be written")
        if not out.is_inference():
            # Autograd then notices if it has saved the old contents.
            torch.autograd.graph.increment_version(out)

    def can_export(self, out: Array) -> bool:
        return _is_plain(out)

    def assign(self, out: Array, values: Array) -> None:
        out.copy_(values)

    def address(self, array: Array) -> int:
        return int(array.data_ptr())

    def current_gpu(self) -> int:
        return int(torch.cuda.current_device()) if torch.cuda.is_available() else CPU

    @contextmanager
    def use_stream(self, device_index: int, stream: int | None) -> Iterator[None]:
        with torch.no_grad(), ExitStack() as stack:
            if device_index != CPU:
                stack.enter_context(torch.cuda.device(device_index))
                if stream is not None:
                    stack.enter_context(
                        torch.cuda.stream(torch.cuda.ExternalStream(stream, device_index))
                    )
            yield

    def wrap(self, buffer: RawBuffer, dtype: np.dtype[Any], device_index: int) -> Array:
        if device_index == CPU:
            raw = torch.from_numpy(np.asarray(HostBuffer(buffer)))
        else:
            raw = torch.as_tensor(GpuBuffer(buffer), device=_device(device_index))
        return raw.view(_dtype(dtype.name))

    def empty_chunk(self, like: Array, items: int) -> Array:
        return like.new_empty((items, *like.shape[1:]))

    def layout_key(self, array: Array) -> object:
        """PyTorch's out= may resize a tensor or change its strides, with at most a warning."""
        return array.shape, array.is_contiguous(), array.data_ptr()

    def release_cache(self, device_index: int) -> None:
        torch.cuda.empty_cache()

    def free_bytes(self, device_index: int) -> int:
        if device_index == CPU:
            return super().free_bytes(device_index)
        cached = torch.cuda.memory_reserved(device_index) - torch.cuda.memory_allocated(
            device_index
        )
        return int(torch.cuda.mem_get_info(device_index)[0] + cached)


FRAMEWORK = Torch()
