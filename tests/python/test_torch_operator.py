"""The scans as operators of PyTorch: derivatives, transforms, compilation and export."""

import functools
import io
import runpy
from fractions import Fraction
from pathlib import Path

import interlace
import numpy as np
import pytest
from loops import OPS, WAYS, call, name_of_way, problem

torch = pytest.importorskip("torch")
checkpoint = pytest.importorskip("torch.utils.checkpoint").checkpoint
make_fx = pytest.importorskip("torch.fx.experimental.proxy_tensor").make_fx
pytestmark = pytest.mark.filterwarnings("ignore::DeprecationWarning", "ignore::FutureWarning")


@pytest.fixture(params=["cpu", "cuda"])
def device(request):
    if request.param == "cuda" and not torch.cuda.is_available():
        pytest.skip("PyTorch has no GPU")
    torch.manual_seed(1)
    return request.param


def tensors(device, *arguments):
    *floats, flags = (torch.tensor(array, device=device) for array in problem(*arguments))
    return *(tensor.requires_grad_() for tensor in floats), flags


def mixture(values, factors, initial, flags):
    state = interlace.linear_recurrence(factors.tanh(), values, dim=1, initial=initial)
    products = interlace.scan(state, "prod", 1, flags=flags, exclusive=True, initial=0.5)
    sums = interlace.cumulative_sum(interlace.cummax(values, -2), axis=1, include_initial=True)
    return products + sums[:, 1:] + interlace.linear_recurrence(0.5, values, 1, reverse=True)


def results_and_gradients(function, arguments):
    result = function(*arguments)
    return result, torch.autograd.grad(result.square().sum(), arguments[:3])


@pytest.mark.parametrize("has_segments", [False, True])
@pytest.mark.parametrize("way", WAYS, ids=name_of_way)
@pytest.mark.parametrize("op", OPS)
def test_derivatives_match_differences(device, op, way, has_segments):
    *inputs, flags = tensors(device)

    def function(values, factors, initial):
        return call(
            op, values, factors, initial=initial, flags=flags if has_segments else None, **way
        )

    torch.autograd.gradcheck(function, inputs, check_forward_ad=True, fast_mode=True)
    torch.autograd.gradgradcheck(function, inputs, check_fwd_over_rev=True, fast_mode=True)


@pytest.mark.parametrize("initial", [None, 0.25])
@pytest.mark.parametrize("op", OPS)
def test_broadcast_factors_and_batched_gradients(device, op, initial):
    values, factors, _, _ = tensors(device)
    torch.autograd.gradcheck(
        functools.partial(call, op, initial=initial),
        (values, factors[0, 0].detach().requires_grad_()),
        check_forward_ad=True,
        check_batched_grad=True,
        check_batched_forward_grad=True,
        fast_mode=True,
    )


@pytest.mark.parametrize("outer", ["jacfwd", "jacrev"])
@pytest.mark.parametrize("inner", ["jacfwd", "jacrev"])
def test_second_derivatives_of_products_at_zeros(device, inner, outer):
    x = torch.tensor([2.0, 0, 0, 3], device=device)
    outer, inner = getattr(torch.func, outer), getattr(torch.func, inner)
    hessian = outer(inner(lambda x: interlace.cumprod(x).sum()))(x)
    assert hessian.tolist() == [[0, 1, 0, 0], [1, 0, 8, 0], [0, 8, 0, 0], [0, 0, 0, 0]]


def test_equal_extremes_and_nans_get_pytorchs_gradients(device):
    x = torch.tensor([-np.inf, 1, 1, 0, 2, np.nan, 5, np.nan, 1], device=device, requires_grad=True)
    weights = torch.arange(1.0, 10, device=device)
    for ours, theirs in (interlace.cummax, torch.cummax), (interlace.cummin, torch.cummin):
        found, expected = (torch.autograd.grad(y, x, weights) for y in (ours(x), theirs(x, 0)[0]))
        assert torch.equal(*found, *expected)


