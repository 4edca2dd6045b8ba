"""Registers the operators `scan`, `recurrence_gradients` and `heads` of `torch.ops.interlace`.

Scans import this module when they first need it. A program imports it only to load an exported
model before it has made any scan.
"""

import itertools
from collections.abc import Sequence
from contextlib import AbstractContextManager
from typing import Any

import torch
from torch._functorch.utils import enable_single_level_autograd_function
from torch.autograd import forward_ad
from torch.autograd.function import _SingleLevelFunction

from ._arguments import is_compiling
from ._derivatives import Derivative, apply_to_batch, fitted, recurrence_blanks
from ._frameworks import NUMPY, Array, framework_of, type_name
from ._frameworks.torch_arrays import FRAMEWORK
from ._operators import Operands, Options, ScanOperator

if torch.__version__ < "2.6.dev0":  # PyTorch's version is a string that compares as a version.
    raise ImportError(
        f"gradients and tracing of scans need PyTorch 2.6 or later, not {torch.__version__}"
    )

_library = torch.library.Library("interlace", "DEF")
_library.define(
    "scan(Tensor values, Tensor? factors, Tensor? initial, Tensor? heads, str op, int axis, "
    "str dtype, bool reverse, bool exclusive, Scalar? number) -> Tensor",
    tags=[torch.Tag.pt2_compliant_tag],
)
# An empty tensor stands for a gradient that is not asked for.
_library.define(
    "recurrence_gradients(Tensor gradient, Tensor factors, Tensor? initial, Tensor? heads, str op, "
    "int axis, str dtype, bool reverse, bool exclusive, Scalar? number, Tensor? result, "
    "bool of_initial) -> (Tensor, Tensor, Tensor)",
    tags=[torch.Tag.pt2_compliant_tag],
)
# `heads` waits for the GPU to validate the offsets, so Inductor must leave it out of CUDA graphs.
_WAITS = [torch.Tag.cudagraph_unsafe] if hasattr(torch.Tag, "cudagraph_unsafe") else []
_library.define(
    "heads(Tensor offsets, SymInt length) -> Tensor",
    tags=[torch.Tag.pt2_compliant_tag, *_WAITS],
)
_scan, _heads = torch.ops.interlace.scan.default, torch.ops.interlace.heads.default
_gradients = torch.ops.interlace.recurrence_gradients.default
_OPERANDS = len(Operands._fields)


def _tensor_of(given: Any) -> Array:
    """Keeps the symbolic integers in a list, which torch.tensor would turn into constants."""
    if isinstance(given, list | tuple) and any(isinstance(item, torch.SymInt) for item in given):
        return torch.stack([torch.full((), item, device="cpu") for item in given])
    return torch.tensor(NUMPY.adopt(given).copy(), device="cpu")


class _TorchOperator(ScanOperator):
    is_registered = True
    conjugates = True

    def apply(self, options: Options, operands: Operands) -> Array:
        if is_compiling() or not FRAMEWORK.can_bypass_dispatcher(*operands):
            return _scan(*operands, *options)
        return Scan.apply(*operands, *options, None)

    def recurrence_gradients(
        self, options: Options, operands: Operands, result: Array, of_initial: bool
    ) -> list[Array]:
        if torch._C._are_functorch_transforms_active():
            return Derivative(self, options, operands, result).gradients_by_scans(of_initial)
        may_bypass = not (is_compiling() or torch.is_grad_enabled())
        if may_bypass and FRAMEWORK.can_bypass_dispatcher(*operands, result):
            return _PLAIN.recurrence_gradients(options, operands, result, of_initial)
        found = _gradients(*operands, *options, result, of_initial)
        return list(itertools.compress(found, (True, result is not None, of_initial)))

    def heads_of_offsets(self, offsets: Array, length: int) -> Array:
        return _heads(offsets, length)

    def adopt(self, given: Any, role: str, like: Array, *, may_round: bool = False) -> Array:
        if framework_of(given) is NUMPY:
            if like.is_cuda and getattr(given, "ndim", 0) > 0:
                raise ValueError(f"{role} is on host but the array is on {like.device}")
            return _tensor_of(given).to(like.device)
        if isinstance(given, torch.Tensor) and given.ndim == 0 and given.device != like.device:
            # A copy from the CPU would wait for the GPU, but a product with a scalar does not.
            one = like.new_ones((), dtype=given.dtype)
            given = one * given if given.is_cpu else given.to(like.device)
        self._require_same_device(given, role, like)
        if given.layout is not torch.strided or given.is_nested:
            raise TypeError(f"{role} is sparse or nested; make it dense first")
        return given

    def check_out(self, out: Array, shape: tuple[int, ...], like: Array) -> None:
        self._require_same_device(out, "out", like)
        if FRAMEWORK.needs_gradient(out):
            raise RuntimeError("out requires a gradient, so it cannot be written")
        if tuple(out.shape) != shape:
            raise ValueError(f"out has shape {tuple(out.shape)} but the result has {shape}")

    def has_values(self, array: Array) -> bool:
        return not FRAMEWORK.needs_operator(array)

    def scalar(self, value: complex, dtype: str, like: Array) -> Array:
        return torch.full((), value, dtype=getattr(torch, dtype), device=like.device)

    def computing_on(self, array: Array) -> AbstractContextManager[object]:
        """Under autocast to one 16-bit dtype, PyTorch refuses to concatenate the other."""
        context: AbstractContextManager[object] = torch._C._DisableAutocast()
        return context

    @staticmethod
    def _require_same_device(given: Any, role: str, like: Array) -> None:
        if not isinstance(given, torch.Tensor):
            raise TypeError(f"{role} is a {type_name(given)} but the array is of torch")
        if given.device != like.device:
            raise ValueError(
                f"{role} is on {given.device} but the array is on {like.device}; "
                "move them to one device"
            )


