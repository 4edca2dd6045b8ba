"""The scans that have NumPy's and PyTorch's names, and their fast path."""

import functools
from typing import Any, SupportsIndex

import numpy as np

from . import _native
from ._arguments import (
    HALF_FLOATS,
    OPS,
    Op,
    axis_or_dim,
    codes,
    default_dtype,
    is_compiling,
    is_tensor,
    resolve_axis,
    result_dtype,
)
from ._frameworks import (
    Array,
    Framework,
    framework_of,
)
from ._results import (
    check_out,
)
from ._scanners import with_scanner
from ._scans import general_scan, scan


@functools.cache
def _default_types(
    framework: Framework, dtype: Any, op: Op
) -> tuple[str, int, "_native.ScanOptions"]:
    given = framework.parse_dtype(dtype)
    wanted = default_dtype(given, op, framework)
    read_code, wanted_code, op_code = codes(given, wanted, op)
    return wanted, read_code, (wanted_code, op_code, False, False, None)


def _accumulate(
    array: Any,
    op: Op,
    axis: SupportsIndex | None,
    dtype: Any,
    out: Array,
    dim: SupportsIndex | None,
) -> Array:
    """Runs a plain scan, by a fast path that saves 1 to 2 us if there is no `dtype` or `out`.

    That path needs no conversion, since default dtypes only widen. JAX does not take it, because
    its default dtypes may change.
    """
    if dim is not None:
        axis = axis_or_dim(axis, dim)
    if dtype is not None or out is not None or is_compiling():
        return scan(array, op, axis, dtype, out)
    framework = framework_of(array)
    if (result := framework.scan_if_simple(array, OPS[op], axis)) is not None:
        return result
    if framework.needs_operator(array) or not framework.has_streams:
        return scan(array, op, axis)
    device_index = framework.device_index(array)
    values, axis = resolve_axis(framework.adopt(array), axis, framework)
    wanted, code, options = _default_types(framework, values.dtype, op)
    if wanted in HALF_FLOATS and framework.dtype_under_autocast(values, op):
        return scan(values, op, axis)
    result = framework.empty_like(values, wanted, device_index)
    target, source = framework.export(result), framework.export(values)
    stream = framework.stream(device_index)
    with_scanner(
        _native.scan, device_index, stream, False, target, source, code, options, axis, None
    )
    return result


def cumsum(
    array: Any,
    axis: SupportsIndex | None = None,
    dtype: Any = None,
    out: Array = None,
    *,
    dim: SupportsIndex | None = None,
) -> Array:
    """Returns the running sums along `axis`, or of the flattened array, as `numpy.cumsum` does.

    This is `scan(array, "sum", axis, dtype, out)`, which describes the arguments and errors. Floats
    have the same bits on every device.
    """
    return _accumulate(array, "sum", axis, dtype, out, dim)


def cumprod(
    array: Any,
    axis: SupportsIndex | None = None,
    dtype: Any = None,
    out: Array = None,
    *,
    dim: SupportsIndex | None = None,
) -> Array:
    """Returns the running products along `axis`, or of the flattened array, as `numpy.cumprod`.

    This is `scan(array, "prod", axis, dtype, out)`, which describes the arguments and errors.
    Floats have the same bits on every device.
    """
    return _accumulate(array, "prod", axis, dtype, out, dim)


def _with_indices(
    array: Any,
    op: Op,
    axis: SupportsIndex | None,
    dtype: Any,
    out: Array,
    dim: SupportsIndex | None,
) -> Array:
    axis = axis if dim is None else axis_or_dim(axis, dim)
    general = general_scan(is_compiling() and is_tensor(array), array)
    return general(array, op, axis, dtype, out, return_indices=True)


def cummin(
    array: Any,
    axis: SupportsIndex | None = None,
    dtype: Any = None,
    out: Array = None,
    *,
    dim: SupportsIndex | None = None,
    return_indices: bool = False,
) -> Array:
    """Returns the running minima along `axis`, or of the flattened array.

    This is `scan(array, "min", axis, dtype, out)`, which describes the arguments and errors. The
    default dtype is the array's. Every result from a NaN onwards is NaN.

    With `return_indices` it returns a pair, as `torch.cummin` does: `values` has the results, and
    `indices` the int64 index along the axis of the element that each one copies. Among equal
    elements or NaNs that is the latest.
    """
    run = _with_indices if return_indices else _accumulate
    return run(array, "min", axis, dtype, out, dim)