@pytest.mark.parametrize("way", WAYS, ids=name_of_way)
@pytest.mark.parametrize("op", ["sum", "prod", "recurrence"])
def test_derivatives_of_complex_scans(device, op, way):
    real, imaginary, initial, flags = (tensor.detach() for tensor in tensors(device))
    real[0, 3, 0] = 0  # The imaginary part is 0 there too.
    inputs = torch.complex(real, imaginary).requires_grad_(), (initial * 1j).requires_grad_()

    def function(values, initial):
        segments = call(op, values.conj(), values, initial=initial, flags=flags, **way)
        return segments + call(
            op, values.real, values.imag, dtype=values.dtype, initial=1 + 2j, **way
        )

    torch.autograd.gradcheck(function, inputs, check_forward_ad=True, fast_mode=True)
    torch.autograd.gradgradcheck(function, inputs, check_fwd_over_rev=True, fast_mode=True)


def test_a_complex_recurrence_compiles_with_real_and_constant_factors(device):
    def ours(factors, values):
        return interlace.linear_recurrence(0.5j, interlace.linear_recurrence(factors, values, 0), 0)

    def by_loop(factors, values):
        states = [(0, 0)]
        for value in values:
            inner = factors * states[-1][0] + value
            states.append((inner, 0.5j * states[-1][1] + inner))
        return torch.stack([outer for _, outer in states[1:]])

    leaves = (
        torch.rand(3, device=device, requires_grad=True),
        torch.randn(40, 3, dtype=torch.complex64, device=device, requires_grad=True),
    )
    results = torch.compile(ours, fullgraph=True, backend="aot_eager")(*leaves), by_loop(*leaves)
    found, expected = ((y, torch.autograd.grad(y.abs().sum(), leaves)) for y in results)
    torch.testing.assert_close(found, expected, rtol=1e-4, atol=1e-4)


def test_the_gradient_of_a_long_16_bit_logcumsumexp_does_not_overflow(device):
    x = torch.zeros(300_000, dtype=torch.float16, device=device, requires_grad=True)
    wide = x.detach().double().requires_grad_()
    interlace.logcumsumexp(x).sum().backward()
    torch.logcumsumexp(wide, 0).sum().backward()
    torch.testing.assert_close(x.grad, wide.grad.half())


def test_a_finite_mask_does_not_inflate_the_gradient_of_logcumsumexp(device):
    x = torch.tensor([-1e9] * 1000 + [0.0], device=device, requires_grad=True)
    interlace.logcumsumexp(x, 0).sum().backward()
    # Each result's derivatives add up to 1.
    assert x.grad.sum().item() == pytest.approx(1001, rel=1e-4)
    assert x.grad.max() < 8


@pytest.mark.parametrize("zeros", [[0], [0, 1], [2], [2, 97]])
@pytest.mark.parametrize("reverse", [False, True])
@pytest.mark.parametrize("exclusive", [False, True])
def test_zeros_remove_products_that_overflow_from_gradients(device, zeros, reverse, exclusive):
    x = torch.arange(1, 101, device=device) / 2
    x[zeros] = 0
    x = x.flip(0) if reverse else x

    def gradients(dtype):
        inputs = [x.to(dtype).requires_grad_(), x.new_ones((), dtype=dtype).requires_grad_()]
        options = {"reverse": reverse, "exclusive": exclusive, "initial": inputs[1]}
        found = torch.autograd.grad(interlace.scan(inputs[0], "prod", **options).sum(), inputs)
        return [gradient.float() for gradient in found]

    torch.testing.assert_close(gradients(torch.float32), gradients(torch.float64))


def test_tensors_in_a_list_are_not_detached():
    with torch.autograd.forward_ad.dual_level():
        dual = torch.autograd.forward_ad.make_dual(torch.tensor(1.0), torch.tensor(1.0))
        with pytest.raises(TypeError, match=r"torch\.stack"):
            interlace.linear_recurrence([dual] * 3, torch.ones(3))
    with pytest.raises(TypeError, match=r"torch\.stack"):
        interlace.cumsum([[torch.tensor(1.0, requires_grad=True)]])


def test_a_mask_of_bools_leaves_bfloat16_as_it_is(device):
    x = torch.ones(3, dtype=torch.bfloat16, device=device)
    result = interlace.linear_recurrence(x > 0, x)
    assert (result.dtype, result.tolist()) == (torch.bfloat16, [1, 2, 3])


