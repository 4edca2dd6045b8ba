"""`together`, which runs independent functions side by side on one GPU.

_sharing.py         learns which plan is fastest
_side_streams.py    carries a plan out
_gpu_libraries.py   reaches PyTorch's and CuPy's streams and memory pools
"""

import functools
import os
import threading
from collections.abc import Callable, Hashable, Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from types import FunctionType
from typing import Any, cast

from . import _native
from ._devices import Device, name_of, open_device
from ._gpu_libraries import GpuLibrary, is_being_compiled, libraries_in_use
from ._nested import is_array
from ._sharing import SERIAL, STREAMS, Plan, Tuner
from ._side_streams import Measurement, SideStreams, run_side_by_side, time_in_turn

# Side streams and their memory pools are never freed, so only so many streams of a GPU get any.
_MAX_CURRENT_STREAMS = 8
_MAX_TUNERS = 256
_MAX_ITEMS = 16


@dataclass
class _Site:
    """What is known about one list of functions. Only one of its calls is being timed at once."""

    tuner: Tuner
    pending: tuple[Plan, Measurement] | None = None

    def next_plan(self) -> tuple[Plan, bool]:
        if self.pending is not None:
            plan, measurement = self.pending
            if (timing := measurement.timing()) is None:
                return self.tuner.best_plan(), False
            self.pending = None
            self.tuner.report(plan, timing)
        return self.tuner.next_plan()


class _Origin:
    """A current stream with its side streams. A thread holds `lock` while it uses them."""

    def __init__(self, device: Device) -> None:
        self.device = device
        self.lock = threading.Lock()
        self.streams = SideStreams(device)
        self._sites: dict[Hashable, _Site] = {}

    def site(self, key: Hashable, partitionable: bool) -> _Site:
        """Finds or adds the site, and forgets the least recently used if there are too many."""
        site = self._sites.pop(key, None) or _Site(
            Tuner(_native.count_sms(self.device.handle) if partitionable else 0)
        )
        self._sites[key] = site
        if len(self._sites) > _MAX_TUNERS:
            del self._sites[next(iter(self._sites))]
        return site


class _ThreadState(threading.local):
    is_inside = False
    # This is the latest call's plan and tuner, or else the reason why it had none.
    latest: tuple[Plan, Tuner] | str = "there has been no call on this thread"


_thread = _ThreadState()
_origins: dict[Hashable, _Origin] = {}
os.register_at_fork(after_in_child=_origins.clear)


def _class_of(value: object) -> Hashable:
    """Tells wrapped functions apart, and arrays whose sizes differ by a power of two."""
    if isinstance(value, FunctionType):
        return value.__code__
    if not is_array(value):
        return None
    array: Any = value
    return int(array.numel() if callable(array.size) else array.size).bit_length()


def _classes_of(values: Iterable[object]) -> Iterator[Hashable]:
    """Returns each value's class, or those of the items of a short tuple, list or dict."""
    for value in values:
        items = value.values() if isinstance(value, dict) else value
        is_short = isinstance(value, tuple | list | dict) and len(value) <= _MAX_ITEMS
        # A list that grows from call to call, such as one of results, adds nothing new to a set.
        found = frozenset(map(_class_of, cast(Any, items))) - {None} if is_short else None
        yield found or _class_of(value)


def _key_of(function: Callable[..., Any]) -> Hashable:
    """Is the same for a lambda that is made again, and keeps none of its arrays alive."""
    if isinstance(function, functools.partial):
        given = [*function.args, *function.keywords.values()]
        return _key_of(function.func), *_classes_of(given)
    owner = getattr(function, "__self__", None)
    owner_class = _class_of(owner) if is_array(owner) else id(owner)
    if not hasattr(function, "__code__"):
        return id(function) if owner is None else (function.__name__, owner_class)
    values = list(getattr(function, "__defaults__", None) or ())
    for cell in getattr(function, "__closure__", None) or ():
        with suppress(ValueError):  # the variable has no value yet
            values.append(cell.cell_contents)
    values += map(getattr(function, "__globals__", {}).get, function.__code__.co_names)
    return function.__code__, owner_class, *_classes_of(values)


def _find_origin(libraries: Sequence[GpuLibrary]) -> _Origin | str:
    """Returns the current streams' origin, or else the reason to run in turn."""
    if not libraries:
        return "neither PyTorch nor CuPy is using a GPU"
    if len({library.device_index for library in libraries}) > 1:
        return "PyTorch and CuPy have different current GPUs"
    for library in libraries:
        if not library.has_stream_pools():
            return f"{library.name} does not use its default kind of memory pool"
    device = open_device(name_of(libraries[0].device_index))
    ids = [_native.stream_id(device.handle, library.stream) for library in libraries]
    if None in ids:
        return "a graph is being captured"
    key = device.name, *ids
    if origin := _origins.get(key):
        return origin
    if sum(known.device == device for known in list(_origins.values())) >= _MAX_CURRENT_STREAMS:
        return f"{_MAX_CURRENT_STREAMS} other current streams have side streams already"
    return _origins.setdefault(key, _Origin(device))


