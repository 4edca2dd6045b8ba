"""Checks refusals, deadlines, and how long halos and their arrays live.

mpiexec -n 2 python -m mpi4py failures.py
"""

import re
import threading
import time
import weakref
from unittest import mock

import numpy as np
from interlace import _communicators
from interlace.mpi import Halo, reduce_across, scan_across
from mpi4py import MPI
from numpy.testing import assert_raises_regex as raises

world = MPI.COMM_WORLD
ring = world.Create_cart([2], [True])
grid = world.Create_cart([2, 1], [True, True])
errs = world.rank == 1


def check_that_all_ranks_refuse_one_ranks_halo():
    good = np.zeros((4, 6))
    for error, words, fields, options in [
        (TypeError, "field 0 must be an array, not list", [[1.0]], {}),
        (TypeError, "at least one field", [], {}),
        (TypeError, "Python objects", [good.astype(object)], {}),
        (ValueError, "field 1 is read-only", [good, np.broadcast_to(0.0, (4, 6))], {}),
        (ValueError, "needs 2 axes", [good[0]], {}),
        (ValueError, "rows contiguous in C order", [np.asfortranarray(good)], {}),
        (ValueError, "must be positive", [good[::-1]], {}),
        (ValueError, "all need the same", [good, good[1:]], {}),
        (ValueError, "no room", [good], {"ghosts": 3}),
        (ValueError, "has 2 dimensions", [good], {"ghosts": [1]}),
        (ValueError, "must be a count", [good], {"ghosts": -1}),
        (TypeError, "must be an integer, not 1.5", [good], {"ghosts": 1.5}),
        (ValueError, "strategy must be one of", [good], {"strategy": "best"}),
        (TypeError, "no option 'corner'", [good], {"corner": True}),
        (TypeError, "a reversible halo takes", [good.astype(np.int16)], {"reversible": True}),
        (TypeError, "byte order", [good.view(good.dtype.newbyteorder())], {"reversible": True}),
    ]:
        if errs:
            raises(error, words, Halo.grid, grid, *fields, **options)
        else:
            raises(ValueError, f"on rank 1: .*{words}", Halo.grid, grid, good)
    raises(ValueError, "disagree on corners", Halo.grid, grid, good, corners=errs)
    raises(ValueError, "Create_cart", Halo.grid, world, good)
    raises(ValueError, "COMM_NULL", Halo.grid, MPI.COMM_NULL, good)
    raises(TypeError, "communicator of mpi4py", Halo.grid, good, good)

    for words, send in [
        ("must be dicts", [[0]]),
        ("has the index -1", {0: [-1]}),
        ("has the index 4", {0: [4]}),
        ("flat list of integers", {0: [True]}),
        ("none of the communicator's 2 ranks", {2: [0]}),
        ("that rank's send_count is 1", {0: [0]}),
    ]:
        with raises((TypeError, ValueError), words):
            Halo.mesh(world, good, send=send if errs else {}, receive={})


def check_that_a_named_transport_that_is_not_used_has_a_reason():
    for transport, reason in [
        ("peer", "peer: not used with rank .: it needs two GPU ranks on one machine"),
        ("device_mpi", "device MPI: not used with rank .: it needs two GPU ranks"),
        ("node" if errs else "peer", "not used with rank .: that rank names"),
    ]:
        with Halo.grid(grid, np.zeros((4, 6)), transport=transport) as halo:
            assert re.search(reason, halo.explain()), halo.explain()


def check_that_an_exchange_refuses_other_arrays():
    field = np.zeros((4, 6))
    with Halo.grid(grid, field, strategy="fused") as halo:
        for other in field[1:], field.astype(np.int64), np.zeros((4, 7))[:, 1:]:
            raises(ValueError, "field 0 is an array of numpy .* the halo is for", halo.start, other)
        raises(TypeError, "2 fields were given", halo.exchange, field, field)
        raises(ValueError, "the option `reversible`", halo.exchange_reverse, field)
        raises(ValueError, "op must be one of", halo.start_reverse, field, op="prod")
        with halo.start(field):
            raises(RuntimeError, "under way", halo.start, field)
    halo.destroy()
    raises(ValueError, "has been destroyed", halo.exchange, field)


