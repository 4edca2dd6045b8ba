"""The adapter for NumPy, and for whatever NumPy can convert."""

import sys
from typing import Any

import numpy as np
from numpy.typing import NDArray

from .._devices import CPU
from .base import Array, Framework, type_name


def _refuse_gradients_in(items: list[Any] | tuple[Any, ...]) -> None:
    """NumPy would read a list's tensors as plain numbers, and drop their tangents."""
    from . import framework_of

    if set(map(type, items)) <= {bool, int, float, complex}:
        return
    for item in items:
        if isinstance(item, list | tuple):
            _refuse_gradients_in(item)
        elif framework_of(item).needs_gradient(item):
            raise TypeError(
                "tensors in a list cannot be differentiated; join them with torch.stack"
            )


def as_ndarray(given: Any) -> NDArray[Any]:
    """Converts to a plain ndarray, without a copy if the object has a buffer or DLPack."""
    if type(given) is np.ndarray:
        return given
    if isinstance(given, getattr(sys.modules.get("numpy.ma"), "MaskedArray", ())):
        raise TypeError("a masked array would lose its mask; pass array.filled(value)")
    if hasattr(given, "__dlpack__") and not hasattr(given, "__array__"):
        return np.from_dlpack(given)
    if isinstance(given, list | tuple) and "torch" in sys.modules:
        _refuse_gradients_in(given)
    return np.asarray(given)


def is_native(array: NDArray[Any]) -> bool:
    """Returns whether the elements are aligned and in the machine's byte order."""
    # NumPy lets complex numbers lie any number of parts apart.
    if array.dtype.kind == "c" and any(step % array.itemsize for step in array.strides):
        return False
    return array.dtype.isnative and array.flags.aligned


def packed_copy(array: NDArray[Any]) -> NDArray[Any]:
    """Returns a copy that is in C order, aligned, and in the machine's byte order."""
    dtype = array.dtype
    return array.astype(dtype if dtype.isnative else dtype.newbyteorder("="), order="C")


class NumPy(Framework):
    name = "numpy"
    module = np

    def device_index(self, array: Array) -> int:
        return CPU

    def empty(self, shape: tuple[int, ...], dtype: str, device_index: int) -> Array:
        return np.empty(shape, dtype)

    def empty_like(self, array: Array, dtype: str, device_index: int) -> Array:
        """The result keeps the array's memory order, as NumPy's own results do."""
        return np.empty_like(array, dtype)

    def from_numpy(self, array: NDArray[Any], device_index: int) -> Array:
        return array

    def export(self, array: Array) -> object:
        return array

    def packed(self, array: Array) -> Array:
        return np.asarray(array, order="C") if is_native(array) else packed_copy(array)

    def is_packed(self, array: Array) -> bool:
        return is_native(array) and array.flags.c_contiguous

    def may_be_mapped(self, array: Array) -> bool:
        while isinstance(array, np.ndarray):
            if array.flags.owndata:
                return False
            array = array.base
        return True

    def adopt(self, array: Any) -> Array:
        array = as_ndarray(array)
        return array if is_native(array) else array.astype(array.dtype.newbyteorder("="))

    def begin_writing(self, out: Array, role: str = "out") -> None:
        if not isinstance(out, np.ndarray):
            raise TypeError(f"{role} must be an array, not {type_name(out)}")
        if not as_ndarray(out).flags.writeable:
            raise ValueError(f"{role} is read-only")

    def can_export(self, out: Array) -> bool:
        return bool(out.dtype.isnative)


FRAMEWORK = NumPy()
