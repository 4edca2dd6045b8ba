"""Turns arrays, index lists and options into the description of a halo that the library takes."""

import math
import operator
from collections.abc import Mapping, Sequence
from typing import Any, Literal, NamedTuple, TypeAlias, TypedDict, get_args

import numpy as np

from ._arguments import OPS
from ._devices import CPU, name_of
from ._dtypes import CODES, COMPLEX
from ._frameworks import NUMPY, Array, Framework, framework_of
from ._waits import timeout_seconds

Strategy: TypeAlias = Literal["auto", "per_message", "fused", "notified"]
Transport: TypeAlias = Literal["auto", "host_mpi", "device_mpi", "node", "peer"]
ReverseOp: TypeAlias = Literal["sum", "min", "max"]
# A name's position is its value in C.
STRATEGIES: tuple[Strategy, ...] = get_args(Strategy)
TRANSPORTS: tuple[Transport, ...] = get_args(Transport)

_MAX_AXES = 3
_REVERSIBLE_DTYPES = "int32", "uint32", "int64", "uint64", "float32", "float64", *COMPLEX


class HaloOptions(TypedDict, total=False):
    """The keywords that grids and meshes share. They are those of `il_halo_options`.

    - `strategy` is "auto", "per_message", "fused" or "notified".
    - `transport` is "auto", "host_mpi", "device_mpi", "node" or "peer".
    - `piece_bytes` and `blocks` tune the notified strategy.
    - `timeout_seconds` is the longest time without progress. The default is `INTERLACE_TIMEOUT`,
      or 600.
    - `start_at_once` leaves the sends to `test` and `wait`.
    - `progress_thread` leaves them to a background thread, which does not need the GIL.
    - `self_through_mpi` makes a rank that is its own neighbour send itself messages.
    - `reversible` also prepares the reverse exchange. The fields must then hold complex numbers,
      or integers or floats of 32 or 64 bits.
    """

    strategy: Strategy
    transport: Transport
    piece_bytes: int
    blocks: int
    timeout_seconds: float
    start_at_once: bool
    progress_thread: bool
    self_through_mpi: bool
    reversible: bool


class Layout(NamedTuple):
    """What all arrays that stand for one field have in common."""

    framework: Framework
    device_index: int
    dtype: Any
    itemsize: int
    shape: tuple[int, ...]
    strides: tuple[int, ...]  # They count bytes, and are 0 where they do not matter.

    def __str__(self) -> str:
        return (
            f"an array of {self.framework.name} on {name_of(self.device_index)} with dtype "
            f"{self.dtype}, shape {self.shape} and byte strides {self.strides}"
        )


def open_field(array: Array, index: int) -> tuple[int, Layout]:
    """Returns the address and the layout of an array that is about to be written."""
    framework = framework_of(array)
    framework.begin_writing(array, f"field {index}")
    if framework is NUMPY and array.dtype.hasobject:
        raise TypeError(f"field {index} holds Python objects, which cannot go to another rank")
    if framework is not NUMPY and not framework.can_export(array):
        raise ValueError(f"field {index} is lazily negated, conjugated or zero; clone it first")
    device_index, region = framework.device_index(array), framework.region(array)
    assert region is not None
    address, shape, strides, itemsize = region
    if 1 in shape or 0 in shape:
        strides = tuple(
            step if length > 1 and 0 not in shape else 0
            for length, step in zip(shape, strides, strict=True)
        )
    return address, Layout(framework, device_index, array.dtype, itemsize, shape, strides)


def _count(value: Any, name: str) -> int:
    if not hasattr(value, "__index__"):
        raise TypeError(f"{name} must be an integer, not {value!r}")
    if not 0 <= (number := operator.index(value)) < 1 << 63:
        raise ValueError(f"{name} must be a count, not {number}")
    return number


def _position(value: str, names: Sequence[str], option: str) -> int:
    if value not in names:
        raise ValueError(f"{option} must be one of {', '.join(map(repr, names))}, not {value!r}")
    return names.index(value)


def reverse_op_code(op: ReverseOp) -> int:
    _position(op, get_args(ReverseOp), "op")
    return OPS[op]


def _reversible_type(array: Array, framework: Framework, index: int) -> int:
    name = framework.dtype_of(array)
    if name not in _REVERSIBLE_DTYPES or not getattr(array.dtype, "isnative", True):
        raise TypeError(
            f"field {index} has dtype {array.dtype}, but a reversible halo takes complex numbers, "
            "and integers and floats of 32 or 64 bits, in the machine's byte order"
        )
    return CODES[name]


def _indices(given: Any, name: str, elements: int) -> bytes:
    indices = NUMPY.adopt(given)
    if indices.ndim != 1 or (indices.size and indices.dtype.kind not in "iu"):
        raise TypeError(f"{name} must be a flat list of integers")
    if (wrong := indices[(indices < 0) | (indices >= elements)]).size:
        raise ValueError(
            f"{name} has the index {wrong[0]}, but the fields have {elements} elements"
        )
    return bytes(indices.astype(np.uintp).data)


