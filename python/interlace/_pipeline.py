"""Runs a function over host arrays in chunks, so that uploads, work and downloads overlap."""

import functools
import signal
from collections.abc import Callable
from typing import Any

import numpy as np

from . import _native
from ._chunks import ChunkFunction, Run
from ._copies import device_for, framework_for
from ._devices import Device, belongs_to_main_thread, borrow_stream
from ._forms import Forms
from ._frameworks import NUMPY, Framework, type_name
from ._limits import Limits, halo_widths, usual_chunk_items
from ._nested import is_module
from ._operands import (
    Arrays,
    Halo,
    Operand,
    RunSlice,
    item_bytes,
    operands_of,
    separate,
    store_and_widen,
)
from ._progress import Report, reporter
from ._waits import HOW_TO_WAIT_LONGER, timeout_seconds, wait_for_stream


def _describe(part: RunSlice, halo: Halo) -> "_native.PipelineArray":
    address, size = part.items.ctypes.data, item_bytes(part.items)
    pitch = part.items.strides[0] if len(part.items) > 1 else size
    return (address if part.is_read else 0, address if part.is_written else 0, size, pitch, *halo)


def _framework_for(
    fn: Callable[..., Any], forms: Forms, name: str | None, device: object
) -> Framework:
    needs_torch = is_module(fn) or forms.has_tensors
    framework = framework_for(name or ("torch" if needs_torch else None), NUMPY, device)
    forms.require_framework(framework)
    if not framework.has_streams:
        raise ValueError(f"{framework.name} cannot work on a pipeline's stream; use cupy or torch")
    return framework


class _Runner:
    """Runs the library's pipeline over the items, once for each block."""

    def __init__(
        self,
        fn: Callable[..., Any],
        forms: Forms,
        framework: Framework,
        device: Device,
        halo: Halo,
        limits: Limits,
        report: Report,
    ) -> None:
        sources = forms.sources
        self._function = ChunkFunction(fn, forms, framework, device, halo)
        self._inputs = operands_of(sources, "inputs", halo, is_read=True, is_written=False)
        self._framework = framework
        self._device = device
        self._halo = halo
        self._limits = limits
        self._report = report
        self._timeout_seconds = timeout_seconds()
        self._count = len(sources[0])
        self._done = 0
        has_rows = is_module(fn) or any(array.ndim > 1 for array in sources)
        is_model = framework.name == "torch" and has_rows
        self._chunk_items = usual_chunk_items(sources, halo, is_model=is_model)

    def _fit_chunks(self, outputs: list[Operand]) -> Limits:
        """Returns limits with a fixed size of chunks, which later calls can only lower."""
        limits = self._limits.with_chunks_up_to(
            self._chunk_items, [*self._inputs, *outputs], self._halo, self._framework, self._device
        )
        self._chunk_items = limits.chunk_items
        return limits

    def _made(self, arrays: Arrays) -> list[Operand]:
        return operands_of(arrays, "outputs", self._halo, is_read=False, is_written=True)

    def fill(self, targets: Arrays) -> None:
        # What fn leaves alone in `out` keeps its value, so those outputs are uploaded too.
        fills = self._function.out_parameter is not None
        outputs = operands_of(targets, "outputs", self._halo, is_read=fills, is_written=True)
        separate(self._inputs, outputs, self._halo)
        if self._count == 0:
            self._report(0, 0)
        self._run_blocks(outputs, may_widen=False)

    def make(self) -> Arrays:
        """Runs the pipeline, and returns new outputs that fit the results of every chunk."""
        sources = [operand.array for operand in self._inputs]
        # Until the outputs are known, they are taken to be as large as the inputs.
        guessed = [np.empty((0, item_bytes(array)), np.uint8) for array in sources]
        usual = self._fit_chunks(self._made(guessed)).chunk_items
        self._done = self._limits.first_chunk_items(usual, sources, self._halo.after)
        wait_for_stream(
            self._device.device_index, self._framework.stream(self._device.device_index)
        )
        made = self._function.make_outputs(sources, self._done)
        while True:
            self._report(self._done, self._count)
            self._function.unstored = []
            self._run_blocks(self._made(made), may_widen=True)
            if not (results := self._function.unstored):
                return made
            made = store_and_widen(made, results, self._done)
            self._done += len(results[0])

    def _run_blocks(self, outputs: list[Operand], *, may_widen: bool) -> None:
        """Runs until the last item, or until a chunk's results need wider output dtypes."""
        if self._done == self._count:
            return
        operands = [*self._inputs, *outputs]
        fitted = self._fit_chunks(outputs)
        limits, note = fitted.for_library(operands, self._halo, self._framework, self._device)
        block_items = fitted.block_items(operands, self._device)
        while self._done < self._count and not self._function.unstored:
            first, end = self._done, min(self._done + block_items, self._count)
            parts = [[each.load(first, end) for each in side] for side in (self._inputs, outputs)]
            run = Run(parts[0], parts[1], may_widen)
            try:
                self._run_with_retry(run, limits, functools.partial(self._finish, outputs, first))
            except MemoryError as error:
                if note and "device_budget" in str(error):
                    error.add_note(note)
                raise
            except TimeoutError as error:
                if "timeout_seconds" in str(error):
                    error.add_note(HOW_TO_WAIT_LONGER)
                raise

    def _finish(self, outputs: list[Operand], first: int, items: int) -> None:
        """Stores and reports the first `items` items of the run that began at `first`."""
        for output in outputs:
            output.store(self._done, first + items)
        self._done = first + items
        self._report(self._done, self._count)

    def _run_with_retry(self, run: Run, limits: Limits, finish: Callable[[int], None]) -> None:
        """Retries once with the framework's cache emptied, if the buffers did not fit."""
        calls = self._function.calls
        try:
            return self._run(run, limits, finish)
        except MemoryError:
            if self._function.calls > calls:
                raise
        self._framework.release_cache(self._device.device_index)
        return self._run(run, limits, finish)

    def _run(self, run: Run, limits: Limits, finish: Callable[[int], None]) -> None:
        device = self._device
        # The library cannot resume a wait, so a handler that may return must not end one.
        interruptible = (
            belongs_to_main_thread(device)
            and signal.getsignal(signal.SIGINT) is signal.default_int_handler
        )
        with borrow_stream(device) as lane:
            _native.run_pipeline(
                device.handle,
                self._framework.stream(device.device_index),
                lane,
                [_describe(part, self._halo) for part in (*run.inputs, *run.outputs)],
                len(run.inputs[0].items),
                limits.chunk_items,
                limits.device_budget,
                limits.pinned_budget,
                self._timeout_seconds,
                interruptible,
                functools.partial(self._function.on_chunk, run),
                finish,
            )


