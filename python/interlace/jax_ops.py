"""Registers the operator as a primitive of JAX, and the library as a target of XLA's custom calls.

Scans import this module when they first need it. A program imports it only to run an exported
function before it has made any scan.
"""

import contextlib
import functools
import typing
from collections.abc import Sequence
from typing import Any

import jax
import numpy as np
from jax.extend.core import Primitive
from jax.interpreters import ad, batching, mlir

from . import _native
from ._derivatives import Derivative, apply_to_batch, fitted, gradients_by_kernel, recurrence_blanks
from ._devices import _threads
from ._frameworks import NUMPY, Array, framework_of, require_same_values, type_name
from ._frameworks.jax_arrays import FRAMEWORK, HAS_OPERATOR, OPERATOR_NEEDS
from ._jax_stand_ins import stand_in
from ._operators import Backward, Operands, Options, Role, ScanOperator
from ._waits import timeout_seconds

if not HAS_OPERATOR:
    raise ImportError(f"scans cannot be registered with JAX: {OPERATOR_NEEDS}")

_TARGET = "interlace_scan"
# The index of a role is its value of operand_role in native/xla.c.
_ROLES = (None, *typing.get_args(Role), "forward", "backward")

for _platform, _handler in _native.xla_handlers(_threads(), timeout_seconds()).items():
    jax.ffi.register_ffi_target(_TARGET, _handler, platform=_platform)

# A primitive's arguments are arrays, so its parameter `present` says which operands they are.
_primitive = Primitive("interlace_scan")
Present = tuple[bool, ...]

# Older versions of JAX lack the first, and have another name for the second.
_use_mesh = getattr(jax.sharding, "use_abstract_mesh", contextlib.nullcontext)
_mark_varying = (
    functools.partial(jax.lax.pcast, to="varying") if hasattr(jax.lax, "pcast") else jax.lax.pvary
)


def _with_gaps(items: Sequence[Any], present: Present) -> list[Any]:
    remaining = iter(items)
    return [next(remaining) if is_present else None for is_present in present]


def _spread(items: Sequence[Any], present: Present) -> Operands:
    return Operands(*_with_gaps(items, present))


@functools.partial(jax.jit, static_argnums=0, inline=True)
def _bind(options: Options, operands: Operands) -> Array:
    arrays = [array for array in operands if array is not None]
    present = tuple(array is not None for array in operands)
    bind = functools.partial(_primitive.bind, options=options, present=present)
    sharding = jax.typeof(operands.values).sharding
    if sharding.mesh.explicit_axes:
        # The rules and the composition leave the shardings of their own arrays to the compiler.
        with _use_mesh(sharding.mesh):
            return jax.sharding.auto_axes(bind, out_sharding=sharding)(*_varying_alike(arrays))
    return bind(*_varying_alike(arrays))


@functools.partial(jax.jit, static_argnums=(0, 2), inline=True)
def _bind_stand_in(
    primitive: Primitive, given: Sequence[Array], parameters: tuple[tuple[str, Any], ...]
) -> Any:
    arrays = _varying_alike([array for array in given if array is not None])
    present = tuple(array is not None for array in given)
    return primitive.bind(*arrays, present=present, **dict(parameters))


def _has_explicit_sharding(array: Array) -> bool:
    """Only the scan's own primitive can leave such arrays' shardings to the compiler."""
    return bool(jax.typeof(array).sharding.mesh.explicit_axes)


def _varying_axes(array: Array) -> frozenset[str]:
    """Returns the axes of shard_map's mesh along which the array differs between devices."""
    kind = jax.typeof(array)
    return frozenset(kind.mat.varying if hasattr(kind, "mat") else kind.vma)


def _varying_alike(arrays: list[Array]) -> list[Array]:
    """Marks each array as varying wherever any does, as JAX's own functions do.

    JAX then sums the gradient of a shared operand over the devices.
    """
    axes = frozenset().union(*map(_varying_axes, arrays))
    return [
        _mark_varying(array, tuple(added)) if (added := axes - _varying_axes(array)) else array
        for array in arrays
    ]


def _call_target(
    results: list[Any], inputs: list[Array], options: Options, role: str | None, **further: int
) -> list[Array]:
    _, op_code, exclusive, reverse, first = options.for_library(FRAMEWORK.dtype_of(inputs[0]))
    initial, initial_rest = np.frombuffer((first or b"").ljust(16, b"\0"), np.int64)
    attributes = {
        "op": op_code,
        "axis": options.axis,
        "exclusive": exclusive,
        "reverse": reverse,
        "other": _ROLES.index(role),
        "has_initial": first is not None,
        "initial": initial,
        "initial_rest": initial_rest,
        **further,
    }
    # Only the call that finds the heads of offsets is ever under vmap.
    call = jax.ffi.ffi_call(_TARGET, results, vmap_method="sequential")
    numbers = {name: np.int64(value) for name, value in attributes.items()}
    return list(call(*_varying_alike(inputs), **numbers))


