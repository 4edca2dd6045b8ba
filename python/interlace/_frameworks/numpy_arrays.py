"""NumPy, and whatever it can convert."""

import sys
from typing import Any

import numpy as np
from numpy.typing import NDArray

from .._devices import CPU
from .base import Array, Framework, type_name


def as_ndarray(given: Any) -> NDArray[Any]:
    """Without a copy, if it has a buffer or DLPack."""
    if type(given) is np.ndarray:
        return given
    if isinstance(given, getattr(sys.modules.get("numpy.ma"), "MaskedArray", ())):
        raise TypeError("a masked array would lose its mask; pass array.filled(value)")
    if hasattr(given, "__dlpack__") and not hasattr(given, "__array__"):
        return np.from_dlpack(given)
    return np.asarray(given)


class NumPy(Framework):
    name = "numpy"
    module = np

    def place(self, array: Array) -> int:
        return CPU

    def empty(self, shape: tuple[int, ...], dtype: str, place: int) -> Array:
        return np.empty(shape, dtype)

    def empty_like(self, array: Array, dtype: str, place: int) -> Array:
        """In the array's own order, as NumPy's results are."""
        return np.empty_like(array, dtype)

    def from_numpy(self, array: NDArray[Any], place: int) -> Array:
        return array

    def export(self, array: Array) -> object:
        return array

    def packed(self, array: Array) -> Array:
        return np.asarray(array, order="C")

    def adopt(self, array: Any) -> Array:
        array = as_ndarray(array)
        if array.dtype.isnative and array.flags.aligned:
            return array
        return array.astype(array.dtype.newbyteorder("="))

    def begin_writing(self, out: Array) -> None:
        if not isinstance(out, np.ndarray):
            raise TypeError(f"out must be an array, not {type_name(out)}")
        if not as_ndarray(out).flags.writeable:
            raise ValueError("out is read-only")

    def can_export(self, out: Array) -> bool:
        return bool(out.dtype.isnative)


FRAMEWORK = NumPy()