def pipeline(
    fn: Callable[..., Any],
    inputs: Any,
    outputs: Any = None,
    *,
    framework: str | None = None,
    device: Any = None,
    halo: int | tuple[int, int] = 0,
    chunk_items: int | None = None,
    max_chunk_items: int | None = None,
    device_budget: int | None = None,
    pinned_budget: int | None = None,
    working_bytes_per_item: int = 0,
    progress: bool | Callable[[int, int], object] = False,
) -> Any:
    """Runs `fn` over host arrays in chunks, overlapping uploads, computation and downloads.

    It blocks until every result has arrived, and returns `outputs`. The arrays may be larger than
    the GPU's memory. `fn` runs on the calling thread, once for each chunk and in order, with the
    pipeline's stream current, and under `no_grad` in PyTorch.

      - `fn` gets a device array for each input, which it may change or keep. It returns an array of
        the chunk's length for each output, alone or in a tuple or a dict. If it has a parameter
        named `out` and `outputs` is given, it may update `out` instead, which starts with the
        outputs' contents.
      - `inputs` is a NumPy array, a memory map or a CPU tensor, or a sequence of them of one
        length. They are split along axis 0, and an item is one index on that axis.
      - `outputs` is an array, a sequence or a dict of them to fill, or `()` for none. By default
        they are created in the form that `fn` returns, with the dtypes that `numpy.concatenate`
        would give the chunks' results. They are tensors if the first input and the chunks are.
      - `framework` is the kind of array that `fn` gets: "cupy", "torch" or "numpy". The default is
        PyTorch for a `torch.nn.Module` or for tensors, and otherwise whichever of CuPy and PyTorch
        is imported, or else NumPy. It must be given if that leaves both.
      - `device` is a `torch.device`, or a name such as "cuda:0" or "cpu". The default, also called
        "auto", is the framework's current GPU if there is one, and else the CPU.
      - `halo` adds that many neighbouring items on each side of a chunk, or `(before, after)`
        items, and fewer at the array's ends. `fn` returns results for them too, which are dropped.
      - `chunk_items` fixes the size of every chunk but the last, and `max_chunk_items` only limits
        it. Give at most one. Neither counts the halo. By default the size is also fixed, by the
        arrays' shapes and dtypes and the memory, and never by timing. Without `outputs`, many
        small items begin with a short chunk, which shows how large the results are.
      - `device_budget` limits the bytes of device memory for the pipeline's buffers and `fn`'s
        arguments, and `pinned_budget` limits the bytes of pinned host memory.
      - `working_bytes_per_item` declares what `fn` allocates for each item, results included.
        Chunks shrink until that also fits in `device_budget`, or else in the free memory.
      - `progress` is True for a bar on standard error, or a function that gets the number of items
        done and their total.

    An exception from `fn` propagates, and the items that `progress` has reported are then in the
    given outputs. Raises `MemoryError` if a budget is too small, `TypeError` or `ValueError` if a
    result does not fit its output, and `ValueError` if outputs overlap each other, or overlap an
    input other than item for item.
    """
    if not callable(fn):
        raise TypeError(f"fn must be callable, not {type_name(fn)}")
    forms = Forms(inputs, outputs)
    count = len(forms.sources[0])
    limits = Limits.checked(
        count, chunk_items, max_chunk_items, device_budget, pinned_budget, working_bytes_per_item
    )
    widths = halo_widths(halo, count)
    chosen = _framework_for(fn, forms, framework, device)
    opened = device_for(chosen, device)
    with reporter(progress) as report:
        runner = _Runner(fn, forms, chosen, opened, widths, limits, report)
        if outputs is None:
            return forms.made_outputs(runner.make())
        runner.fill(forms.targets)
    return outputs