def test_extrema_with_indices_have_the_names_that_pytorch_gives_them(device):
    x = torch.tensor([1.0, 3.0, 2.0], device=device)
    call = functools.partial(interlace.cummax, dim=0, return_indices=True)
    for function in call, torch.compile(call, backend="aot_eager", fullgraph=True):
        found = function(x)
        assert (found.values.tolist(), found.indices.tolist()) == ([1, 3, 3], [0, 1, 1])


def test_the_gradient_of_a_long_logcumsumexp_does_not_drift(device):
    x = torch.zeros(300_000, device=device, requires_grad=True)
    wide = x.detach().double().requires_grad_()
    interlace.logcumsumexp(x).sum().backward()
    torch.logcumsumexp(wide, 0).sum().backward()
    torch.testing.assert_close(x.grad, wide.grad.float(), rtol=5e-4, atol=0)


def test_masked_and_distant_logarithms_have_finite_derivatives(device):
    x = torch.tensor([-np.inf, -np.inf, -1e4, -np.inf, 1e4, 1e4], device=device).double()

    def total(x):
        return interlace.logcumsumexp(x).sum()

    torch.testing.assert_close(torch.func.grad(total)(x), x.new_tensor([0, 0, 2, 0, 1.5, 0.5]))
    expected = torch.block_diag(x.new_zeros(4, 4), x.new_tensor([[1, -1], [-1, 1]]) / 4)
    torch.testing.assert_close(torch.func.hessian(total)(x), expected)


def test_indices_logarithms_and_complex_sums_under_transforms(device):
    def through(cummax, logcumsumexp, cumsum):
        def function(x):
            extrema, indices = cummax(x, -1)
            return logcumsumexp(extrema, -1) * indices + cumsum(x * 1j, -1).imag

        return function

    with_indices = functools.partial(interlace.cummax, return_indices=True)
    ours = through(with_indices, interlace.logcumsumexp, interlace.cumsum)
    theirs = through(torch.cummax, torch.logcumsumexp, torch.cumsum)
    compiled = torch.compile(ours, fullgraph=True, dynamic=True, backend="aot_eager")
    for function, length in (compiled, 5), (compiled, 9), (torch.func.vmap(ours), 7):
        x = torch.randn(3, length, device=device, requires_grad=True)
        found, expected = ((y, torch.autograd.grad(y.sum(), x)) for y in (function(x), theirs(x)))
        torch.testing.assert_close(found, expected)


@pytest.mark.parametrize("way", WAYS, ids=name_of_way)
@pytest.mark.parametrize("op", OPS)
def test_nothing_leaks_between_segments_or_lines(device, op, way):
    flags = torch.tensor([0, 0, 1, 0, 0, 1, 0], device=device)
    is_spoiled = torch.tensor([[0, 0, 1, 1, 1, 0, 0], [0] * 7], device=device).bool()
    clean = torch.randn(3, 2, 7, device=device)

    def derivatives(values, factors, direction):
        function = functools.partial(call, op, flags=flags, **way)
        result, tangent = torch.func.jvp(function, (values, factors), (direction, direction))
        gradients = torch.func.vjp(function, values, factors)[1](direction)
        return torch.stack([result, tangent, *gradients])[:, ~is_spoiled]

    expected = derivatives(*clean)
    for poison in np.nan, np.inf, 3e38:
        assert torch.equal(derivatives(*clean.masked_fill(is_spoiled, poison)), expected)


@pytest.mark.parametrize(
    "axes", [(0, 0, 0, 0), (None, 3, None, None), (None, None, 1, None), (None, None, None, 2)]
)
def test_vmap_of_any_operand(device, axes):
    first = [tensor.detach() for tensor in tensors(device)]
    second = [
        tensor if axis is None else tensor.flip(0) for tensor, axis in zip(first, axes, strict=True)
    ]
    batch = [
        a if axis is None else torch.stack([a, b], axis)
        for a, b, axis in zip(first, second, axes, strict=True)
    ]
    gradient = torch.func.grad(lambda *arguments: mixture(*arguments).sum(), 1)
    for function in mixture, gradient:
        expected = torch.stack([function(*first), function(*second)])
        torch.testing.assert_close(torch.func.vmap(function, axes)(*batch), expected)


