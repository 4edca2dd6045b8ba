"""Turns a public call's arguments into the operator's. It reads no values of traced arrays."""

import math
from typing import Any, NamedTuple, SupportsIndex

import numpy as np

from ._arguments import (
    Op,
    check_offsets,
    codes,
    initial_number,
    one_kind_of_segments,
    refuse_gradient,
    resolve_axis,
    result_dtype,
)
from ._dtypes import (
    CODES,
    COMPLEX,
    FLOATS,
    INEXACT,
    SIGNED,
    WIDENINGS,
    bytes_of,
    code_of,
    real_code_of,
)
from ._frameworks import Array, framework_of
from ._operators import Operands, Options, ScanOperator, broadcasts
from ._results import deliver


def is_initial_array(operator: ScanOperator, initial: Any) -> bool:
    """Returns whether `initial` is an operand. Otherwise it is None, or is read as one number."""
    if initial is None or operator.framework.is_number(initial):
        return False
    return np.ndim(initial) > 0 or (
        operator.is_registered and framework_of(initial) is operator.framework
    )


def number_option(initial: Any, dtype: str) -> complex:
    """Returns `initial` as a Python number, which a framework's graph can hold."""
    number = initial_number(initial)
    if dtype in COMPLEX:
        return complex(number)
    if dtype in FLOATS and not isinstance(number, complex):
        return float(number)
    bytes_of(number, dtype)  # This refuses a number that the dtype cannot hold.
    return int(number)


def with_axes(array: Array, axes: int) -> Array:
    """Adds leading axes of length 1, as broadcasting would."""
    return array if array.ndim == axes else array[(None,) * (axes - array.ndim)]


def _shape_broadcasts(shape: tuple[int, ...], to: tuple[int, ...]) -> bool:
    pairs = zip(reversed(shape), reversed(to), strict=False)
    return len(shape) <= len(to) and all(broadcasts(*pair) for pair in pairs)


def _require_integers_to_fit(operator: ScanOperator, initial: Array, dtype: str) -> None:
    given = operator.framework.dtype_of(initial)
    if dtype in INEXACT or (given, dtype) in WIDENINGS or 0 in initial.shape:
        return
    if not operator.has_values(initial) or (given in FLOATS and initial.ndim > 0):
        raise TypeError(f"initial has dtype {given}, and must be converted to the result's {dtype}")
    for extreme in initial.min(), initial.max():
        bytes_of(initial_number(extreme), dtype)


def initial_operand(
    operator: ScanOperator, initial: Any, values: Array, axis: int, dtype: str
) -> Array:
    """Returns an `initial` array in `dtype`, with the axes of `values`."""
    initial = operator.adopt(initial, "initial", values, may_round=True)
    code_of(given := operator.framework.dtype_of(initial), "initial")
    if given in COMPLEX and dtype not in COMPLEX:
        raise TypeError(f"initial has dtype {given}, and cannot be complex for a result of {dtype}")
    before, after = tuple(values.shape[:axis]), tuple(values.shape[axis + 1 :])
    has_axis = initial.ndim == values.ndim
    lines = (*before, 1, *after) if has_axis else (*before, *after)
    if not _shape_broadcasts(initial.shape, lines):
        raise ValueError(
            f"initial must be one value, or one for each line in the shape {(*before, *after)}, "
            f"and has shape {tuple(initial.shape)}"
        )
    _require_integers_to_fit(operator, initial, dtype)
    if not has_axis:
        initial = with_axes(initial, values.ndim - 1)[(slice(None),) * axis + (None,)]
    return operator.convert(initial, dtype)


