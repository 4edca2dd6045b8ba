"""A pool of scanners for each device, since a scanner serves one thread at a time.

Scanners are never destroyed, because a captured CUDA graph may still need one.
"""

import os
from collections import defaultdict
from collections.abc import Callable
from typing import Any, TypeVar

from . import _native
from ._devices import CPU, name_of, open_device
from ._waits import is_capturing, timeout_seconds, wait_for_stream

Result = TypeVar("Result")

idle_scanners: defaultdict[int, list["_native.Scanner"]] = defaultdict(list)

# For each device and stream, this keeps alive the arguments of calls whose wait was cut short.
# Otherwise JAX would give their memory to other arrays while the GPU still uses it.
_in_use: dict[tuple[int, int], list[object]] = {}

os.register_at_fork(after_in_child=idle_scanners.clear)


def _wait(device_index: int, stream: int, arguments: object) -> None:
    held = [*_in_use.pop((device_index, stream), []), arguments]
    try:
        wait_for_stream(device_index, stream)
    except BaseException:
        _in_use.setdefault((device_index, stream), []).extend(held)
        raise


def with_scanner(
    call: Callable[..., Result], device_index: int, stream: int, waits: bool, *arguments: Any
) -> Result:
    if waits and is_capturing(device_index, stream):
        raise RuntimeError("a graph cannot capture this call, since it waits for the GPU")
    idle = idle_scanners[device_index]
    try:
        scanner = idle.pop()
    except IndexError:
        scanner = _native.create_scanner(
            open_device(name_of(device_index)).handle, timeout_seconds()
        )
    is_reusable = True
    try:
        result = call(scanner, stream, *arguments)
        if waits and device_index != CPU:
            # If the wait is cut short, the scanner could report this call's error to a later one.
            is_reusable = False
            _wait(device_index, stream, arguments)
            is_reusable = True
            _native.wait(scanner, stream)
        return result
    except TimeoutError:
        is_reusable = False
        _in_use.setdefault((device_index, stream), []).append(arguments)
        raise
    except RuntimeError:
        is_reusable = False  # A scanner whose kernel has stalled refuses all further scans.
        raise
    finally:
        if is_reusable:
            idle.append(scanner)
