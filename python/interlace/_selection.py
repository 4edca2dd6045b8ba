"""Stream compaction."""

import functools
from typing import Any, SupportsIndex

from . import _native
from ._arguments import axis_or_dim, refuse_gradient, resolve_axis
from ._dtypes import real_code_of
from ._frameworks import (
    Array,
    adopt_argument,
    framework_of,
)
from ._results import (
    can_fill,
    check_out,
    deliver,
    may_alias,
)
from ._scanners import with_scanner
from ._waits import wait_for_stream


def select(
    array: Any,
    condition: Any,
    axis: SupportsIndex | None = None,
    out: Array = None,
    *,
    dim: SupportsIndex | None = None,
) -> Array:
    """Returns the elements for which `condition` is nonzero, in order (stream compaction).

    It runs on the device that holds `array`. It waits for the GPU, because the result's shape
    depends on the count, so a CUDA graph cannot capture it.

      - `array` is an array of any framework and dtype that `scan` takes.
      - `condition` has the array's shape, or is flat with one value for each element.
      - `axis` selects whole slices along that axis instead, by the framework's own indexing.
        `condition` then has one value for each slice. `dim` is another name for `axis`.
      - `out` is an array to fill and return. It must have exactly the result's shape.

    Raises `ValueError` for a wrong shape, `TypeError` for an unsupported dtype, and `RuntimeError`
    for a tensor that requires a gradient.
    """
    if dim is not None:
        axis = axis_or_dim(axis, dim)
    framework = framework_of(array)
    device_index = framework.device_index(array)
    array = framework.adopt(array)
    flags = adopt_argument(condition, "condition", framework, device_index)
    refuse_gradient(framework, "select", array)
    name = framework.dtype_of(array)
    code = real_code_of(name, "the array")
    flag_code = real_code_of(framework.dtype_of(flags), "condition")
    values, along = resolve_axis(array, axis, framework)
    shapes = [(values.shape[along],), *([tuple(array.shape)] if values.ndim == 1 else [])]
    if tuple(flags.shape) not in shapes:
        raise ValueError(f"condition has shape {tuple(flags.shape)}, and must have {shapes[-1]}")

    # The waits inside the library and the framework would not notice a signal.
    wait_for_stream(device_index, framework.stream(device_index))
    if values.ndim > 1:
        result = framework.take(values, along, flags)
        if out is not None:
            check_out(out, result.shape, framework, device_index)
        return deliver(result, out, framework)

    values, flags = framework.packed(values), framework.packed(flags)
    source, mask = framework.export(values), framework.export(flags)
    run = functools.partial(
        with_scanner, _native.select, device_index, framework.stream(device_index)
    )
    shape = (run(True, None, source, code, mask, flag_code),)
    if out is not None:
        check_out(out, shape, framework, device_index)
    is_direct = all(
        can_fill(out, name, framework, apart_from=other, packed=True) for other in (source, mask)
    ) and not any(may_alias(out, framework, other, framework) for other in (values, flags))
    result = out if is_direct else framework.empty_on_same_device(values, shape, name, device_index)
    if shape != (0,):
        run(not framework.has_streams, framework.export(result), source, code, mask, flag_code)
    return deliver(result, out, framework)