OPERATOR = _TorchOperator(FRAMEWORK)
_PLAIN = ScanOperator(FRAMEWORK)
_PLAIN.conjugates = True


def _split(arguments: tuple[Any, ...]) -> tuple[Options, Operands]:
    return Options(*arguments[_OPERANDS:]), Operands(*arguments[:_OPERANDS])


# ---- Results ----


def _adopted(array: Array) -> Array:
    return None if array is None else FRAMEWORK.adopt(array)


def _compute(*arguments: Any) -> Array:
    options, operands = _split(arguments)
    return _result_of(options, Operands(*map(_adopted, operands)))


def _result_of(options: Options, operands: Operands) -> Array:
    result = _PLAIN.apply(options, operands).contiguous()
    # Autograd forbids changing a view in place if a function of ours has made it.
    return result.detach() if result._is_view() else result


def _fake_result(*arguments: Any) -> Array:
    options, operands = _split(arguments)
    return operands.values.new_empty(operands.values.shape, dtype=getattr(torch, options.dtype))


def _batched_result(_: object, axes: tuple[int | None, ...], *arguments: Any) -> tuple[Array, int]:
    return apply_to_batch(OPERATOR, *_split(arguments), axes[:_OPERANDS]), 0


def _compute_heads(offsets: Array, length: int) -> Array:
    return _PLAIN.heads_of_offsets(FRAMEWORK.adopt(offsets), length)


def _fake_heads(offsets: Array, length: int) -> Array:
    return offsets.new_empty((length,), dtype=torch.bool)


def _batched_heads(
    _: object, axes: tuple[int, None], offsets: Array, length: int
) -> tuple[Array, int]:
    return torch.stack([_heads(row, length) for row in offsets.unbind(axes[0])]), 0


# ---- Derivatives ----


def _backward(
    options: Options,
    operands: Operands,
    result: Array,
    gradient: Array,
    types: Sequence[Any],
    needs: Sequence[bool],
) -> list[Array]:
    """Returns a gradient or None for each operand, whose shape and dtype are in `types`."""
    found: list[Array] = [None] * _OPERANDS
    derivative = Derivative(OPERATOR, options, operands, result)
    with OPERATOR.computing_on(gradient):
        gradients = derivative.gradients(gradient, of_factors=needs[1], of_initial=needs[2])
    for i in filter(needs.__getitem__, range(_OPERANDS)):
        shape, dtype = types[i]
        found[i] = fitted(OPERATOR, gradients[i], shape, FRAMEWORK.parse_dtype(dtype))
    return found


class _Node(_SingleLevelFunction):  # type: ignore[misc]
    @staticmethod
    def _compiled_autograd_key(ctx: Any) -> tuple[int]:
        """Compiled autograd caches by this key, which only `autograd.Function` would provide."""
        return (ctx._autograd_function_id,)


class Scan(_Node):
    """The operator's node for one level of autograd, as a built-in operator's C++ code makes it.

    The public ways each miss something. `register_autograd` has no forward mode, and gives tangents
    of zero. An `autograd.Function` with `jvp` stops `torch.compile`, is lost by `torch.export`, and
    gives zeros in nested forward mode.
    """

    @staticmethod
    def forward(ctx: Any, *inputs: Any) -> Array:
        """The last input is the dispatcher's state, or None if the call has bypassed it."""
        arguments, state = inputs[:-1], inputs[-1]
        ctx.options, operands = _split(arguments)
        if state is None:
            result = _result_of(ctx.options, operands)
        else:
            keys, has_grad_mode, has_forward_mode = state
            # Autograd has turned both modes off, but the outer transforms of torch.func need them.
            with (
                torch.set_grad_enabled(has_grad_mode),
                forward_ad._set_fwd_grad_enabled(has_forward_mode),
                torch._C._AutoDispatchBelowAutograd(),
            ):
                result = _scan.redispatch(keys & torch._C._after_autograd_keyset, *arguments)
        ctx.types = [None if array is None else (array.shape, array.dtype) for array in operands]
        ctx.set_materialize_grads(False)
        ctx.save_for_forward(*operands, result)
        # What is not saved can be freed, or changed in place, before the backward pass.
        is_linear = ctx.options.op == "sum"
        needs_result = not is_linear or ctx.needs_input_grad[1]
        ctx.save_for_backward(
            None if is_linear else operands.values,
            operands.factors,
            operands.initial if needs_result else None,
            operands.heads,
            result if needs_result else None,
        )
        return result

    @staticmethod
    def backward(ctx: Any, gradient: Array) -> tuple[Array, ...]:
        needs = ctx.needs_input_grad
        if gradient is None:
            return (None,) * len(needs)
        *operands, result = ctx.saved_tensors
        found = _backward(ctx.options, Operands(*operands), result, gradient, ctx.types, needs)
        return *found, *[None] * (len(needs) - _OPERANDS)

    @staticmethod
    def jvp(ctx: Any, *tangents: Array) -> Array:
        # The outer transforms must see this computation, and this level's tangents must stay out.
        with forward_ad._set_fwd_grad_enabled(True):
            *operands, result = (
                None if array is None else forward_ad.unpack_dual(array, level=0).primal
                for array in ctx.saved_tensors
            )
            derivative = Derivative(OPERATOR, ctx.options, Operands(*operands), result)
            with OPERATOR.computing_on(result):
                return derivative.tangent(Operands(*tangents[:_OPERANDS]))


