"""Halos. A halo checks each exchange's arrays, and keeps them alive until it has ended."""

import weakref
from collections.abc import Callable, Mapping, Sequence
from contextlib import AbstractContextManager, suppress
from dataclasses import dataclass
from typing import Any, Self, Unpack

from . import _native
from ._communicators import Comm, Communicator, check_communicator, dimensions_of
from ._devices import name_of, open_device
from ._frameworks import Array
from ._halo_descriptions import (
    STRATEGIES,
    TRANSPORTS,
    Description,
    HaloOptions,
    Layout,
    ReverseOp,
    Strategy,
    Transport,
    open_field,
    reverse_op_code,
)

_FORWARD = -1  # This takes the place of a reverse exchange's operator.

# A device may still use these arrays, of halos whose destruction has timed out.
_abandoned: list[object] = []


@dataclass(frozen=True)
class HaloPlan:
    """The members of `il_halo_plan`. Its arrays are dicts by name here, without the zeros."""

    strategy: Strategy
    messages: int
    pieces: int
    sent_bytes: int
    received_bytes: int
    copied_bytes: int
    exchanges: int
    fallbacks: int
    predicted_seconds: dict[Strategy, float]
    measured_seconds: dict[Strategy, float]
    notified_avoided: bool
    neighbours: dict[Transport, int]
    transport_predicted_seconds: dict[Transport, float]
    transport_measured_seconds: dict[Transport, float]


class _WaitAtExit(AbstractContextManager[None]):
    def __init__(self, halo: "Halo") -> None:
        self._halo = halo

    def __enter__(self) -> None:
        pass

    def __exit__(self, *exception: object) -> None:
        self._halo.wait()


def _by_name(names: Sequence[str], data: bytes, format: Any = "d") -> dict[str, float]:
    values = memoryview(data).cast(format)
    return {name: value for name, value in zip(names, values, strict=False) if value}


def _destroy(handle: "_native.Halo", in_use: list[object]) -> None:
    try:
        _native.halo_destroy(handle)
    except BaseException:
        _abandoned.extend(in_use)
        raise
    in_use.clear()


