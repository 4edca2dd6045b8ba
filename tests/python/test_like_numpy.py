"""Compares results with NumPy's on random arrays of every layout."""

from typing import get_args

import interlace
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra import numpy as hnp
from interlace import _native
from interlace._arguments import Op

INTEGERS = ["?", "i1", "u1", "i2", "u2", "i4", "u4", "i8", "u8"]
FLOATS = ["f2", "f4", "f8"]
UFUNCS = {
    "sum": np.add,
    "prod": np.multiply,
    "min": np.minimum,
    "max": np.maximum,
    "and": np.bitwise_and,
    "or": np.bitwise_or,
    "xor": np.bitwise_xor,
}

shapes = hnp.array_shapes(min_dims=0, max_dims=4, min_side=0, max_side=6)
any_type = st.sampled_from(INTEGERS + FLOATS)


def test_the_type_hint_and_these_tests_have_every_operator_of_the_library():
    """A log-sum-exp is never exact, so test_complex_log_indices.py has its tests."""
    names = [name for name, *_ in _native.operators]
    assert list(get_args(Op)) == [*UFUNCS, "logsumexp"] == names


@st.composite
def laid_out(draw, values):
    """Draws a copy that may be transposed, reversed, strided, byte-swapped or misaligned."""
    dtype = values.dtype.newbyteorder(draw(st.sampled_from("==S")))
    order = draw(st.permutations(range(values.ndim)))
    steps = [draw(st.sampled_from([1, 1, -1, 2, -3])) for _ in order]
    shape = [values.shape[axis] * abs(steps[axis]) for axis in order]
    skipped = draw(st.sampled_from([0, 0, 0, 1]))
    memory = np.zeros(skipped + int(np.prod(shape)) * dtype.itemsize, "u1")
    whole = memory[skipped:].view(dtype).reshape(shape).transpose(np.argsort(order))
    array = whole[(*(slice(None, None, step) for step in steps), ...)]
    array[...] = values
    return array


def arrays(dtype, shape=shapes, elements=None):
    return hnp.arrays(dtype, shape, elements=elements).flatmap(laid_out)


def small(dtype, shape=shapes):
    """Draws whole numbers whose sums are exact in every type."""
    numbers = hnp.arrays("u1", shape, elements=st.integers(0, 1))
    return st.builds(np.ndarray.astype, numbers, dtype).flatmap(laid_out)


def axis_of(data, array):
    axes = max(array.ndim, 1)
    return data.draw(st.none() | st.integers(-axes, axes - 1))


def lines(array, axis):
    return (array.ravel(), 0) if axis is None else (np.atleast_1d(array), axis)


def assert_same(found, expected):
    assert type(found) is np.ndarray
    assert (found.shape, found.dtype.name) == (expected.shape, expected.dtype.name)
    np.testing.assert_array_equal(found, expected)


@given(st.data(), arrays(st.sampled_from(INTEGERS)), st.sampled_from([None, *INTEGERS]))
def test_sums_and_products_of_integers(data, array, dtype):
    axis = axis_of(data, array)
    assert_same(interlace.cumsum(array, axis, dtype), np.cumsum(array, axis, dtype))
    assert_same(interlace.cumprod(array, axis, dtype), np.cumprod(array, axis, dtype))


@given(st.data(), arrays(any_type))
@pytest.mark.filterwarnings("ignore:invalid value")
def test_minima_and_maxima(data, array):
    axis = axis_of(data, array)
    assert_same(interlace.cummin(array, axis), np.minimum.accumulate(*lines(array, axis)))
    assert_same(interlace.cummax(array, axis), np.maximum.accumulate(*lines(array, axis)))


@given(st.data(), st.sampled_from(["f4", "f8"]), st.integers(1, 5000), st.integers(0, 2**32))
def test_float_sums_are_within_the_orders_bound(data, dtype, length, seed):
    array = data.draw(laid_out(np.random.default_rng(seed).normal(size=(length, 3)).astype(dtype)))
    axis = axis_of(data, array)
    error = interlace.cumsum(array, axis) - np.cumsum(array, axis, np.longdouble)
    roundings = 2 * array.size.bit_length()
    assert (abs(error) <= roundings * np.finfo(dtype).eps / 2 * np.cumsum(abs(array), axis)).all()


