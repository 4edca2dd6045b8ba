"""Calling a pipeline's function on one chunk, and checking what it returns."""

import inspect
import math
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from ._devices import Device
from ._dtypes import can_store
from ._frameworks import NUMPY, Array, Framework, Window, framework_of

if TYPE_CHECKING:
    from ._native import OnChunk

Arrays: TypeAlias = Sequence[NDArray[Any]]

# Enough that an axis of items is not squeezed away.
_SAMPLE_ITEMS = 2


def item_bytes(array: NDArray[Any]) -> int:
    return math.prod(array.shape[1:]) * array.itemsize


def _takes_out(function: Callable[..., Any]) -> bool:
    try:
        return "out" in inspect.signature(function).parameters
    except (TypeError, ValueError):  # some built-in functions have no signature
        return False


class Worker:
    def __init__(
        self, function: Callable[..., Any], framework: Framework, device: Device, inputs: Arrays
    ) -> None:
        self._function = function
        self._framework = framework
        self._device = device
        self._inputs = inputs

    def _results(self, returned: Any, items: int) -> list[Array]:
        if returned is None:
            return []
        results = list(returned) if isinstance(returned, tuple | list) else [returned]
        for result in results:
            if framework_of(result) is not self._framework or not hasattr(result, "shape"):
                raise TypeError(
                    f"fn returned {type(result).__name__}, and not an array of "
                    f"{self._framework.name}"
                )
            if tuple(result.shape[:1]) != (items,):
                raise ValueError(f"fn returned shape {tuple(result.shape)} for {items} items")
        return results

    def make_outputs(self, halo: int) -> tuple[list[NDArray[Any]], bool]:
        """Learns their kinds from a call on the first items. Also tells if fn returned several."""
        framework, place = self._framework, self._device.place
        count = len(self._inputs[0])
        items = min(count, _SAMPLE_ITEMS + halo)
        with framework.on_lane(place, None):
            sample = [framework.from_numpy(array[:items].copy(), place) for array in self._inputs]
            returned = self._function(*sample)
        outputs = []
        for result in self._results(returned, items):
            if (dtype := framework.dtype_of(result)) not in np.sctypeDict or dtype == "object":
                raise TypeError(
                    f"fn returned {dtype}, which a NumPy output cannot hold; convert it"
                )
            outputs.append(np.empty((count, *result.shape[1:]), dtype))
        if not outputs:
            raise TypeError("fn returned no array; if it has no results, pass outputs=()")
        return outputs, isinstance(returned, tuple | list)

    def _store(self, results: list[Array], targets: list[Array]) -> None:
        framework = self._framework
        if len(results) != len(targets):
            raise ValueError(f"fn returned {len(results)} arrays for {len(targets)} outputs")
        for result, target in zip(results, targets, strict=True):
            if result is target:
                continue
            if result.shape != target.shape:
                raise ValueError(
                    f"fn returned items of shape {tuple(result.shape[1:])} for an output whose "
                    f"items have {tuple(target.shape[1:])}"
                )
            if not can_store(framework.dtype_of(result), framework.dtype_of(target)):
                raise TypeError(f"fn returned {result.dtype} for an output of {target.dtype}")
            framework.assign(target, result)

    def on_chunk(self, outputs: Arrays, may_fill: bool, as_sequence: bool) -> "OnChunk":
        framework, place = self._framework, self._device.place
        arrays = [*self._inputs, *outputs]
        sizes = [item_bytes(array) for array in arrays]
        fills = may_fill and bool(outputs) and _takes_out(self._function)

        def call(
            owner: object, stream: int, addresses: Sequence[int], before: int, own: int, after: int
        ) -> None:
            items = before + own + after
            with framework.on_lane(place, stream):
                views = []
                for index, (array, size) in enumerate(zip(arrays, sizes, strict=True)):
                    window = Window(addresses[index] - before * size, items * size, (owner, array))
                    if self._device.name == "host" and index < len(self._inputs):
                        # There the window is the caller's own memory, which fn must not change.
                        copy = NUMPY.wrap(window, array.dtype, place).copy()
                        window = Window(copy.ctypes.data, copy.nbytes, copy)
                    flat = framework.wrap(window, array.dtype, place)
                    views.append(flat.reshape(items, *array.shape[1:]))
                sources, targets = views[: len(self._inputs)], views[len(self._inputs) :]
                if fills:
                    out = tuple(targets) if as_sequence else targets[0]
                    returned = self._function(*sources, out=out)
                else:
                    returned = self._function(*sources)
                if outputs and not (fills and returned is None):
                    self._store(self._results(returned, items), targets)

        return call