def test_vmap_of_keys_and_offsets(device):
    ones = torch.ones(3, device=device)
    for kind, rows in ("keys", [[1, 2, 2], [1, 1, 2]]), ("offsets", [[0, 1, 3], [0, 2, 3]]):
        sums = torch.func.vmap(lambda row, kind=kind: interlace.scan(ones, **{kind: row}))
        assert sums(torch.tensor(rows, device=device)).tolist() == [[1, 1, 2], [1, 2, 1]]


@pytest.mark.parametrize("dtype", [torch.bfloat16, torch.float16])
@pytest.mark.parametrize("op", OPS)
def test_gradients_of_16_bit_floats(device, op, dtype):
    *inputs, flags = tensors(device)
    narrow = [tensor.detach().to(dtype).requires_grad_() for tensor in inputs]
    wide = [tensor.detach().double().requires_grad_() for tensor in narrow]
    for values, factors, initial in narrow, wide:
        result = call(op, values, factors, initial=initial, flags=flags)
        assert result.dtype == values.dtype
        result.sum().backward()
    for found, exact in zip(narrow, wide, strict=True):
        if exact.grad is not None:
            torch.testing.assert_close(found.grad, exact.grad.to(dtype), atol=0.03, rtol=0.03)


@pytest.mark.parametrize("way", WAYS, ids=name_of_way)
@pytest.mark.parametrize("factor_shape", [(2, 70, 3), (3,), (70, 1), ()], ids=str)
def test_the_backward_kernel_agrees_with_the_scans_that_stand_in_for_it(device, factor_shape, way):
    values, _, initial, flags = tensors(device, (2, 70, 3))
    factors = torch.rand(factor_shape, dtype=values.dtype, device=device, requires_grad=True)
    for segments in None, flags:
        result = call("recurrence", values, factors, initial=initial, flags=segments, **way)
        gradient = functools.partial(
            torch.autograd.grad, result, (values, factors, initial), values
        )
        torch.testing.assert_close(gradient(retain_graph=True), gradient(create_graph=True))


@pytest.mark.parametrize("way", WAYS, ids=name_of_way)
@pytest.mark.parametrize("dtype", [torch.bfloat16, torch.float16, torch.float32, torch.float64])
def test_contiguous_recurrences_have_the_operators_bits(device, dtype, way):
    _, factors, addends, gradient = torch.rand(4, 2, 70, 3, device=device).to(dtype)
    for axis, asked in (0, [0, 1]), (1, [0, 1]), (-1, [0, 1]), (1, [0]), (1, [1]):
        inputs = [t.detach().requires_grad_(i in asked) for i, t in enumerate((factors, addends))]
        # A dtype sends the call through the operator.
        simple, general = (
            interlace.linear_recurrence(*inputs, axis, given, **way) for given in (None, dtype)
        )
        assert simple.grad_fn.name() != general.grad_fn.name()
        found, expected = (
            (y, torch.autograd.grad(y, [inputs[i] for i in asked], gradient))
            for y in (simple, general)
        )
        torch.testing.assert_close(found, expected, rtol=0, atol=0)


@pytest.mark.parametrize("way", WAYS, ids=name_of_way)
def test_derivatives_of_contiguous_recurrences(device, way):
    inputs = tensors(device)[:2]
    function = functools.partial(interlace.linear_recurrence, axis=1, **way)
    torch.autograd.gradcheck(function, inputs, check_batched_grad=True, fast_mode=True)
    torch.autograd.gradgradcheck(function, inputs, check_fwd_over_rev=True, fast_mode=True)


def test_a_contiguous_recurrence_takes_any_gradient_and_saved_tensors(device):
    inputs = tensors(device)[:2]
    function = functools.partial(interlace.linear_recurrence, axis=1)
    ones = torch.ones_like(inputs[0])
    expected = torch.autograd.grad(function(*inputs, dtype=ones.dtype), inputs, ones)

    def check(result, gradient=ones):
        torch.testing.assert_close(torch.autograd.grad(result, inputs, gradient), expected)

    check(function(*inputs).sum(), None)
    check(function(*inputs), torch._neg_view(-ones))
    check(checkpoint(function, *inputs, use_reentrant=False).sum(), None)
    with torch.autograd.graph.saved_tensors_hooks(lambda t: t.mT.contiguous(), lambda t: t.mT):
        check(function(*inputs))
    with pytest.raises(RuntimeError, match="modified by an inplace operation"):
        check(function(*inputs).mul_(2))
    result = function(*inputs)
    result.untyped_storage().resize_(0)
    with pytest.raises(TypeError, match="no memory of its own"):
        check(result)


