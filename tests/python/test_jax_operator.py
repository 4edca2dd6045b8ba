"""The scans as a primitive of JAX: compilation, derivatives, batches and devices."""

import functools
import runpy
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import interlace
import numpy as np
import pytest
from loops import OPS, WAYS, call, loop, problem

jax = pytest.importorskip("jax")
jnp = jax.numpy
if not hasattr(interlace._native, "xla_handlers"):
    pytest.skip("the package was built without XLA's header", allow_module_level=True)

STEP = 1e-4


def slope(function, point, direction):
    ahead, behind = (
        [x + sign * STEP * d for x, d in zip(point, direction, strict=True)] for sign in (1, -1)
    )
    return (function(*ahead) - function(*behind)) / (2 * STEP)


@pytest.mark.parametrize(
    ("op", "way", "has_segments"),
    [(op, WAYS[i % 4], False) for i, op in enumerate(OPS)]
    + [("max", WAYS[1], True), ("prod", WAYS[2], True)],
)
def test_derivatives_match_a_loops_differences(op, way, has_segments):
    values, factors, initial, flags = problem()
    point, keywords = (
        (values, factors[:1], initial),
        {"flags": flags, **way} if has_segments else way,
    )
    random = np.random.default_rng(1)
    direction = tuple(random.normal(size=array.shape) for array in point)

    def through(scan, values, factors, initial):
        return scan(op, values, factors, initial=initial, **keywords)

    ours, exact = functools.partial(through, call), functools.partial(through, loop)

    @jax.jit
    def derivatives(point, direction):
        def along(gradients):
            return sum(map(jnp.vdot, gradients, direction))

        gradient = jax.grad(lambda point: (ours(*point) ** 2).sum())
        first, second = jax.jvp(gradient, (point,), (direction,))
        return *jax.jvp(ours, point, direction), along(first), along(second)

    def first(*point):
        return slope(lambda *near: (exact(*near) ** 2).sum(), point, direction)

    expected = (
        exact(*point),
        slope(exact, point, direction),
        first(*point),
        slope(first, point, direction),
    )
    for found, wanted in zip(derivatives(point, direction), expected, strict=True):
        np.testing.assert_allclose(found, wanted, rtol=1e-3, atol=1e-4)


def test_second_derivatives_of_products_at_zeros():
    hessian = jax.jit(jax.jacrev(jax.jacrev(lambda x: interlace.cumprod(x).sum())))
    found = hessian(jnp.array([2.0, 0, 0, 3]))
    assert found.tolist() == [[0, 1, 0, 0], [1, 0, 8, 0], [0, 8, 0, 0], [0, 0, 0, 0]]


def test_indices_logarithms_and_complex_sums_under_transforms():
    def ours(x):
        extrema, indices = interlace.cummax(x, return_indices=True)
        sums = interlace.scan(x * 1j, initial=1 + 2j)
        return (interlace.logcumsumexp(extrema) * indices + abs(sums)).sum()

    def theirs(x):
        indices = jnp.stack([x[: i + 1].argmax() for i in range(len(x))])
        sums = (x * 1j).cumsum() + (1 + 2j)
        return (jax.lax.cumlogsumexp(x[indices]) * indices + abs(sums)).sum()

    x = np.random.default_rng(1).normal(size=(3, 5)).astype("f4")
    found, expected = (jax.jit(jax.vmap(jax.value_and_grad(f)))(x) for f in (ours, theirs))
    for a, b in zip(found, expected, strict=True):
        np.testing.assert_allclose(a, b, 1e-5, 1e-5)


@pytest.mark.parametrize("part", [jnp.real, jnp.asarray], ids=["real", "complex"])
def test_gradients_of_complex_recurrences_and_products(part):
    def ours(factors, values):
        states = interlace.linear_recurrence(part(factors), values, initial=values[0])
        return abs(states + interlace.cumprod(factors)).sum()

    def theirs(factors, values):
        _, states = jax.lax.scan(
            lambda y, step: (step[0] * y + step[1],) * 2, values[0], (part(factors), values)
        )
        return abs(states + factors.cumprod()).sum()

    arrays = np.exp(1j * np.random.default_rng(1).normal(size=(2, 40))).astype("c8")
    found, expected = (jax.jit(jax.grad(f, (0, 1)))(*arrays) for f in (ours, theirs))
    np.testing.assert_allclose(found, expected, 1e-4, 1e-4)


