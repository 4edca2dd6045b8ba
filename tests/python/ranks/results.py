"""Checks halos and scans across ranks. Rank 0 has arrays of the given kind, and the others NumPy's.

mpiexec -n 4 python -m mpi4py results.py KIND
"""

import functools
import sys
import time
from pathlib import Path

import interlace
import numpy as np
from interlace.mpi import Halo, reduce_across, scan_across
from mpi4py import MPI

world = MPI.COMM_WORLD
make, read = np.array, np.asarray
if world.rank == 0 and sys.argv[1] != "numpy-host":
    sys.path.append(str(Path(__file__).parents[1]))
    from conftest import kind_named

    kind = kind_named(sys.argv[1])
    make, read = kind.make, kind.read

# The other ranks leave the cores to that import.
ready = world.Ibarrier()
while not ready.Test():
    time.sleep(0.01)


def own_part(whole, grid, ghosts, corners):
    """Returns this rank's part of a grid of positive values, before and after an exchange."""
    after, axes_outside = whole, 0
    for axis, width in enumerate(ghosts):
        length, at, ranks = whole.shape[axis], grid.coords[axis], grid.dims[axis]
        first, end = length * at // ranks, length * (at + 1) // ranks
        cells = np.arange(first - width, end + width)
        along_axis = (-1,) + (1,) * (whole.ndim - axis - 1)
        exists = bool(grid.periods[axis]) | ((cells >= 0) & (cells < length))
        after = after.take(cells, axis, mode="wrap") * exists.reshape(along_axis)
        axes_outside = axes_outside + ((cells < first) | (cells >= end)).reshape(along_axis)
    return after * (axes_outside == 0), after * (corners | (axes_outside <= 1))


def check_grid(shape, periods, ghosts, corners, **options):
    """One field is plain, and the other has two components and is a slice of a larger array."""
    grid = world.Create_cart(MPI.Compute_dims(world.size, len(shape)), periods)
    whole = np.arange(1, np.prod(shape) + 1, dtype=np.int16).reshape(shape)
    before, after = own_part(whole, grid, ghosts, corners)
    inside = (slice(1, None),) * len(shape)

    def padded(values):
        larger = np.full([*np.add(values.shape, 1), 2], -1.0)
        larger[inside] = values[..., None] * [0.5, 3]
        return larger

    molds = make(before), make(padded(before))[inside]
    with Halo.grid(grid, *molds, ghosts=ghosts, corners=corners, **options) as halo:
        for way in "exchange", "with", "test":
            plain, larger = make(before), make(padded(before))
            if way == "exchange":
                halo.exchange(plain, larger[inside])
            elif way == "with":
                with halo.start(plain, larger[inside]):
                    pass
            else:
                halo.start(plain, larger[inside])
                while not halo.test():
                    time.sleep(0)
            np.testing.assert_array_equal(read(plain), after, f"{way}: {halo.explain()}")
            np.testing.assert_array_equal(read(larger), padded(after), way)
        plan = halo.read_plan()
        assert plan.exchanges == 3
        assert plan.strategy == options.get("strategy", plan.strategy)
        assert (plan.strategy in plan.measured_seconds) == ("strategy" not in options)
        assert plan.received_bytes + plan.copied_bytes >= 18 * np.count_nonzero(after - before)
    grid.Free()


def check_mesh(transport):
    """Each rank sends the elements 3 and 0 to the next, and the element 1 to itself."""
    following, previous = (world.rank + 1) % world.size, (world.rank - 1) % world.size

    def values_of(rank):
        return (np.arange(7 * 3).reshape(7, 3) + 100 * rank).astype(np.complex64)

    expected = values_of(world.rank)
    expected[[6, 4], :2] = values_of(previous)[[3, 0], :2]
    expected[5, :2] = expected[1, :2]
    send = {following: np.array([3, 0], np.int8), world.rank: [1]}
    receive = {previous: [6, 4], world.rank: range(5, 6)}
    values = make(values_of(world.rank))
    with Halo.mesh(world, values[:, :2], send=send, receive=receive, transport=transport) as halo:
        halo.exchange(values[:, :2])
        assert halo.read_plan().neighbours == {transport: 2}, halo.explain()
        assert halo.read_transport(following) == transport
        assert halo.read_transport((world.rank + 2) % world.size) is None
    np.testing.assert_array_equal(read(values), expected)


def check_reverse(dtype, transport):
    """All ranks have two ghosts of each rank's element 0, and add them in the documented order."""
    ranks = range(world.size)
    values = (np.random.default_rng(2).random((world.size, 1 + 2 * world.size, 3)) * 1e4).astype(
        dtype
    )
    is_complex = np.iscomplexobj(values)
    values = values + 1j * values[::-1] if is_complex else values
    own = values[world.rank]
    ghosts = values[:, 1 + 2 * world.rank : 3 + 2 * world.rank].reshape(-1, 3)
    lists = {
        "send": {rank: [0, 0] for rank in ranks},
        "receive": {rank: [1 + 2 * rank, 2 + 2 * rank] for rank in ranks},
    }
    with Halo.mesh(
        world, make(own), **lists, strategy="fused", transport=transport, reversible=True
    ) as halo:
        for op, combine in ("sum", np.add), ("min", np.minimum), ("max", np.maximum):
            field, expected = make(own), own.copy()
            expected[0] = functools.reduce(combine, ghosts, own[0])
            if op == "sum":
                halo.exchange_reverse(field)
            elif is_complex:
                with np.testing.assert_raises_regex(ValueError, "can only be summed"):
                    halo.exchange_reverse(field, op=op)
                continue
            else:
                with halo.start_reverse(field, op=op):
                    pass
            np.testing.assert_array_equal(read(field), expected, op)


def check_scans():
    whole = np.random.default_rng(1).random(3000, np.float32)
    own = slice(*[0, 1001, 1001, 1002, 3000][world.rank : world.rank + 2])
    for options in {}, {"reverse": True, "exclusive": True, "initial": 0.3}, {"dtype": "float64"}:
        result = scan_across(world, make(whole[own]), **options)
        assert type(result) is type(make(whole))
        np.testing.assert_array_equal(read(result), interlace.scan(whole, **options)[own])

    sums, values = interlace.scan(whole), make(whole[own])
    result, total = scan_across(world, values, out=values, return_total=True)
    assert result is values
    assert float(total) == sums[-1] == float(reduce_across(world, make(whole[own])))
    np.testing.assert_array_equal(read(values), sums[own])

    # These arrays have gaps, and the flags are converted.
    flags, out = make(np.ones((2, 4), bool))[:, ::2], make(np.zeros(8, np.int32))
    scan_across(world, flags, out=out[::2], exclusive=True)
    assert read(out)[::2].tolist() == list(range(4 * world.rank, 4 * world.rank + 4))
    assert int(reduce_across(world, make(np.array(world.rank)), "max", initial=1)) == world.size - 1


check_grid([19], [True], [2], False)
check_grid([11, 7], [False, True], [1, 2], False, strategy="per_message", start_at_once=True)
check_grid([10, 7, 4], [True, True, False], [2, 0, 1], True, strategy="fused", progress_thread=True)
check_grid([1, 5, 3], [True] * 3, [1, 3, 1], True, strategy="notified", self_through_mpi=True)
check_mesh("host_mpi")
check_mesh("node")
check_reverse(np.float32, "node")
check_reverse(np.int64, "host_mpi")
check_reverse(np.complex64, "host_mpi")
check_reverse(np.complex128, "node")
check_scans()
if world.rank == 0:
    print("passed")
