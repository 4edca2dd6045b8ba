"""The library's calls. Each runs without the GIL. An array is a buffer or a DLPack capsule."""

from collections.abc import Callable
from typing import Any, NewType, TypeAlias

DeviceHandle = NewType("DeviceHandle", object)
Event = NewType("Event", object)
Scanner = NewType("Scanner", object)
Halo = NewType("Halo", object)

# The fields are out_type, op, exclusive, reverse and initial.
ScanOptions: TypeAlias = tuple[int, int, bool, bool, bytes | None]
# The fields are in, out, item_bytes, pitch, halo_before and halo_after.
PipelineArray: TypeAlias = tuple[int, int, int, int, int, int]
# The fields are to, from and bytes, and then file, file_offset, row_bytes and file_pitch. A side
# whose address is 0 is the file.
Piece: TypeAlias = tuple[int, int, int] | tuple[int, int, int, int, int, int, int]
# OnChunk gets the owner of the buffers, the stream, the arrays' addresses, and the numbers of items
# before, in and after the chunk. It returns True to end the run after the previous chunk.
OnChunk: TypeAlias = Callable[[object, int, tuple[int, ...], int, int, int], bool]

version: str
run_steps: int  # This is IL_RUN_STEPS.
# Each element type has its dtype's name, its il_type, its dtype's kind, and its size in bytes.
types: list[tuple[str, int, str, int]]
# Each operator has its name, its il_op, and whether it takes integers, floats and complex numbers.
operators: list[tuple[str, int, bool, bool, bool]]

def open_device(name: str, threads: int, /) -> tuple[DeviceHandle, str, int]:
    """Returns the handle, the device's full name, and its CUDA ordinal or -1."""

def create_stream(device: DeviceHandle, /) -> int: ...
def is_capturing(device: DeviceHandle, stream: int, /) -> bool: ...
def wait_for_stream(device: DeviceHandle, stream: int, timeout_seconds: float, /) -> bool:
    """Returns whether the work queued so far ends in time. Signal handlers run meanwhile."""

def create_partition(device: DeviceHandle, sms: int, /) -> tuple[int, int, int]:
    """Returns a stream on the other SMs, one on about `sms`, and one of high priority on those.

    They last as long as the process.
    """

def count_sms(device: DeviceHandle, /) -> int: ...
def stream_id(device: DeviceHandle, stream: int, /) -> int | None:
    """Returns a number that no other stream ever has, or None during a graph capture."""

def record_event(device: DeviceHandle, stream: int, /) -> Event: ...
def wait_for_event(stream: int, event: Event, /) -> None:
    """Makes the stream's later work wait. The caller does not wait."""

def seconds_between(start: Event, end: Event, /) -> float | None:
    """Returns None until both events have been reached."""

def copy(
    device: DeviceHandle,
    stream: int,
    to: object,
    to_offset_bytes: int,
    source: object,
    source_offset_bytes: int,
    bytes: int,
    timeout_seconds: float,
    /,
) -> None: ...
def copy_many(
    device: DeviceHandle,
    stream: int,
    pieces: list[Piece],
    timeout_seconds: float,
    sync_files: bool,
    on_progress: Callable[[int], object],
    /,
) -> None:
    """The caller keeps the pieces' memory alive. Signal handlers run meanwhile."""

def can_fill(packed: bool, out: object, source: object, other: object, /) -> bool:
    """Returns whether a scan can write directly to `out`.

    `out` may be exactly `source`, but must not otherwise overlap it, nor overlap `other`.
    """

def create_scanner(device: DeviceHandle, timeout_seconds: float, /) -> Scanner: ...
def scan(
    scanner: Scanner,
    stream: int,
    out: object,
    source: object,
    type: int,
    options: ScanOptions,
    axis: int,
    recurrence: tuple[object, ...] | None,
    /,
) -> None:
    """Scans along `axis`, or solves a recurrence, whose tuple is described in recurrence.h."""

def scan_tensor(torch: tuple[object, ...], tensor: object, op: int, axis: object, /) -> Any:
    """Scans a small contiguous tensor of PyTorch's, or returns None if anything is unusual."""

def solve_packed(
    scanner: Scanner,
    stream: int,
    out_address: int,
    source_address: int,
    factors_address: int,
    shape: tuple[int, ...],
    axis: int,
    type: int,
    reverse: bool,
    exclusive: bool,
    on_device: bool,
    /,
    *backward: int,
) -> None:
    """Solves a real recurrence on arrays in C order, which have one shape and type.

    For the backward pass, `backward` has the addresses of the results and of the factors'
    gradients. Both are 0 if those gradients are not wanted.
    """

def scan_segments(
    scanner: Scanner,
    stream: int,
    out: object,
    source: object,
    type: int,
    options: ScanOptions,
    kind: str,
    segment_data: object,
    segment_type: int,
    /,
) -> None: ...
def select(
    scanner: Scanner,
    stream: int,
    out: object,
    source: object,
    type: int,
    flags: object,
    flag_type: int,
    /,
) -> int:
    """Compacts `source` into `out`. If `out` is None, it returns the number of set flags."""

def xla_handlers(threads: int, timeout_seconds: float, /) -> dict[str, object]:
    """Returns a capsule for each of XLA's platforms. A build without XLA's header lacks this."""

def wait(scanner: Scanner, stream: int, /) -> None: ...
def run_pipeline(
    device: DeviceHandle,
    stream: int,
    lane: int,
    arrays: list[PipelineArray],
    count: int,
    chunk_items: int,
    device_budget: int,
    pinned_budget: int,
    timeout_seconds: float,
    interruptible: bool,
    on_chunk: OnChunk,
    on_progress: Callable[[int], object],
    /,
) -> None:
    """If `interruptible`, SIGINT ends every wait on the device's handle.

    Work may outlast a timeout or an interruption. The callbacks are then kept until it has ended,
    so they must refer to the arrays.
    """

def scan_across(
    scanner: Scanner | None,
    stream: int,
    ranks: tuple[int, int, object],
    out: object,
    source: object,
    total: object,
    type: int,
    options: ScanOptions,
    /,
) -> None:
    """If `out` is None, it only reduces. Without a scanner, it makes every rank's call fail."""

def halo_create(
    device: DeviceHandle,
    communicator: object,
    is_mesh: bool,
    options: tuple[object, ...],
    fields: list[tuple[int, ...]],
    neighbours: list[tuple[int, bytes, bytes]],
    refusal: str | None,
    /,
) -> Halo:
    """Returns a committed halo. The tuples hold the members of the C structs, in their order.

    With a `refusal`, the commit fails with that message on every rank.
    """

def halo_destroy(halo: Halo, /) -> None:
    """A second call does nothing."""

def halo_start(halo: Halo, addresses: list[int], stream: int, waits: bool, op: int, /) -> None:
    """A negative `op` means a forward exchange."""

def halo_advance(halo: Halo, waits: bool, /) -> bool:
    """Waits or tests, and returns whether the exchange has ended."""

def halo_read_plan(halo: Halo, /) -> dict[str, Any]: ...
def halo_read_transport(halo: Halo, rank: int, /) -> int: ...
def halo_explain(halo: Halo, /) -> str: ...