def cummax(
    array: Any,
    axis: SupportsIndex | None = None,
    dtype: Any = None,
    out: Array = None,
    *,
    dim: SupportsIndex | None = None,
    return_indices: bool = False,
) -> Array:
    """Returns the running maxima along `axis`, or of the flattened array.

    This is `scan(array, "max", axis, dtype, out)`, which describes the arguments and errors. The
    default dtype is the array's. Every result from a NaN onwards is NaN.

    With `return_indices` it returns a pair, as `torch.cummax` does: `values` has the results, and
    `indices` the int64 index along the axis of the element that each one copies. Among equal
    elements or NaNs that is the latest.
    """
    run = _with_indices if return_indices else _accumulate
    return run(array, "max", axis, dtype, out, dim)


def logcumsumexp(
    array: Any,
    axis: SupportsIndex | None = None,
    dtype: Any = None,
    out: Array = None,
    *,
    dim: SupportsIndex | None = None,
) -> Array:
    """Returns `log(cumsum(exp(array)))` along `axis`, without overflow or underflow on the way.

    This is `scan(array, "logsumexp", axis, dtype, out)`, which describes the arguments and errors.
    An element of minus infinity adds nothing, and has a gradient of zero. The results have the same
    bits on every device.
    """
    return scan(array, "logsumexp", axis, dtype, out, dim=dim)


def _cumulative(
    array: Any, op: Op, axis: SupportsIndex | None, dtype: Any, out: Array, include_initial: bool
) -> Array:
    compiles = is_compiling() and is_tensor(array)
    if axis is None and (axes := array.ndim if compiles else np.ndim(array)) > 1:
        raise ValueError(f"the array has {axes} axes, so axis must be given")
    if not include_initial:
        return _accumulate(array, op, axis, dtype, out, None)
    if (
        compiles
        or (framework := framework_of(array)).name == "jax"
        or framework.needs_operator(array)
    ):
        return general_scan(compiles, array)(array, op, axis, dtype, out, include_initial=True)

    device_index = framework.device_index(array)
    values, axis = resolve_axis(framework.adopt(array), axis, framework)
    shape = (*values.shape[:axis], values.shape[axis] + 1, *values.shape[axis + 1 :])
    if out is not None:
        check_out(out, shape, framework, device_index)
    given = framework.dtype_of(values)
    wanted = result_dtype(framework, values, given, op, dtype, out)
    codes(given, wanted, op)
    result = framework.empty(shape, wanted, device_index) if out is None else out
    before = (slice(None),) * axis
    # The scan comes first, since the identity may replace an element of the array.
    scan(values, op, axis, wanted, result[(*before, slice(1, None))])
    identity = framework.scalar(int(op == "prod"), wanted, device_index)
    framework.assign(result[(*before, slice(1))], identity)
    return result


def cumulative_sum(
    array: Any,
    /,
    *,
    axis: SupportsIndex | None = None,
    dtype: Any = None,
    out: Array = None,
    include_initial: bool = False,
    dim: SupportsIndex | None = None,
) -> Array:
    """Returns the running sums along `axis`, as the array API standard defines them.

    It differs from `cumsum` in two ways. An array with several axes needs `axis`. With
    `include_initial`, each line of the result is one element longer and begins with 0.
    """
    axis = axis if dim is None else axis_or_dim(axis, dim)
    return _cumulative(array, "sum", axis, dtype, out, include_initial)


def cumulative_prod(
    array: Any,
    /,
    *,
    axis: SupportsIndex | None = None,
    dtype: Any = None,
    out: Array = None,
    include_initial: bool = False,
    dim: SupportsIndex | None = None,
) -> Array:
    """Returns the running products along `axis`, as the array API standard defines them.

    It differs from `cumprod` in two ways. An array with several axes needs `axis`. With
    `include_initial`, each line of the result is one element longer and begins with 1.
    """
    axis = axis if dim is None else axis_or_dim(axis, dim)
    return _cumulative(array, "prod", axis, dtype, out, include_initial)