@pytest.mark.parametrize("factor_shape", [(2, 256, 8), (8,)], ids=str)
def test_a_training_step_makes_no_large_temporary(device, factor_shape):
    values, gradient = torch.ones(2, 2, 256, 8, dtype=torch.bfloat16, device=device)
    leaves = values.requires_grad_(), values.new_ones(factor_shape), values.new_ones(2, 8)

    def step(values, factors, initial, gradient):
        result = interlace.linear_recurrence(factors, values, 1, initial=initial, flags=[0] * 256)
        return torch.autograd.grad(result, (values, factors, initial), gradient)

    graph = make_fx(step)(*(leaf.requires_grad_() for leaf in leaves), gradient).graph
    large = [
        str(node.target)
        for node in graph.nodes
        if node.op == "call_function"
        and not getattr(node.target, "is_view", True)
        and any(
            t.numel() >= values.numel() for t in torch.utils._pytree.tree_leaves(node.meta["val"])
        )
    ]
    assert large == ["interlace.scan.default", "interlace.recurrence_gradients.default"]


def test_a_factor_that_is_a_number_is_not_rounded_to_16_bits(device):
    ones = torch.ones(5000, dtype=torch.bfloat16, device=device)
    expected = interlace.linear_recurrence(0.999, ones.float(), initial=0.3).bfloat16()
    assert torch.equal(interlace.linear_recurrence(0.999, ones, initial=0.3), expected)


def test_gradients_of_empty_lines_are_zero(device):
    factors, initial = (torch.ones(2, device=device, requires_grad=True) for _ in range(2))
    result = interlace.linear_recurrence(factors, factors.new_ones(0, 2), 0, initial=initial)
    assert [g.tolist() for g in torch.autograd.grad(result.sum(), (factors, initial))] == [
        [0, 0]
    ] * 2


def test_a_recurrence_trains_under_autocast(device):
    layer, inputs = torch.nn.Linear(2, 2, device=device), torch.randn(1, 9, 2, device=device)
    gradients = []
    for enabled in False, True:
        with torch.autocast(device, torch.bfloat16, enabled):
            state = interlace.linear_recurrence(layer(inputs).sigmoid(), layer(inputs), 1)
        gradients.append(torch.autograd.grad(state.sum(), layer.weight))
    assert state.dtype == torch.bfloat16
    torch.testing.assert_close(*gradients, atol=0.1, rtol=0.05)


def test_float16_under_autocast_to_bfloat16():
    def total(x):
        states = interlace.linear_recurrence(x, x)
        return interlace.cumulative_sum(states, include_initial=True)[-1]

    x = torch.ones(2, dtype=torch.float16)
    with torch.autocast("cpu", torch.bfloat16):
        assert torch.func.grad(total)(x).tolist() == [2, 2]
        assert torch.func.jvp(total, (x,), (x,))[1] == 4


def test_a_sum_may_be_changed_in_place_before_the_backward_pass(device):
    x = torch.ones(3, device=device, requires_grad=True)
    interlace.scan(x, flags=[0, 1, 0]).mul_(2).sum().backward()
    assert x.grad.tolist() == [2, 4, 2]


@pytest.mark.parametrize("initial", [Fraction(1, 2), 10**20])
@pytest.mark.parametrize("op", ["sum", "recurrence"])
def test_initial_may_be_any_real_number(device, op, initial):
    x = torch.ones(1, 2, device=device, requires_grad=True)
    assert torch.equal(call(op, x, 1, initial=initial), call(op, x.detach(), 1, initial=initial))


def test_scalars_on_the_cpu_serve_with_and_without_gradients(device):
    half, x = torch.tensor(0.5, requires_grad=True), torch.ones(2, device=device)
    interlace.linear_recurrence(half, x, initial=half).sum().backward()
    assert half.grad == 2.75
    with torch.no_grad():
        assert interlace.linear_recurrence(half, x, initial=half).tolist() == [1.25, 1.625]