def heads_operand(
    operator: ScanOperator, segments: dict[str, Array], values: Array, axis: int
) -> Array:
    """Returns the heads that `flags`, `keys` or `offsets` describe, or None if none is given."""
    if all(given is None for given in segments.values()):
        return None
    framework, length = operator.framework, values.shape[axis]
    kind, given = one_kind_of_segments(segments)
    array = operator.adopt(given, kind, values)
    dtype = framework.dtype_of(array)
    real_code_of(dtype, kind)
    if kind == "offsets":
        array = operator.heads_of_offsets(check_offsets(array, length, framework), length)
    elif values.ndim == 1 and math.prod(array.shape) == length:
        array = array.reshape(length)
    shape = tuple(array.shape)
    if array.ndim == 1:
        array = array[(None,) * axis + (slice(None),) + (None,) * (values.ndim - axis - 1)]
    has_every_step = array.ndim == values.ndim and array.shape[axis] == length
    if not (has_every_step and _shape_broadcasts(array.shape, values.shape)):
        raise ValueError(
            f"{kind} has shape {shape}, for {length} elements along axis {axis} of the shape "
            f"{tuple(values.shape)}; it must be flat, or have that shape with 1 for shared axes"
        )
    if kind == "keys":
        bits = array
        if dtype not in (*SIGNED, "bool"):
            bits = array.view(getattr(operator.xp, f"int{8 * array.itemsize}"))
        return bits != operator.xp.roll(bits, 1, axis)
    return array if framework.dtype_of(array) == "bool" else array != 0


def _indices_of(operator: ScanOperator, extrema: Array, values: Array, axis: int) -> Array:
    """Returns the index of the latest element that each running extremum equals, or NaN."""
    xp, dtype = operator.xp, operator.framework.parse_dtype("int64")
    values = operator.convert(values, operator.framework.dtype_of(extrema))
    is_record = values == extrema
    if operator.framework.dtype_of(values) in FLOATS:
        is_record |= xp.isnan(values)
    # A scan of ones counts on any device, and to a symbolic length.
    ones = xp.broadcast_to(operator.scalar(1, dtype, values), (values.shape[axis],))
    indices = operator.apply(Options("sum", 0, dtype, exclusive=True), Operands(ones))
    indices = indices[(slice(None),) + (None,) * (values.ndim - axis - 1)]
    return operator.apply(Options("max", axis, dtype), Operands(xp.where(is_record, indices, 0)))


class Extrema(NamedTuple):
    values: Array
    indices: Array


def scan(
    operator: ScanOperator,
    array: Any,
    op: Op,
    axis: SupportsIndex | None,
    dtype: Any,
    out: Array,
    *,
    reverse: bool = False,
    exclusive: bool = False,
    initial: Any = None,
    include_initial: bool = False,
    return_indices: bool = False,
    **segments: Array,
) -> Array:
    framework = operator.framework
    values, axis = resolve_axis(operator.adopt(array, "the array", array), axis, framework)
    if out is not None:
        shape = list(values.shape)
        shape[axis] += include_initial
        operator.check_out(out, tuple(shape), values)
        refuse_gradient(framework, "a scan with out=", values, initial)
    given = framework.dtype_of(values)
    wanted = result_dtype(framework, values, given, op, dtype, out)
    read_code = codes(given, wanted, op)[0]
    if wanted not in INEXACT:
        refuse_gradient(framework, f"a scan in {wanted}", values, initial)

    options = Options(op, axis, wanted, bool(reverse), bool(exclusive))
    with operator.computing_on(values):
        if is_initial_array(operator, initial):
            initial = initial_operand(operator, initial, values, axis, wanted)
        elif initial is not None:
            options, initial = options._replace(number=number_option(initial, wanted)), None
        if read_code != CODES[given]:
            values = framework.convert(values, wanted)
        heads = heads_operand(operator, segments, values, axis)
        result = operator.apply(options, Operands(values, None, initial, heads))
        if include_initial:
            # Summing no elements gives the shape and sharding of one step, even of empty lines.
            like = result[(slice(None),) * axis + (slice(0),)].sum(axis=axis, keepdims=True)
            first = operator.xp.full_like(like, int(op == "prod"), dtype=result.dtype)
            result = operator.xp.concatenate([first, result], axis)
        # The indices come first, since `out` may be the array.
        indices = _indices_of(operator, result, values, axis) if return_indices else None
        result = deliver(result, out, framework)
        return Extrema(result, indices) if return_indices else result