class Halo:
    """Fills the ghost cells of fields from the ranks that own those cells.

    Create one with `Halo.grid` or `Halo.mesh`, and use it in a `with` statement or call `destroy`.
    One thread at a time may use it.

    A field is a writable array of any dtype, which includes its ghost cells. Its first axes are
    those of the grid or the mesh, and any further axes hold the components of one element. It may
    be a slice of a larger array. The arrays of each exchange must have the same framework, device,
    dtype, shape and strides as those that the halo was created with, but need not be those.
    """

    def __init__(self, handle: "_native.Halo", layouts: list[Layout]) -> None:
        self._handle = handle
        self._layouts = layouts
        # This holds the arrays and the stream of an exchange that may be in flight.
        self._in_use: list[object] = []
        weakref.finalize(self, _destroy, handle, self._in_use)

    @classmethod
    def grid(
        cls,
        comm: Comm,
        *fields: Array,
        ghosts: int | Sequence[int] = 1,
        corners: bool = False,
        **options: Unpack[HaloOptions],
    ) -> Self:
        """Creates and commits a halo for a grid. It is collective, and touches no field.

          - `comm` is a Cartesian communicator of 1 to 3 dimensions, which divide the fields' first
            axes in that order. It says which of them are periodic.
          - `ghosts` is the number of ghost cells at both ends of each axis, or one for each axis.
          - `corners` exchanges edges and corners too, and not only faces.

        If any rank's fields or options are wrong, or the ranks' do not match, it raises on every
        rank. It raises `TimeoutError` if a rank does not make the call.
        """

        def describe(description: Description) -> None:
            description.set_grid(fields, dimensions_of(comm), ghosts, corners)

        return cls._create(comm, Description(is_mesh=False), options, describe)

    @classmethod
    def mesh(
        cls,
        comm: Comm,
        *fields: Array,
        send: Mapping[int, Any],
        receive: Mapping[int, Any],
        **options: Unpack[HaloOptions],
    ) -> Self:
        """Creates and commits a halo for a mesh. It is collective, and raises as `grid` does.

        `send` and `receive` map neighbours' ranks to lists of indices on the fields' first axis,
        in host memory. Element `send[other][i]` goes to element `receive[rank][i]` of the other
        rank. No element may be received twice, or be both sent and received.
        """

        def describe(description: Description) -> None:
            description.set_mesh(fields, send, receive, comm.Get_size())

        return cls._create(comm, Description(is_mesh=True), options, describe)

    @classmethod
    def _create(
        cls,
        comm: Comm,
        description: Description,
        options: HaloOptions,
        describe: Callable[[Description], None],
    ) -> Self:
        def commit(device_name: str, refusal: str | None) -> "_native.Halo":
            return _native.halo_create(
                open_device(device_name).handle,
                Communicator(comm),
                description.is_mesh,
                description.options(),
                description.fields,
                description.neighbours,
                refusal,
            )

        check_communicator(comm)
        try:
            description.set_options(options)
            describe(description)
            device = open_device(name_of(description.device_index()))
        except Exception as error:
            # This rank takes part all the same, so that the others raise too instead of waiting.
            with suppress(ValueError, TimeoutError):
                commit("host", str(error))
            raise
        return cls(commit(device.name, None), description.layouts)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.destroy()

    def exchange(self, *fields: Array) -> None:
        """Starts an exchange and waits for it."""
        self._start(fields, waits=True)

    def start(self, *fields: Array) -> AbstractContextManager[None]:
        """Starts an exchange, after the work now on the framework's current stream.

        End it with `wait` or `test`, or use the result in a `with` statement, which waits at its
        end. Until then, nothing else may write the cells that are sent, or access the ghost cells.
        """
        self._start(fields, waits=False)
        return _WaitAtExit(self)

    def exchange_reverse(self, *fields: Array, op: ReverseOp = "sum") -> None:
        """Combines each ghost cell into the cell that owns it, with "sum", "min" or "max".

        The halo needs `reversible=True`. The ghost cells keep their values. They are combined in a
        fixed order, so the bits depend on neither the transports nor the devices. All ranks must
        start their exchanges and reverse exchanges in the same order.
        """
        self._start(fields, waits=True, op=reverse_op_code(op))

    def start_reverse(self, *fields: Array, op: ReverseOp = "sum") -> AbstractContextManager[None]:
        """Starts what `exchange_reverse` does. Wait for its end as after `start`.

        Until then, nothing else may write the ghost cells, or access the cells that have ghosts.
        """
        self._start(fields, waits=False, op=reverse_op_code(op))
        return _WaitAtExit(self)

    def test(self) -> bool:
        """Advances the exchange without blocking, and returns whether it has ended."""
        if has_ended := _native.halo_advance(self._handle, False):
            self._in_use.clear()
        return has_ended

    def wait(self) -> None:
        """Blocks until the exchange has ended. Later work on its stream sees the ghost cells.

        If nothing makes progress for `timeout_seconds`, it raises `TimeoutError` and names the
        neighbour. The exchange is then still in flight, and can be waited for again.
        """
        _native.halo_advance(self._handle, True)
        self._in_use.clear()

    def read_plan(self) -> HaloPlan:
        """Returns what the commit has chosen and measured, and the sizes of the messages."""
        plan = _native.halo_read_plan(self._handle)
        plan["strategy"] = STRATEGIES[plan["strategy"]]
        for key in "predicted_seconds", "measured_seconds":
            plan[key] = _by_name(STRATEGIES, plan[key])
            plan[f"transport_{key}"] = _by_name(TRANSPORTS, plan[f"transport_{key}"])
        plan["neighbours"] = _by_name(TRANSPORTS, plan["neighbours"], "N")
        return HaloPlan(**plan)

    def read_transport(self, rank: int) -> Transport | None:
        """Returns the transport between this rank and `rank`, or None if they share no messages."""
        code = _native.halo_read_transport(self._handle, rank)
        return TRANSPORTS[code] if code else None

    def explain(self) -> str:
        """Returns the plan as text."""
        return _native.halo_explain(self._handle)

    def destroy(self) -> None:
        """Waits for an exchange in flight, unless that has timed out, and frees the halo.

        Call it on every rank. A second call does nothing. A halo is also destroyed when it is
        garbage-collected, and at exit.
        """
        _destroy(self._handle, self._in_use)

    def _start(self, fields: Sequence[Array], *, waits: bool, op: int = _FORWARD) -> None:
        if len(fields) != len(self._layouts):
            raise TypeError(
                f"{len(fields)} fields were given, but the halo has {len(self._layouts)}"
            )
        addresses = []
        for index, expected in enumerate(self._layouts):
            address, layout = open_field(fields[index], index)
            if layout != expected:
                raise ValueError(f"field {index} is {layout}, but the halo is for {expected}")
            addresses.append(address)
        framework, device_index = self._layouts[0][:2]
        # The exchange may be in flight even if the call raises.
        self._in_use.append((fields, framework.stream_owner(device_index)))
        _native.halo_start(self._handle, addresses, framework.stream(device_index), waits, op)
        if waits:
            self._in_use.clear()
