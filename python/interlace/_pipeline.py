"""Runs a function over host arrays in chunks, so that uploads, work and downloads overlap."""

import functools
import sys
from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from . import _native
from ._chunks import Worker, item_bytes
from ._copies import device_for
from ._devices import lane_on
from ._frameworks import NUMPY, Framework, choose, type_name
from ._limits import Limits, halo_widths
from ._progress import reporter


def _listed(arrays: Any) -> list[Any]:
    return list(arrays) if isinstance(arrays, tuple | list) else [arrays]


def _check_arrays(arrays: list[Any], role: str, count: int | None) -> None:
    for index, array in enumerate(arrays):
        name = f"{role}[{index}]" if len(arrays) > 1 else role
        if not isinstance(array, np.ndarray):
            raise TypeError(f"{name} must be a NumPy array or memory map, not {type_name(array)}")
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


def _describe(
    array: NDArray[Any], written: bool, before: int, after: int
) -> "_native.PipelineArray":
    address, size = array.ctypes.data, item_bytes(array)
    pitch = array.strides[0] if len(array) > 1 else size
    return (0 if written else address, address if written else 0, size, pitch, before, after)


def _sources(inputs: Any) -> list[NDArray[Any]]:
    if not (given := _listed(inputs)):
        raise ValueError("a pipeline needs an input")
    _check_arrays(given, "inputs", None)
    adopted = map(NUMPY.adopt, given)
    return [array if _has_whole_items(array) else NUMPY.packed(array) for array in adopted]


def _framework_for(fn: Callable[..., Any], name: str | None) -> Framework:
    torch = sys.modules.get("torch")
    framework = choose(name or ("torch" if torch and isinstance(fn, torch.nn.Module) else None))
    if not framework.has_streams:
        raise ValueError(f"{framework.name} cannot work on a pipeline's stream; use cupy or torch")
    return framework


def _run_making_room(run: Callable[[], None], worker: Worker, release: Callable[[], None]) -> None:
    """The framework's cache may hold the room for the buffers."""
    calls = worker.calls
    try:
        return run()
    except MemoryError:
        if worker.calls > calls:
            raise
    release()
    return run()


def pipeline(
    fn: Callable[..., Any],
    inputs: Any,
    outputs: Any = None,
    *,
    framework: str | None = None,
    device: str = "auto",
    halo: int | tuple[int, int] = 0,
    chunk_items: int | None = None,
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
    they are made to fit the first chunk's results.

    `fn` runs on this thread, with the pipeline's stream current. Its arguments expire when it
    returns. They are of `framework`: by default, whichever of CuPy and PyTorch is imported.
    What it allocates counts against `device_budget` if `working_bytes_per_item` declares it.
    `progress` is True for a bar, or a function of the items done and their total.
    """
    if not callable(fn):
        raise TypeError(f"fn must be callable, not {type_name(fn)}")
    sources = _sources(inputs)
    count = len(sources[0])
    given = Limits.checked(
        count, chunk_items, max_chunk_items, device_budget, pinned_budget, working_bytes_per_item
    )
    before, after = (min(width, count) for width in halo_widths(halo))
    if outputs is not None:
        _check_arrays(_listed(outputs), "outputs", count)
        for array in _listed(outputs):
            NUMPY.begin_writing(array)
    chosen = _framework_for(fn, framework)
    opened = device_for(chosen, device)
    worker = Worker(fn, chosen, opened, sources)

    # Missing outputs are made after a first chunk. The pipeline then begins within its halo.
    may_fill = outputs is not None
    heads: list[NDArray[Any]] = []
    done = start = 0
    if outputs is None:
        done = given.first_chunk_items(sources, after)
        heads, as_sequence = worker.first_results(done + after)
        start = count if done == count else max(done - before, 0)
        made = [np.empty((count, *head.shape[1:]), head.dtype) for head in heads]
        _check_arrays(made, "the result", count)
        outputs = tuple(made) if as_sequence else made[0]
    targets = [
        array if _has_whole_items(array) else np.empty(array.shape, array.dtype.newbyteorder("="))
        for array in _listed(outputs)
    ]
    limits = given.shared([*sources, *targets], before + after, chosen, opened)

    with reporter(progress) as report, lane_on(opened) as lane:
        if start == count:
            report(count, count)
        else:
            run = functools.partial(
                _native.run_pipeline,
                opened.handle,
                chosen.stream(opened.place),
                lane,
                [_describe(array[start:], False, before, after) for array in sources]
                + [_describe(array[start:], True, before, after) for array in targets],
                count - start,
                limits.chunk_items,
                limits.max_chunk_items,
                limits.device_budget,
                limits.pinned_budget,
                worker.on_chunk(targets, may_fill, isinstance(outputs, tuple | list)),
                lambda items: report(start + items, count),
            )
            try:
                _run_making_room(run, worker, lambda: chosen.release_cache(opened.place))
            except MemoryError as error:
                if limits != given and "device_budget" in str(error):
                    error.add_note(
                        f"fn's working memory left {limits.device_budget} bytes for the buffers."
                    )
                raise
    for target, head in zip(targets, heads, strict=False):
        target[:done] = head[:done]
    for array, target in zip(_listed(outputs), targets, strict=True):
        if array is not target:
            array[...] = target
    return outputs