class _JaxOperator(ScanOperator):
    is_registered = True

    def apply(self, options: Options, operands: Operands) -> Array:
        return _bind(options, operands)

    def call_library(
        self, options: Options, values: Array, role: Role | None = None, other: Array = None
    ) -> Array:
        result = jax.ShapeDtypeStruct(values.shape, options.dtype)
        if 0 in values.shape:
            return jax.numpy.zeros_like(values, options.dtype)
        arrays = [values] if other is None else [values, other]
        return _call_target([result], arrays, options, role)[0]

    def call_recurrence(
        self,
        options: Options,
        operands: Operands,
        backward: Backward | None = None,
        out: Array = None,
    ) -> list[Array]:
        saved, *blanks, sums_factors = backward or Backward()
        results = [(operands.values.shape, options.dtype), *filter(None, blanks)]
        if 0 in operands.values.shape:
            return [jax.numpy.zeros_like(operands.values, dtype, shape) for shape, dtype in results]
        further = (*operands[1:], saved, *blanks)
        return _call_target(
            [jax.ShapeDtypeStruct(*result) for result in results],
            [array for array in (*operands, saved) if array is not None],
            options,
            "forward" if backward is None else "backward",
            arrays=sum((given is not None) << k for k, given in enumerate(further)),
            sums_factors=sums_factors,
        )

    def recurrence_gradients(
        self, options: Options, operands: Operands, result: Array, of_initial: bool
    ) -> list[Array]:
        if _has_explicit_sharding(operands.values):
            return Derivative(self, options, operands, result).gradients_by_scans(of_initial)
        parameters = ("options", options), ("of_initial", of_initial)
        return list(_bind_stand_in(_gradients_primitive, (*operands, result), parameters))

    def heads_of_offsets(self, offsets: Array, length: int) -> Array:
        if not self.has_values(offsets):
            return super().heads_of_offsets(offsets, length)
        # Offsets that are known are refused now, and the compiled call need not wait for a verdict.
        known = np.asarray(offsets)
        if known[0] != 0 or known[-1] != length or (known[1:] < known[:-1]).any():
            raise ValueError(
                "offsets must begin at 0, never decrease, and end at the number of elements, "
                f"which is {length}; they are {known}"
            )
        return jax.numpy.zeros(length, bool).at[offsets].set(True, mode="drop")

    def adopt(self, given: Any, role: str, like: Array, *, may_round: bool = False) -> Array:
        own = framework_of(given)
        if own is FRAMEWORK:
            # JAX refuses arrays that are committed to different devices, even scalars.
            is_placed = given.ndim == 0 and self.has_values(given) and given.committed
            is_elsewhere = is_placed and self.has_values(like) and given.devices() != like.devices()
            return jax.numpy.asarray(np.asarray(given)) if is_elsewhere else given
        if own is not NUMPY:
            raise TypeError(f"{role} is a {type_name(given)} but the array is of jax")
        if isinstance(given, list | tuple) and not all(map(self.has_values, given)):
            return jax.numpy.array(given)
        source = NUMPY.adopt(given)
        dtype = FRAMEWORK.parse_dtype(source.dtype)
        require_same_values(source, dtype, role, FRAMEWORK, may_round=may_round)
        with jax.ensure_compile_time_eval():
            return jax.numpy.array(source)

    def check_out(self, out: Array, shape: tuple[int, ...], like: Array) -> None:
        if self.has_values(like):
            super().check_out(out, shape, like)
        FRAMEWORK.begin_writing(out)

    def has_values(self, array: Array) -> bool:
        return not isinstance(array, jax.core.Tracer)

    def is_weak(self, array: Array) -> bool:
        return bool(array.weak_type)

    def scalar(self, value: complex, dtype: str, like: Array) -> Array:
        return jax.numpy.asarray(np.array(value, dtype))


OPERATOR = _JaxOperator(FRAMEWORK)


def _compute(*arrays: Array, options: Options, present: Present) -> Array:
    return ScanOperator.apply(OPERATOR, options, _spread(arrays, present))


def _abstract_result(values: Any, *_: Any, options: Options, present: Present) -> Any:
    return values.update(dtype=np.dtype(options.dtype), weak_type=False)


