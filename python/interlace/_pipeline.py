"""Runs a function over host arrays in chunks, so that uploads, work and downloads overlap."""

import operator
import sys
from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from . import _native
from ._chunks import Arrays, Worker, item_bytes
from ._copies import device_for
from ._frameworks import NUMPY, Framework, choose
from ._progress import Bar

# Chunks that the budget must have room for: one in each of upload, work and download, and a spare.
_CHUNKS_IN_FLIGHT = 4


def _amount(value: int | None, name: str, least: int) -> int:
    """0 stands for None."""
    if value is not None and operator.index(value) < least:
        raise ValueError(f"{name} must be at least {least}, not {value}")
    return min(int(value or 0), sys.maxsize)


def _listed(arrays: Any) -> list[Any]:
    return list(arrays) if isinstance(arrays, tuple | list) else [arrays]


def _check_arrays(arrays: list[Any], role: str, count: int | None) -> None:
    for index, array in enumerate(arrays):
        name = f"{role}[{index}]" if len(arrays) > 1 else role
        if not isinstance(array, np.ndarray):
            raise TypeError(
                f"{name} must be a NumPy array or memory map, not {type(array).__name__}"
            )
        if array.dtype.hasobject:
            raise TypeError(f"{name} holds Python objects, which cannot go to a device")
        if array.ndim == 0 or item_bytes(array) == 0:
            raise ValueError(f"{name} has shape {array.shape}, and so no items with elements")
        count = len(array) if count is None else count
        if len(array) != count:
            raise ValueError(f"{name} has {len(array)} items but the first input has {count}")


def _has_whole_items(array: NDArray[Any]) -> bool:
    """Whether the library can take it as it lies: items without gaps, at a rising pitch."""
    return (
        array.dtype.isnative
        and array.flags.aligned
        and array[:1].flags.c_contiguous
        and (len(array) <= 1 or array.strides[0] >= item_bytes(array))
    )


def _describe(array: NDArray[Any], written: bool, halo: list[int]) -> "_native.PipelineArray":
    address, size = array.ctypes.data, item_bytes(array)
    pitch = array.strides[0] if len(array) > 1 else size
    return (0 if written else address, address if written else 0, size, pitch, halo[0], halo[1])


def _share_budget(budget: int, working: int, arrays: Arrays, halo: int) -> tuple[int, int]:
    """The most items in a chunk, and what that leaves of the budget for the buffers."""
    each = working + _CHUNKS_IN_FLIGHT * sum(map(item_bytes, arrays))
    items = max(budget // each - halo, 1)
    left = budget - (items + halo) * working
    if left <= 0:
        raise MemoryError(
            f"one item with its halo needs {(1 + halo) * working} bytes of working memory but the "
            f"budget is {budget}; raise device_budget"
        )
    return items, left


def _framework_for(fn: Callable[..., Any], name: str | None) -> Framework:
    torch = sys.modules.get("torch")
    framework = choose(name or ("torch" if torch and isinstance(fn, torch.nn.Module) else None))
    if not framework.has_streams:
        raise ValueError(f"{framework.name} cannot work on a pipeline's stream; use cupy or torch")
    return framework


def pipeline(
    fn: Callable[..., Any],
    inputs: Any,
    outputs: Any = None,
    *,
    framework: str | None = None,
    device: str = "auto",
    halo: int | tuple[int, int] = 0,
    max_chunk_items: int | None = None,
    device_budget: int | None = None,
    pinned_budget: int | None = None,
    working_bytes_per_item: int = 0,
    progress: bool | Callable[[int, int], object] = False,
) -> Any:
    """Calls `fn` on device chunks of `inputs`, and returns `outputs` once they are filled.

    `inputs` and `outputs` are each a NumPy array or a sequence of them, cut along axis 0. `fn` gets
    a chunk of each input, with `halo` more items on each side where there are any. It returns an
    array of that length for each output, or fills those of its parameter `out`. Without `outputs`,
    they are made after one more call of `fn`, on the first items.

    `fn` runs on this thread, with the pipeline's stream current. Its arguments expire when it
    returns. They are of `framework`: by default, whichever of CuPy and PyTorch is imported.
    What it allocates counts against `device_budget` if `working_bytes_per_item` declares it.
    `progress` is True for a bar, or a function of the items done and their total.
    """
    if not callable(fn):
        raise TypeError(f"fn must be callable, not {type(fn).__name__}")
    widths = [_amount(width, "halo", 0) for width in np.broadcast_to(halo, 2)]
    most_items = _amount(max_chunk_items, "max_chunk_items", 1)
    budget = _amount(device_budget, "device_budget", 1)
    pinned = _amount(pinned_budget, "pinned_budget", 1)
    working = _amount(working_bytes_per_item, "working_bytes_per_item", 0)

    sources = _listed(inputs)
    if not sources:
        raise ValueError("a pipeline needs an input")
    _check_arrays(sources, "inputs", None)
    count = len(sources[0])
    widths = [min(width, count) for width in widths]
    sources = [NUMPY.adopt(array) for array in sources]
    sources = [array if _has_whole_items(array) else NUMPY.packed(array) for array in sources]
    if outputs is not None:
        _check_arrays(_listed(outputs), "outputs", count)
        for array in _listed(outputs):
            NUMPY.begin_writing(array)

    chosen = _framework_for(fn, framework)
    opened = device_for(chosen, device)
    worker = Worker(fn, chosen, opened, sources)
    may_fill = outputs is not None
    if outputs is None:
        made, as_sequence = worker.make_outputs(sum(widths))
        _check_arrays(made, "the result", count)
        outputs = tuple(made) if as_sequence else made[0]
    targets = [
        array if _has_whole_items(array) else np.empty(array.shape, array.dtype.newbyteorder("="))
        for array in _listed(outputs)
    ]

    if working and (room := budget or chosen.free_bytes(opened.place)):
        fitting, budget = _share_budget(room, working, [*sources, *targets], sum(widths))
        most_items = min(most_items or fitting, fitting)

    bar = Bar()
    report = progress if callable(progress) else bar if progress else lambda done, total: None
    try:
        if count > 0:
            _native.run_pipeline(
                opened.handle,
                chosen.stream(opened.place),
                [_describe(array, False, widths) for array in sources]
                + [_describe(array, True, widths) for array in targets],
                count,
                most_items,
                budget,
                pinned,
                worker.on_chunk(targets, may_fill, isinstance(outputs, tuple | list)),
                lambda done: report(done, count),
            )
    finally:
        bar.close()
    for array, target in zip(_listed(outputs), targets, strict=True):
        if array is not target:
            array[...] = target
    return outputs