def check_that_a_commit_has_a_deadline():
    """Rank 1 completes the duplication only afterwards, so that MPI can end."""
    comm = ring.Dup()
    if world.rank == 0:
        with raises(TimeoutError, "rank 0 gave up .* waiting for the other ranks"):
            Halo.grid(comm, np.zeros(3), timeout_seconds=0.01)
    world.Barrier()
    if world.rank == 1:
        _late, request = comm.Idup()
        request.Wait()
    world.Barrier()


def check_that_ctrl_c_in_a_commit_is_raised():
    with mock.patch.object(_communicators.Requests, "__init__", side_effect=KeyboardInterrupt):
        raises(KeyboardInterrupt, "", Halo.grid, ring, np.zeros(3))


def check_that_arrays_live_until_the_exchange_ends():
    with Halo.grid(ring, np.zeros(3), strategy="fused") as halo:
        field = np.zeros(3)
        reference = weakref.ref(field)
        halo.start(field)
        del field
        assert reference() is not None
        halo.wait()
        assert reference() is None


def check_that_a_forgotten_halo_ends_its_exchange():
    field = np.full(3, world.rank)
    Halo.grid(ring, field, strategy="fused", start_at_once=True).start(field)
    assert field[0] == 1 - world.rank


def check_that_a_second_thread_cannot_destroy_a_halo_in_use():
    """The thread's wait cannot end before the barrier, and needs the GIL to be released."""
    field = np.full(3, world.rank)
    with Halo.grid(ring, field, strategy="fused") as halo:
        thread = threading.Thread(target=halo.exchange, args=[field])
        if world.rank == 0:
            thread.start()
            with raises(RuntimeError, "another thread"):
                while thread.is_alive():
                    halo.explain()
                    time.sleep(0.001)
            raises(RuntimeError, "another thread", halo.destroy)
        world.Barrier()
        if world.rank == 1:
            thread.start()
        thread.join()
    assert field[0] == 1 - world.rank


def check_that_a_wait_without_mpi_advances_the_programs_messages():
    """Rank 1 starts its exchange only when rank 0's large message has arrived."""
    field, message = np.full(3, world.rank), np.zeros(1 << 20)
    with Halo.grid(ring, field, strategy="fused", transport="node", timeout_seconds=120) as halo:
        if world.rank == 0:
            request = world.Isend(message, 1)
            halo.exchange(field)
            request.Wait()
        else:
            world.Recv(message, 0)
            halo.exchange(field)
    assert field[0] == 1 - world.rank


def check_that_all_ranks_refuse_one_ranks_scan():
    out = np.zeros(2)
    for error, words, array in [
        (ValueError, "out has shape", [1.0]),
        (TypeError, "str32", ["a", "b"]),
    ]:
        with raises(error if errs else ValueError, words if errs else "failed on rank 1"):
            scan_across(world, array if errs else [1.0, 2.0], out=out)
    raises(ValueError, "calls differ", scan_across, world, [1.0, 2.0], out=out, reverse=errs)
    raises(ValueError, "calls differ", reduce_across, world, [1.0 if errs else 1])
    assert not out.any()


def check_that_scans_leave_the_programs_messages_alone():
    comm = world.Dup()
    received = np.zeros(1)
    request = comm.Irecv(received)
    assert reduce_across(comm, [1, 2]) == 6
    comm.Send(np.ones(1), 1 - world.rank)
    request.Wait()
    assert received[0] == 1
    duplicate = comm.Get_attr(_communicators._duplicate_key())
    comm.Free()
    assert duplicate == MPI.COMM_NULL


for name, check in list(globals().items()):
    if name.startswith("check_"):
        check()

# This one is still in flight at exit.
last = Halo.grid(ring, np.zeros(3), strategy="fused", progress_thread=True)
last.start(np.zeros(3))
if world.rank == 0:
    print("passed")