class SimpleRecurrence(_Node):
    """The node for a result of `solve_if_simple`, which has bypassed the dispatcher.

    Only plain reverse mode was on during that call, so the node needs no `jvp`. It saves the same
    tensors as `Scan`, since checkpointing may make one call in both ways.
    """

    @staticmethod
    def forward(ctx: Any, _addends: Array, factors: Array, solved: tuple[Array, Any]) -> Array:
        result, ctx.order = solved
        ctx.set_materialize_grads(False)
        ctx.save_for_backward(factors, result if ctx.needs_input_grad[1] else None)
        return result

    @staticmethod
    def backward(ctx: Any, gradient: Array) -> tuple[Array, ...]:
        if gradient is None:
            return None, None, None
        factors, result = ctx.saved_tensors
        if not is_compiling() and (
            simple := FRAMEWORK.gradients_if_simple(gradient, factors, result, ctx.order)
        ):
            return *simple, None
        axis, reverse, exclusive = ctx.order
        options = Options("sum", axis, FRAMEWORK.dtype_of(gradient), reverse, exclusive)
        types, needs = [(gradient.shape, gradient.dtype)] * 2, (*ctx.needs_input_grad, False)
        found = _backward(options, Operands(None, factors), result, gradient, types, needs)
        return found[0], found[1], None


def _differentiate(keys: Any, *arguments: Any) -> Array:
    state = keys, torch.is_grad_enabled(), torch._C._is_fwd_grad_enabled()
    with enable_single_level_autograd_function():
        return Scan.apply(*arguments, state)


def _padded(found: list[Array], result: Array, of_initial: bool) -> tuple[Array, ...]:
    remaining = iter(found)
    return tuple(
        next(remaining).contiguous() if is_asked else found[0].new_empty(0)
        for is_asked in (True, result is not None, of_initial)
    )


def _compute_gradients(*arguments: Any) -> tuple[Array, ...]:
    (options, operands), (result, of_initial) = _split(arguments[:-2]), arguments[-2:]
    adopted = Operands(*map(_adopted, operands))
    with OPERATOR.computing_on(operands.values):
        found = _PLAIN.recurrence_gradients(options, adopted, _adopted(result), of_initial)
    return _padded(found, result, of_initial)


def _fake_gradients(*arguments: Any) -> tuple[Array, ...]:
    (options, operands), (result, of_initial) = _split(arguments[:-2]), arguments[-2:]
    blanks = recurrence_blanks(OPERATOR, options, operands, result is not None, of_initial)
    found = [operands.values.new_empty(shape, dtype=getattr(torch, name)) for shape, name in blanks]
    return _padded(found, result, of_initial)


def _differentiate_gradients(keys: Any, *arguments: Any) -> tuple[Array, ...]:
    """The kernel has no derivative of its own, so scans take its place where one is needed."""
    (options, operands), (result, of_initial) = _split(arguments[:-2]), arguments[-2:]
    if any(array is not None and FRAMEWORK.needs_gradient(array) for array in (*operands, result)):
        found = Derivative(OPERATOR, options, operands, result).gradients_by_scans(of_initial)
        return _padded(found, result, of_initial)
    with torch._C._AutoDispatchBelowAutograd():
        return tuple(_gradients.redispatch(keys & torch._C._after_autograd_keyset, *arguments))


_library.impl("scan", _compute, "CompositeExplicitAutograd")
_library.impl("scan", _differentiate, "Autograd", with_keyset=True)
torch.library.register_fake(_scan, _fake_result, lib=_library)
torch.library.register_vmap(_scan, _batched_result, lib=_library)
_library.impl("recurrence_gradients", _compute_gradients, "CompositeExplicitAutograd")
_library.impl("recurrence_gradients", _differentiate_gradients, "Autograd", with_keyset=True)
torch.library.register_fake(_gradients, _fake_gradients, lib=_library)
_library.impl("heads", _compute_heads, "CompositeExplicitAutograd")
torch.library.register_fake(_heads, _fake_heads, lib=_library)
torch.library.register_vmap(_heads, _batched_heads, lib=_library)
