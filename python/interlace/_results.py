"""Where a call's results go: to a new array, straight to `out`, or to `out` by way of a new one."""

from . import _native
from ._frameworks import Array, Framework, require_together


def check_out(out: Array, shape: tuple[int, ...], framework: Framework, place: int) -> None:
    require_together(out, "out", framework, place)
    framework.begin_writing(out)
    if tuple(out.shape) != tuple(shape):
        raise ValueError(f"out has shape {tuple(out.shape)} but the result has {tuple(shape)}")


def can_fill(
    out: Array,
    dtype: str,
    framework: Framework,
    *,
    may_be: object = None,
    apart_from: object = None,
    packed: bool = False,
) -> bool:
    """`may_be` and `apart_from` are exported inputs."""
    return (
        out is not None
        and framework.dtype_of(out) == dtype
        and framework.can_export(out)
        and _native.can_fill(packed, framework.export(out), may_be, apart_from)
    )


def deliver(result: Array, out: Array, framework: Framework) -> Array:
    if out is None or out is result:
        return result
    framework.assign(out, result)
    return out