class Description:
    """Collects the arguments of _native.halo_create. A new one is valid, and has no fields."""

    def __init__(self, *, is_mesh: bool) -> None:
        self.is_mesh = is_mesh
        self.layouts: list[Layout] = []
        self.fields: list[tuple[int, ...]] = []
        self.neighbours: list[tuple[int, bytes, bytes]] = []
        self._cells: list[int] = []
        self._ghosts: list[int] = []
        self._corners = False
        self._options: dict[str, Any] = {}

    def device_index(self) -> int:
        return self.layouts[0].device_index if self.layouts else CPU

    def options(self) -> tuple[object, ...]:
        given = self._options
        return (
            [*self._cells, *[0] * _MAX_AXES][:_MAX_AXES],
            [*self._ghosts, *[0] * _MAX_AXES][:_MAX_AXES],
            *(
                given.get(name, 0)
                for name in ("piece_bytes", "blocks", "timeout_seconds", "strategy")
            ),
            self._corners,
            *(given.get(name) for name in ("self_through_mpi", "start_at_once", "progress_thread")),
            given.get("transport", 0),
            given.get("reversible"),
        )

    def set_options(self, given: HaloOptions) -> None:
        options = self._options
        seconds = given.get("timeout_seconds")
        options["timeout_seconds"] = timeout_seconds() if seconds is None else float(seconds)
        if unknown := given.keys() - HaloOptions.__optional_keys__:
            raise TypeError(f"a halo has no option {min(unknown)!r}")
        options["strategy"] = _position(given.get("strategy", "auto"), STRATEGIES, "strategy")
        options["transport"] = _position(given.get("transport", "auto"), TRANSPORTS, "transport")
        for name in "piece_bytes", "blocks":
            options[name] = _count(given.get(name, 0), name)
        for name in "self_through_mpi", "start_at_once", "progress_thread", "reversible":
            options[name] = bool(given.get(name))

    def set_grid(
        self, arrays: Sequence[Array], axes: int, ghosts: int | Sequence[int], corners: bool
    ) -> None:
        if not 1 <= axes <= _MAX_AXES:
            raise ValueError("a grid needs a communicator from Create_cart, of 1 to 3 dimensions")
        widths: Any = [ghosts] * axes if np.ndim(ghosts) == 0 else ghosts
        if len(widths) != axes:
            raise ValueError(f"ghosts is {ghosts}, but the communicator has {axes} dimensions")
        widths = [_count(width, "a ghost width") for width in widths]
        lengths = self._add_fields(arrays, axes)
        cells = [length - 2 * width for length, width in zip(lengths, widths, strict=True)]
        if min(cells) < 0:
            raise ValueError(
                f"fields of shape {lengths} have no room for the ghost widths {widths}"
            )
        self._cells, self._ghosts, self._corners = cells, widths, bool(corners)

    def set_mesh(
        self,
        arrays: Sequence[Array],
        send: Mapping[int, Any],
        receive: Mapping[int, Any],
        ranks: int,
    ) -> None:
        if not (isinstance(send, Mapping) and isinstance(receive, Mapping)):
            raise TypeError("send and receive must be dicts that give each neighbour's indices")
        self._cells = [elements] = list(self._add_fields(arrays, 1))
        for rank in dict.fromkeys([*send.keys(), *receive.keys()]):
            if _count(rank, "a neighbour") >= ranks:
                raise ValueError(
                    f"the neighbour {rank} is none of the communicator's {ranks} ranks"
                )
            sent = _indices(send.get(rank, []), f"send[{rank}]", elements)
            received = _indices(receive.get(rank, []), f"receive[{rank}]", elements)
            self.neighbours.append((int(rank), sent, received))

    def _add_fields(self, arrays: Sequence[Array], axes: int) -> tuple[int, ...]:
        """Returns the lengths of the first `axes` axes, which all fields share."""
        if not arrays:
            raise TypeError("a halo needs at least one field")
        layouts = [open_field(array, index)[1] for index, array in enumerate(arrays)]
        first = layouts[0]
        for index, layout in enumerate(layouts):
            if len(layout.shape) < axes:
                raise ValueError(f"field {index} has shape {layout.shape}, and needs {axes} axes")
            if layout[:2] != first[:2] or layout.shape[:axes] != first.shape[:axes]:
                raise ValueError(
                    f"field {index} is {layout}, and field 0 is {first}; all need the same "
                    f"framework, device and first {axes} axes"
                )
            is_typed = self._options["reversible"]
            code = _reversible_type(arrays[index], layout.framework, index) if is_typed else 0
            self.fields.append((*self._measure(layout, axes, index), code))
        self.layouts = layouts
        return first.shape[:axes]

    def _measure(self, layout: Layout, axes: int, index: int) -> tuple[int, ...]:
        """Returns the sizes in an il_field. Further axes hold an element's components."""
        shape, strides = layout.shape, layout.strides
        # A mesh may have gaps between its elements, but a grid only between its rows and planes.
        pitched = 1 if self.is_mesh else axes - 1
        for axis, (length, step) in enumerate(zip(shape, strides, strict=True)):
            packed = layout.itemsize * math.prod(shape[axis + 1 :])
            if length > 1 and 0 not in shape and (step <= 0 if axis < pitched else step != packed):
                raise ValueError(
                    f"field {index} has byte strides {strides}, but they must be positive, and its "
                    f"{'elements' if self.is_mesh else 'rows'} contiguous in C order"
                )
        row_pitch, plane_pitch, *_ = *reversed(strides[:pitched]), 0, 0
        if 0 < plane_pitch < row_pitch:
            raise ValueError(f"field {index} has byte strides {strides}, which are not in C order")
        return layout.itemsize * math.prod(shape[axes:]), row_pitch, plane_pitch