@given(st.data(), small(any_type), st.none() | any_type, any_type)
def test_out_of_any_type_and_layout(data, array, dtype, out_type):
    array = array[(slice(3),) * array.ndim + (...,)]
    axis = axis_of(data, array)
    expected = np.cumsum(array, axis, dtype, np.zeros(np.cumsum(array, axis).shape, out_type))
    out = data.draw(laid_out(np.ones_like(expected)))
    assert interlace.cumsum(array, axis, dtype, out) is out
    assert_same(out, expected)


def test_out_is_rounded_last():
    out = np.zeros(4, int)
    assert interlace.cumsum([0.5] * 4, out=out).tolist() == [0, 1, 1, 2]


@given(st.integers(0, 40), st.integers(0, 40), st.sampled_from([1, -1]), st.integers(0, 60))
def test_out_may_overlap_the_array(start, out_start, step, count):
    memory = np.arange(100)
    expected = memory.copy()
    expected[out_start:][:count][::step] = np.cumsum(memory[start:][:count])
    interlace.cumsum(memory[start:][:count], out=memory[out_start:][:count][::step])
    assert_same(memory, expected)


def test_out_may_be_the_transpose_or_interleave_with_itself():
    square = np.arange(16).reshape(4, 4)
    expected = np.cumsum(square, 1)
    assert_same(interlace.cumsum(square, 1, out=square.T), expected)
    woven = np.lib.stride_tricks.as_strided(np.zeros(20, int), (3, 2), (16, 24))
    assert_same(
        interlace.cumsum(np.ones((3, 2), int), 0, out=woven), np.cumsum(np.ones((3, 2), int), 0)
    )


def by_loop(line, ufunc, reverse, exclusive, initial):
    line = line[::-1] if reverse else line
    results = ufunc.accumulate(np.concatenate([[initial], line]))
    results = results[:-1] if exclusive else results[1:]
    return results[::-1] if reverse else results


ways = st.fixed_dictionaries(
    {"reverse": st.booleans(), "exclusive": st.booleans(), "initial": st.integers(-9, 9)}
)


@given(st.data(), arrays("i8", hnp.array_shapes(max_side=6)), st.sampled_from(list(UFUNCS)), ways)
def test_every_operator_and_direction(data, array, op, way):
    axis = axis_of(data, array)
    values, along = lines(array, axis)
    expected = np.apply_along_axis(by_loop, along, values, UFUNCS[op], **way)
    assert_same(interlace.scan(array, op, axis, **way), expected)


@given(st.data(), st.lists(st.integers(0, 5)), st.sampled_from(list(UFUNCS)), ways)
def test_segments_however_described(data, lengths, op, way):
    offsets = np.cumsum([0, *lengths])
    array = data.draw(arrays("i8", int(offsets[-1])))
    parts = [by_loop(part, UFUNCS[op], **way) for part in np.split(array, offsets[1:-1])]
    keys = np.repeat(np.arange(len(lengths)), lengths)
    described = {
        "offsets": offsets.astype(data.draw(st.sampled_from(["i2", "u4", "i8"]))),
        "keys": keys.astype(data.draw(st.sampled_from(["u1", "f4", "i8"]))),
        "flags": np.diff(keys, prepend=-1) > 0,
    }
    for kind, marks in described.items():
        found = interlace.scan(array, op, **way, **{kind: data.draw(laid_out(marks))})
        assert_same(found, np.concatenate(parts))


def test_out_may_be_the_keys():
    keys = np.array([1, 1, 2, 2])
    assert interlace.scan([1, 2, 3, 4], keys=keys, out=keys).tolist() == [1, 3, 3, 7]