def _jvp(
    arrays: Sequence[Array], tangents: Sequence[Any], *, options: Options, present: Present
) -> tuple[Array, Array]:
    result = _primitive.bind(*arrays, options=options, present=present)
    given = _spread([None if type(t) is ad.Zero else t for t in tangents], present)
    operands = _spread(arrays, present)
    of_factors = given.values if options.op == "prod" else given.factors
    if of_factors is None or _has_explicit_sharding(result):
        return result, Derivative(OPERATOR, options, operands, result).tangent(given)
    if options.op == "sum":
        operands = operands._replace(values=None)
    inputs = (*given, *operands, result)
    return result, _bind_stand_in(_tangent_primitive, inputs, (("options", options),))[0]


def _transpose(
    gradient: Array, *arrays: Any, options: Options, present: Present
) -> list[Array | None]:
    """JAX transposes only sums and recurrences, which are linear in their values and `initial`."""
    operands = _spread(arrays, present)
    if options.op != "sum" or options.number or ad.is_undefined_primal(operands.factors):
        raise TypeError("only a sum, or a recurrence in its addends and initial, is linear")
    if type(gradient) is ad.Zero:
        return [None] * len(arrays)
    known = Operands(None, operands.factors, None, operands.heads)
    gradients = Derivative(OPERATOR, options, known, None).gradients(
        gradient, of_factors=False, of_initial=ad.is_undefined_primal(operands.initial)
    )
    return _cotangents(operands, gradients)


def _cotangents(operands: Operands, gradients: Operands) -> list[Array | None]:
    return [
        fitted(OPERATOR, found, array.aval.shape, array.aval.dtype.name)
        if ad.is_undefined_primal(array)
        else None
        for array, found in zip(operands, gradients, strict=True)
        if array is not None
    ]


def _batched_result(
    arrays: Sequence[Array], axes: Sequence[int | None], *, options: Options, present: Present
) -> tuple[Array, int]:
    return apply_to_batch(OPERATOR, options, _spread(arrays, present), _spread(axes, present)), 0


_primitive.def_impl(_compute)
_primitive.def_abstract_eval(_abstract_result)
ad.primitive_jvps[_primitive] = _jvp
ad.primitive_transposes[_primitive] = _transpose
batching.primitive_batchers[_primitive] = _batched_result
for _platform in "cpu", "cuda":
    mlir.register_lowering(_primitive, mlir.lower_fun(_compute, multiple_results=False), _platform)


# ---- The backward pass of a recurrence ----
# JAX finds gradients by transposing tangents. The tangent of a recurrence is therefore a primitive
# as a whole, whose transpose is the kernel of the backward pass.


def _split_tangent(
    arrays: Sequence[Any], options: Options, present: Present
) -> tuple[Operands, Derivative]:
    *given, result = _with_gaps(arrays, present)
    count = len(Operands._fields)
    return Operands(*given[:count]), Derivative(OPERATOR, options, Operands(*given[count:]), result)


def _tangent(*arrays: Array, options: Options, present: Present) -> list[Array]:
    tangents, derivative = _split_tangent(arrays, options, present)
    return [derivative.tangent(tangents)]


def _transpose_tangent(
    gradients: Sequence[Any], *arrays: Any, options: Options, present: Present
) -> list[Array | None]:
    [gradient] = gradients
    tangents, derivative = _split_tangent(arrays, options, present)
    if type(gradient) is ad.Zero:
        return [None] * len(arrays)
    of_initial = ad.is_undefined_primal(tangents.initial)
    found = _cotangents(
        tangents, derivative.gradients(gradient, of_factors=True, of_initial=of_initial)
    )
    return found + [None] * (len(arrays) - len(found))


def _gradients_by_scans(
    *arrays: Array, options: Options, present: Present, of_initial: bool
) -> list[Array]:
    *operands, result = _with_gaps(arrays, present)
    return Derivative(OPERATOR, options, Operands(*operands), result).gradients_by_scans(of_initial)


def _gradients_by_kernel(
    *arrays: Array, options: Options, present: Present, of_initial: bool
) -> list[Array]:
    *operands, result = _with_gaps(arrays, present)
    return gradients_by_kernel(OPERATOR, options, Operands(*operands), result, of_initial)


def _abstract_gradients(
    *arrays: Any, options: Options, present: Present, of_initial: bool
) -> list[Any]:
    *operands, result = _with_gaps(arrays, present)
    blanks = recurrence_blanks(
        OPERATOR, options, Operands(*operands), result is not None, of_initial
    )
    return [
        arrays[0].update(shape=shape, dtype=np.dtype(dtype), weak_type=False)
        for shape, dtype in blanks
    ]


_tangent_primitive = stand_in(
    "interlace_recurrence_tangent", _tangent, lambda *arrays, **_: [arrays[-1]], _tangent
)
ad.primitive_transposes[_tangent_primitive] = _transpose_tangent
_gradients_primitive = stand_in(
    "interlace_recurrence_gradients", _gradients_by_scans, _abstract_gradients, _gradients_by_kernel
)