@pytest.mark.skipif(not torch.backends.cuda.is_built(), reason="PyTorch has no CUDA tensors")
@pytest.mark.skipif(
    torch.__version__ < "2.7" and not torch.cuda.is_available(),
    reason="new_ones of a fake CUDA tensor needs a driver in this version",
)
def test_scalars_on_the_cpu_are_not_copied_to_the_gpu():
    """A copy would wait for the stream, and a CUDA graph could not capture it."""
    with torch._subclasses.FakeTensorMode():
        arguments = torch.ones(2, device="cuda"), torch.ones(())
    trace = make_fx(lambda x, first: interlace.scan(x, initial=first), tracing_mode="fake")
    code = trace(*arguments).code
    assert "interlace.scan" in code
    assert "copy" not in code


def test_meta_tensors():
    arguments = tensors("meta")
    result, gradients = results_and_gradients(mixture, arguments)
    assert [(t.shape, t.is_meta) for t in (result, *gradients)] == [
        (t.shape, True) for t in (arguments[0], *arguments[:3])
    ]
    counts = torch.ones(2, 3, dtype=torch.int8, device="meta")
    assert interlace.scan(counts, offsets=[0, 6]).dtype == torch.int64


def test_opcheck(device):
    import interlace.torch_ops  # noqa: F401

    values, factors, initial, flags = tensors(device)
    first, ops = initial.detach()[:, None].requires_grad_(), torch.ops.interlace
    torch.library.opcheck(
        ops.scan, (values, factors, first, None, "sum", 1, "float64", True, False, None)
    )
    torch.library.opcheck(
        ops.scan, (values, None, None, flags, "max", 1, "float64", False, True, 0.5)
    )
    plain = (tensor.detach() for tensor in (values, factors[:1, :1], first))
    options = "sum", 1, "float64", False, False, None
    torch.library.opcheck(
        ops.recurrence_gradients, (*plain, flags, *options, values.detach(), True)
    )
    torch.library.opcheck(ops.heads, (torch.tensor([0, 2, 5], device=device), 5))


def test_one_compiled_graph_serves_all_shapes(device):
    compiled = torch.compile(mixture, backend="aot_eager", fullgraph=True, dynamic=True)
    for turn, shape in enumerate([(2, 6, 3), (4, 9, 5)]):
        arguments = tensors(device, shape)
        with torch.compiler.set_stance("fail_on_recompile" if turn else "default"):
            found = results_and_gradients(compiled, arguments)
        torch.testing.assert_close(found, results_and_gradients(mixture, arguments))


@pytest.mark.filterwarnings("ignore::UserWarning")
@pytest.mark.parametrize("initial", [None, 0.5])
def test_compiled_autograd_tells_calls_apart(device, initial):
    inputs = tensors(device)[:2]
    compiler = torch.compile(backend="eager")
    for axis, reverse in (1, False), (1, True), (2, True):
        first, second = (
            interlace.linear_recurrence(*inputs, axis, reverse=reverse, initial=initial)
            for _ in range(2)
        )
        gradient = torch.rand_like(first)
        with torch._dynamo.compiled_autograd._enable(compiler):
            found = torch.autograd.grad(first, inputs, gradient)
        torch.testing.assert_close(found, torch.autograd.grad(second, inputs, gradient))


def test_compiled_transforms_and_numpys_scalars(device):
    def slopes(x):
        def total(x):
            return interlace.linear_recurrence(np.float64(0.5), x * x).sum()

        return torch.func.grad(total)(x), *torch.func.jvp(total, (x,), (x,))

    compiled = torch.compile(slopes, backend="aot_eager", fullgraph=True)
    gradient, total, tangent = compiled(torch.ones(2, device=device))
    assert (gradient.tolist(), total, total.dtype, tangent) == ([3, 2], 2.5, torch.float32, 5)


@pytest.mark.parametrize(
    ("cause", "function"),
    [
        ("do not broadcast", lambda x: interlace.linear_recurrence(x[:2], x)),
        ("initial must be one value", lambda x: interlace.scan(x, initial=x)),
        (r"offsets\[0\] is 1", lambda x: interlace.scan(x, offsets=x.long())),
    ],
)
def test_compiled_calls_raise_with_the_cause(device, cause, function):
    with pytest.raises(Exception, match=cause):
        torch.compile(function, backend="aot_eager", fullgraph=True)(torch.ones(3, device=device))