@given(st.data(), hnp.mutually_broadcastable_shapes(num_shapes=2, min_side=0, max_dims=3), ways)
def test_recurrences_broadcast(data, both, way):
    factors, addends = (data.draw(small(any_type, shape)) for shape in both.input_shapes)
    a, b = np.broadcast_arrays(factors, addends)
    axis = axis_of(data, a)
    (a, along), (b, _) = lines(a, axis), lines(b, axis)
    dtype = np.result_type(a, b)
    expected = np.empty(a.shape, dtype if dtype.kind == "f" else float)
    a, b, results = (
        np.moveaxis(x, along, 0)[:: -1 if way["reverse"] else 1] for x in (a, b, expected)
    )
    y = np.full(a.shape[1:], float(way["initial"]))
    for i in range(len(a)):
        earlier, y = y, a[i] * y + b[i]
        results[i] = earlier if way["exclusive"] else y
    assert_same(interlace.linear_recurrence(factors, addends, axis, **way), expected)
    out = data.draw(laid_out(np.ones_like(expected)))
    assert_same(interlace.linear_recurrence(factors, addends, axis, out=out, **way), expected)


def test_the_inputs_of_a_recurrence_may_be_read_only():
    ones = np.ones(2)
    ones.flags.writeable = False
    found = interlace.linear_recurrence(ones, ones, initial=ones[:1], flags=ones == 0)
    assert found.tolist() == [2, 3]


def test_a_number_takes_the_arrays_dtype():
    assert_same(interlace.linear_recurrence(0.5, np.ones(3, "f4")), np.array([1, 1.5, 1.75], "f4"))
    assert_same(interlace.linear_recurrence(np.full(2, 2, "f4"), 1), np.array([1, 3], "f4"))


@given(st.data(), arrays(any_type))
def test_selection(data, array):
    axis = axis_of(data, array)
    shape = array.shape if axis is None else np.atleast_1d(array).shape[axis]
    condition = data.draw(arrays(any_type, shape))
    expected = np.compress(condition.ravel() != 0, *lines(array, axis))
    assert_same(interlace.select(array, condition, axis), expected)
    out = data.draw(laid_out(np.ones_like(expected)))
    assert_same(interlace.select(array, condition, axis, out), expected)


def test_selection_takes_dim_for_axis():
    assert interlace.select([[1, 2], [3, 4]], [0, 1], dim=1).tolist() == [[2], [4]]
    with pytest.raises(TypeError, match="only one"):
        interlace.select([1], [1], 0, dim=0)


def test_selection_in_place():
    array = np.arange(6)
    interlace.select(array, array % 2, out=array[:3])
    assert array.tolist() == [1, 3, 5, 3, 4, 5]


def test_buffers_memory_maps_and_dlpack(tmp_path):
    class Foreign:
        def __dlpack__(self, **options):
            return values.__dlpack__(**options)

    values = np.arange(4)
    np.save(tmp_path / "a.npy", values)
    for given_as in memoryview(values), np.load(tmp_path / "a.npy", "r"), Foreign(), range(4):
        assert_same(interlace.cumsum(given_as), np.array([0, 1, 3, 6]))


@pytest.mark.parametrize("reverse", [False, True])
def test_a_line_of_several_pieces(reverse):
    count = 2**26 + 1001
    found = interlace.scan(np.ones(count, "i1"), reverse=reverse, exclusive=True, initial=5)
    assert np.array_equal(found[:: -1 if reverse else 1], np.arange(5, count + 5))


@pytest.mark.parametrize("axis", [0, 1])
def test_lines_in_several_pieces(axis):
    values = np.broadcast_to(np.arange(8300.0), (8200, 8300))
    assert np.array_equal(interlace.cumsum(values, axis), np.cumsum(values, axis))
    assert np.array_equal(
        interlace.linear_recurrence(np.ones(8300), values, axis), np.cumsum(values, axis)
    )


def test_a_recurrence_is_as_wide_as_its_out():
    large = np.full(3, 60000, "f2")
    found = interlace.linear_recurrence(1, large, out=np.empty(3))
    assert found.tolist() == np.cumsum(large, out=np.empty(3)).tolist()
