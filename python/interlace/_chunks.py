"""Calling a pipeline's function on one chunk, and checking what it returns."""

import inspect
import math
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from ._copies import to_host
from ._devices import Device
from ._dtypes import can_store
from ._frameworks import NUMPY, Array, Framework, Window, framework_of, type_name

if TYPE_CHECKING:
    from ._native import OnChunk

Arrays: TypeAlias = Sequence[NDArray[Any]]


def item_bytes(array: NDArray[Any]) -> int:
    return math.prod(array.shape[1:]) * array.itemsize


def _out_parameter(function: Callable[..., Any]) -> inspect.Parameter | None:
    try:
        return inspect.signature(function).parameters.get("out")
    except (TypeError, ValueError):  # some built-in functions have no signature
        return None


class Worker:
    def __init__(
        self, function: Callable[..., Any], framework: Framework, device: Device, inputs: Arrays
    ) -> None:
        self._function = function
        self._framework = framework
        self._device = device
        self._inputs = inputs
        self.calls = 0

    def _call(self, chunks: list[Array], **keywords: Any) -> Any:
        self.calls += 1
        try:
            return self._function(*chunks, **keywords)
        except self._framework.memory_error as error:
            error.add_note(
                f"The pipeline's chunk had {len(chunks[0])} items. For smaller ones, give "
                "working_bytes_per_item or max_chunk_items."
            )
            raise

    def _fetch(self, result: Array) -> NDArray[Any]:
        if self._framework is NUMPY:
            return np.array(result)
        if (dtype := self._framework.dtype_of(result)) not in np.sctypeDict:
            raise TypeError(f"fn returned {dtype}, which NumPy lacks; convert it, or give outputs")
        return to_host(result)

    def _results(self, returned: Any, items: int) -> list[Array]:
        if returned is None:
            return []
        results = list(returned) if isinstance(returned, tuple | list) else [returned]
        for result in results:
            if not hasattr(result, "shape"):
                raise TypeError(
                    f"fn returned {type_name(result)}, and not arrays or a tuple of them"
                )
            if framework_of(result) is not self._framework:
                raise TypeError(
                    f"fn returned {type_name(result)}, and not an array of "
                    f"{self._framework.name}; framework= chooses the kind of the chunks"
                )
            if tuple(result.shape[:1]) != (items,):
                raise ValueError(f"fn returned shape {tuple(result.shape)} for {items} items")
        # The other frameworks store from whatever kinds they have, or raise.
        return list(map(NUMPY.adopt, results)) if self._framework is NUMPY else results

    def first_results(self, items: int) -> tuple[list[NDArray[Any]], bool]:
        """Of the first items, outside the pipeline. Also tells if fn returned a sequence."""
        if (out := _out_parameter(self._function)) and out.default is out.empty:
            raise TypeError("fn has a parameter `out`, so the pipeline needs outputs")
        framework, place = self._framework, self._device.place
        with framework.on_lane(place, None):
            chunks = [framework.from_numpy(array[:items].copy(), place) for array in self._inputs]
            returned = self._call(chunks)
            results = list(map(self._fetch, self._results(returned, len(chunks[0]))))
        if not results:
            raise TypeError("fn returned no array; if it has no results, pass outputs=()")
        return results, isinstance(returned, tuple | list)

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
            if not can_store(result.dtype, target.dtype):
                raise TypeError(f"fn returned {result.dtype} for an output of {target.dtype}")
            framework.assign(target, result)

    def _fill(self, sources: list[Array], targets: list[Array], as_sequence: bool) -> None:
        footprints = list(map(self._framework.footprint, targets))
        items = len(targets[0])
        returned = self._call(sources, out=tuple(targets) if as_sequence else targets[0])
        if footprints != list(map(self._framework.footprint, targets)):
            raise ValueError("fn changed the layout or memory of out, and must only fill it")
        if returned is None:
            return
        results = self._results(returned, items)
        pairs = enumerate(zip(results, targets, strict=False))
        unstored = [index for index, (result, target) in pairs if result is not target]
        for index in unstored[1:]:  # it may lie in an output that is stored before it
            results[index] = self._framework.copy(results[index])
        self._store(results, targets)

    def on_chunk(self, outputs: Arrays, may_fill: bool, as_sequence: bool) -> "OnChunk":
        framework, place = self._framework, self._device.place
        arrays = [*self._inputs, *outputs]
        sizes = [item_bytes(array) for array in arrays]
        fills = may_fill and bool(outputs) and _out_parameter(self._function) is not None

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
                    self._fill(sources, targets, as_sequence)
                elif outputs:
                    self._store(self._results(self._call(sources), items), targets)
                else:
                    self._call(sources)

        return call