def test_compiled_offsets_may_be_a_list_that_changes(device):
    def sums(x, middle):
        return interlace.scan(x, offsets=[0, middle, len(x)])

    compiled = torch.compile(sums, backend="aot_eager", fullgraph=True, dynamic=True)
    assert compiled(torch.ones(3, device=device), 2).tolist() == [1, 2, 1]
    with torch.compiler.set_stance("fail_on_recompile"):
        assert compiled(torch.ones(5, device=device), 3).tolist() == [1, 2, 3, 1, 2]


def test_lists_go_to_the_tensors_device_and_not_the_default_one(device):
    x = torch.ones(3, device=device, requires_grad=True)
    with torch.device("meta"):
        assert interlace.scan(x, offsets=[0, 1, 3]).tolist() == [1, 1, 2]


@pytest.mark.parametrize("dtype", [torch.bfloat16, torch.float64])
def test_a_factor_that_changes_does_not_compile_again(device, dtype):
    def returns(discount, rewards):
        return interlace.linear_recurrence(discount, rewards, reverse=True)

    compiled = torch.compile(returns, backend="aot_eager", fullgraph=True)
    rewards = torch.ones(3, dtype=dtype, device=device)
    for turn, discount in enumerate([0.9, 0.95, 0.99]):
        with torch.compiler.set_stance("fail_on_recompile" if turn == 2 else "default"):
            found = compiled(discount, rewards)
        torch.testing.assert_close(found, returns(discount, rewards), rtol=0, atol=0)


@pytest.mark.skipif(torch.__version__ < "2.16", reason="older versions may not slice such lengths")
@pytest.mark.parametrize("kept", [0, 1, 3])
def test_compiled_lengths_may_depend_on_the_data(device, kept):
    def without_padding(values, factors, initial, mask):
        values = values[mask]
        state = interlace.linear_recurrence(factors, values, 0, initial=initial)
        return interlace.linear_recurrence(state, values, 0, flags=values[:, 0] > 0)

    floats = (torch.randn(shape, device=device, requires_grad=True) for shape in ((4, 2), 2, 2))
    arguments = *floats, torch.arange(4, device=device) < kept
    with torch._dynamo.config.patch(capture_dynamic_output_shape_ops=True):
        compiled = torch.compile(without_padding, backend="aot_eager", fullgraph=True)
        found = results_and_gradients(compiled, arguments)
    torch.testing.assert_close(found, results_and_gradients(without_padding, arguments))


def test_an_exported_model_keeps_its_shapes_open_and_its_gradients(device):
    class Model(torch.nn.Module):
        def forward(self, values, factors, initial, flags):
            state = interlace.linear_recurrence(factors, values, 1, initial=initial, keys=flags)
            return interlace.cumprod(state, 1)

    steps, file = {1: torch.export.Dim("steps")}, io.BytesIO()
    shapes = steps, steps, None, steps
    torch.export.save(torch.export.export(Model(), tensors(device), dynamic_shapes=shapes), file)
    file.seek(0)
    loaded, arguments = torch.export.load(file).module(), tensors(device, (2, 9, 2))
    found = results_and_gradients(loaded, arguments)
    torch.testing.assert_close(found, results_and_gradients(Model(), arguments))


@pytest.mark.parametrize("requires_grad", [False, True])
def test_tracing_before_dispatch_sees_the_calls(device, requires_grad):
    def function(x):
        return interlace.linear_recurrence(x, interlace.cumsum(x, 0), 0)

    x = torch.ones(3, device=device, requires_grad=requires_grad)
    assert make_fx(function, pre_dispatch=True)(x)(2 * x).tolist() == [2, 8, 22]


def test_a_training_step_is_captured_in_a_graph(device):
    if device != "cuda":
        pytest.skip("graphs are CUDA's")
    arguments = tensors(device)
    graphed = torch.cuda.make_graphed_callables(mixture, tensors(device))
    with torch.no_grad():
        arguments[0].mul_(0.5)
    found = results_and_gradients(graphed, arguments)
    torch.testing.assert_close(found, results_and_gradients(mixture, arguments))


def test_the_example_learns():
    example = runpy.run_path(str(Path(__file__).parents[2] / "examples" / "gated_rnn.py"))
    assert example["train"]("aot_eager") > example["MIN_ACCURACY"]
