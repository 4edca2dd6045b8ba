"""Devices and lanes. Each is made at its first use, and lasts as long as the process."""

import functools
import os
from collections import defaultdict
from collections.abc import Iterator
from contextlib import contextmanager
from typing import NamedTuple

from . import _native

# A place is where an array lies: the number of a GPU, or this.
CPU = -1


class Device(NamedTuple):
    handle: "_native.DeviceHandle"
    name: str
    place: int


_devices: dict[str, Device] = {}
_idle_lanes: defaultdict[str, list[int]] = defaultdict(list)


def _forget() -> None:
    """A forked child has none of the threads that its parent's devices wait for."""
    _devices.clear()
    _idle_lanes.clear()


os.register_at_fork(after_in_child=_forget)


def _threads() -> int:
    text = os.environ.get("INTERLACE_THREADS") or "0"
    if not text.isdecimal():
        raise ValueError(f"INTERLACE_THREADS must be a number of threads, not {text!r}")
    return int(text)


@functools.cache
def name_of(place: int) -> str:
    return "host" if place == CPU else f"cuda:{place}"


def open_device(name: str) -> Device:
    if name not in _devices:
        opened = Device(*_native.open_device(name, _threads()))
        _devices[name] = _devices.setdefault(opened.name, opened)
    return _devices[name]


@contextmanager
def lane_on(device: Device) -> Iterator[int]:
    """A pipeline's stream. None is destroyed, since frameworks keep a pool for each."""
    idle = _idle_lanes[device.name]
    try:
        lane = idle.pop()
    except IndexError:
        lane = _native.create_stream(device.handle)
    try:
        yield lane
    finally:
        idle.append(lane)