def test_an_initial_complex128_keeps_both_parts():
    with (jax if hasattr(jax, "enable_x64") else jax.experimental).enable_x64():
        found = interlace.scan(jnp.ones(1, "c16"), initial=0.1 + 0.3j, exclusive=True)
        assert found.tolist() == [0.1 + 0.3j]


def test_a_gradient_by_one_operand_in_its_own_dtype():
    def total(factor, initial):
        state = interlace.linear_recurrence(factor, jnp.ones(2, "bfloat16"), initial=initial)
        assert state.dtype == "bfloat16"
        return state.sum()

    assert jax.jit(jax.grad(total, 0))(0.5, 2) == 5
    gradient = jax.jit(jax.grad(total, 1))(0.5, jnp.bfloat16(2))
    assert (gradient, gradient.dtype) == (0.75, "bfloat16")


def test_nothing_leaks_into_the_gradients_of_other_segments():
    def total(x):
        return interlace.scan(x, "prod", offsets=[0, 2, 4, 6]).sum()

    found = jax.jit(jax.grad(total))(jnp.array([2, 3, np.nan, np.inf, 0, 5]))
    assert found[np.array([0, 1, 4, 5])].tolist() == [4, 2, 6, 0]


@pytest.mark.parametrize(("op", "flags"), [("sum", None), ("recurrence", [1])])
def test_an_initial_zero_keeps_its_sign(op, flags):
    for zero in 0.0, -0.0:
        found = call(op, jnp.ones((1, 1)), 1, exclusive=True, initial=zero, flags=flags)
        assert np.signbit(found[0, 0]) == np.signbit(zero)


def test_a_segmented_recurrence_keeps_subnormal_results():
    addends = np.array([2e-38, 0, 0, 1e-40], "f4")
    found, expected = (
        interlace.linear_recurrence(0.25, array, offsets=[0, 3, 4])
        for array in (jnp.asarray(addends), addends)
    )
    assert expected.all()
    assert np.asarray(found).tobytes() == expected.tobytes()


def test_vmap_of_some_operands():
    values, factors, initial, _ = problem(dtype="f4")

    def solve(factors, initial):
        return interlace.linear_recurrence(factors, jnp.asarray(values[0]), 0, initial=initial)

    found = jax.jit(jax.vmap(solve, (2, 0)))(factors.transpose(1, 2, 0), initial)
    expected = loop("recurrence", values[[0, 0]], factors, initial=initial)
    np.testing.assert_allclose(found, expected, atol=1e-5)


def test_traced_offsets_are_used_and_validated():
    sums = jax.jit(jax.vmap(lambda offsets: interlace.scan(jnp.ones(3, "i1"), offsets=offsets)))
    with pytest.raises(Exception, match=r"offsets\[2\] is 4"):
        sums(np.array([[0, 1, 3], [0, 2, 4]])).block_until_ready()
    assert sums(np.array([[0, 1, 3], [0, 2, 3]])).tolist() == [[1, 1, 2], [1, 2, 1]]


def test_offsets_may_be_a_list_with_traced_items():
    sums = jax.jit(lambda middle: interlace.scan(jnp.ones(3), offsets=[0, middle, 3]))
    assert sums(2).tolist() == [1, 2, 1]


@pytest.mark.parametrize(
    ("error", "cause", "function"),
    [
        (ValueError, "do not broadcast", lambda x: interlace.linear_recurrence(x[:2], x)),
        (ValueError, "initial must be one value", lambda x: interlace.scan(x, initial=x)),
        (ValueError, "never decrease", lambda x: interlace.scan(x, offsets=[0, 2, 1, 3])),
        (TypeError, "be converted", lambda x: interlace.scan(x, dtype="i4", initial=x[0])),
        (TypeError, "complex", lambda x: interlace.cummax(x * 1j)),
        (TypeError, "immutable", lambda x: interlace.cumsum(x, out=x)),
    ],
)
def test_tracing_raises_with_the_cause(error, cause, function):
    with pytest.raises(error, match=cause):
        jax.eval_shape(function, jnp.ones(3))


def test_a_call_for_the_gpu_is_one_custom_call():
    traced = jax.jit(lambda x: interlace.linear_recurrence(x[0], x, 0)).trace(jnp.ones((4, 3)))
    text = traced.lower(lowering_platforms=("cuda",)).as_text()
    assert text.count("custom_call") == text.count("custom_call @interlace_scan") == 1