def _choose_streams(origin: _Origin, site: _Site, count: int) -> tuple[Plan, bool, list[int]]:
    plan, is_timed = site.next_plan()
    if plan == SERIAL:
        return plan, is_timed, []
    try:
        return plan, is_timed, origin.streams.for_plan(plan, count)
    except (RuntimeError, MemoryError) as error:
        site.tuner.rule_out(plan, str(error))
        return SERIAL, False, []


def _run_tuned(
    functions: Sequence[Callable[[], Any]],
    origin: _Origin,
    libraries: Sequence[GpuLibrary],
    partitionable: bool,
) -> list[Any]:
    gradients = [library.gradient_state() for library in libraries]
    enabled = any(is_enabled for is_enabled, _ in gradients)
    site = origin.site((partitionable, enabled, *map(_key_of, functions)), partitionable)
    plan, is_timed, streams = _choose_streams(origin, site, len(functions))
    _thread.latest = plan, site.tuner
    if plan == SERIAL and not is_timed:
        return [function() for function in functions]
    if plan == SERIAL:
        results, measurement = time_in_turn(functions, origin.device, libraries)
    else:
        try:
            results, measurement = run_side_by_side(functions, origin.device, libraries, streams)
        except (RuntimeError, MemoryError) as error:
            # A cooperative launch may not fit in a partition, and side streams need more memory.
            site.tuner.rule_out(plan, f"a function raised {type(error).__name__}")
            error.add_note(
                f"interlace.together ran this with {plan.policy}, and will not do so again"
            )
            raise
    if gradients != [library.gradient_state() for library in libraries]:
        # Autograd runs each operation's backward pass on the stream of its forward pass.
        site.tuner.rule_out(STREAMS, "the functions record operations for gradients")
    elif is_timed:
        site.pending = plan, measurement
    return results


def together(*functions: Callable[[], Any], partitionable: bool = True) -> tuple[Any, ...]:
    """Calls functions of PyTorch, CuPy or Triton code so that their GPU work runs side by side.

    Returns a tuple of their results, as `tuple(f() for f in functions)` would. The functions are
    called in order on this thread. Their GPU work comes after the work on the current stream, and
    before what is queued there next. The call does not wait for the GPU. If a function raises,
    the exception passes through, and the later functions are not called.

    The functions must be independent: none may write to GPU memory that another reads or writes,
    or use another's result. Each must queue its work on the stream that is current inside it.

    The first calls run in turn. Repeated calls with the same functions try plain streams and
    several divisions of the GPU's SMs, and keep the fastest, which may be running in turn. Set
    `partitionable=False` if a kernel needs all the SMs, as one with a grid-wide barrier does.
    """
    for index, function in enumerate(functions):
        if not callable(function):
            raise TypeError(
                f"together takes functions, but argument {index} is a {type(function).__name__}; "
                "write `lambda: f(x)` in place of `f(x)`"
            )
    if is_being_compiled() or _thread.is_inside:
        return tuple([function() for function in functions])
    libraries = libraries_in_use()
    origin = _find_origin(libraries) if len(functions) > 1 else "it had fewer than two functions"
    if isinstance(origin, str) or not origin.lock.acquire(blocking=False):
        _thread.latest = (
            origin if isinstance(origin, str) else "another thread had the side streams"
        )
        return tuple([function() for function in functions])
    try:
        _thread.is_inside = True
        return tuple(_run_tuned(functions, origin, libraries, partitionable))
    finally:
        _thread.is_inside = False
        origin.lock.release()


def _describe(plan: Plan) -> str:
    if plan.policy != "partitions":
        return "in turn" if plan == SERIAL else "on streams"
    confined = ", ".join(str(index) for index, side in enumerate(plan.confined) if side)
    others = "any that are free" if plan.others_use_all else "the rest"
    return f"function {confined} on {plan.sms} SMs, the others on {others}"


def explain_together() -> str:
    """Returns text that says how this thread's latest call of `together` ran, and why.

    It lists the time of each plan that has been tried for those functions.
    """
    if isinstance(_thread.latest, str):
        return f"in turn: {_thread.latest}\n"
    plan, tuner = _thread.latest
    lines = [f"{_describe(plan)}; {'settled' if tuner.settled else 'still learning'}"]
    lines += filter(None, [tuner.restriction or tuner.omission])
    lines += [f"  {t.seconds * 1e3:.3g} ms {_describe(p)}" for p, t in list(tuner.timings.items())]
    return "\n".join(lines) + "\n"