def test_the_backward_pass_of_a_recurrence_is_one_custom_call():
    def step(factors, values):
        result, backward = jax.vjp(
            lambda a, b: interlace.linear_recurrence(a, b, 0), factors, values
        )
        return backward(result)

    ones = jnp.ones((64, 3), "bfloat16")
    text = jax.jit(step).trace(ones, ones).lower(lowering_platforms=("cuda",)).as_text()
    assert text.count("custom_call @interlace_scan") == text.count("stablehlo.") == 2


def test_the_backward_kernel_is_batched_differentiated_and_transposed():
    values, factors, initial, flags = problem((2, 40, 2), "f4")
    point = jnp.tanh(factors[0, 0]), values, initial

    def plain(factors, values, initial):
        def step(y, given):
            y = factors * jnp.where(given[1], initial, y) + given[0]
            return y, y

        steps = values.swapaxes(0, 1), flags.swapaxes(0, 1)
        return jax.lax.scan(step, initial, steps)[1].swapaxes(0, 1)

    def ours(factors, values, initial):
        return interlace.linear_recurrence(factors, values, 1, initial=initial, flags=flags)

    def derivatives(function):
        backward = jax.vjp(function, *point)[1]
        gradient = jax.grad(lambda *point: (function(*point) ** 2).sum(), (0, 1, 2))
        return (
            backward(values),
            jax.vmap(backward)(jnp.stack([values, -values])),
            jax.linear_transpose(backward, values)(point),
            jax.jvp(gradient, point, point),
        )

    found, expected = (
        jax.tree.leaves(jax.jit(derivatives, static_argnums=0)(f)) for f in (ours, plain)
    )
    for pair in zip(found, expected, strict=True):
        np.testing.assert_allclose(*pair, rtol=1e-4, atol=1e-4)


def test_threads_scan_at_once():
    def last(value):
        return {int(interlace.cumsum(jnp.full(50_000, value))[-1]) for _ in range(20)}

    with ThreadPoolExecutor(4) as threads:
        assert list(threads.map(last, range(4))) == [{50_000 * value} for value in range(4)]


def test_two_devices_share_scalars_and_sum_their_gradients(fresh):
    program = """
import jax, interlace, numpy as np
jax.config.update("jax_platforms", "cpu")
jax.config.update("jax_num_cpu_devices", 2)
jax.config.update("jax_enable_x64", True)
P, mesh = jax.sharding.PartitionSpec, jax.sharding.Mesh(np.array(jax.devices("cpu")), "rows")
x = jax.device_put(np.ones((2, 2)), jax.sharding.NamedSharding(mesh, P("rows")))
def solve(first, x):
    return interlace.linear_recurrence(first, x, 1, initial=first)
sharded = jax.shard_map(solve, mesh=mesh, in_specs=(P(), P("rows")), out_specs=P("rows"))
def report(function, x):
    gradient = jax.jit(jax.grad(lambda first, x: function(first, x).sum()))(2.0, x)
    print(gradient, gradient.dtype)
report(solve, x)
report(sharded, x)
first, second = (jax.device_put(np.ones(2), device) for device in jax.devices("cpu"))
carried = interlace.scan(second, initial=interlace.cumsum(first)[-1])
assert (carried.tolist(), carried.devices()) == ([3, 4], second.devices())
explicit = jax.make_mesh((2,), ("rows",), axis_types=(jax.sharding.AxisType.Explicit,))
with (getattr(jax, "set_mesh", None) or jax.sharding.use_mesh)(explicit):
    report(solve, jax.device_put(np.ones((2, 2)), P("rows")))
"""
    assert fresh(program) == "34.0 float64\n" * 3


def test_the_example_agrees_with_its_loop(capsys):
    runpy.run_path(str(Path(__file__).parents[2] / "examples" / "advantages.py"))["main"]()
    assert "agree" in capsys.readouterr().out


def test_weakly_typed_factors_take_the_dtype_of_the_addends():
    factors = jnp.where(jnp.array([False, False, True]), 0, 0.5)
    result = interlace.linear_recurrence(factors, jnp.ones(3, jnp.bfloat16))
    assert (result.dtype, result.tolist()) == (jnp.bfloat16, [1, 1.5, 1])


def test_zeros_remove_products_that_overflow_from_gradients():
    x = jnp.arange(100, dtype=jnp.float32).at[1].set(0)
    assert jax.grad(lambda x: interlace.cumprod(x).sum())(x).tolist() == [1] + 99 * [0]
