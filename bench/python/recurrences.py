#!/usr/bin/env python3
"""Times the scans that models use, against Triton, PyTorch and JAX. Its arguments are bench.py's.

`traffic` is element-wise work that moves as many bytes as the case must.
"""

import atexit
import functools
import importlib
import multiprocessing
import os
from collections.abc import Callable
from concurrent.futures import Executor, ProcessPoolExecutor, ThreadPoolExecutor
from typing import Any

import interlace
import numpy as np
import torch
from torch._higher_order_ops.associative_scan import associative_scan

from bench import SMALL_CALLS, Result, main, time_interleaved

# JAX would take most of the GPU from PyTorch.
os.environ.setdefault("XLA_PYTHON_CLIENT_PREALLOCATE", "false")
# Each process compiles one kernel, and a pool of compilers would take longer to start.
os.environ.setdefault("TORCHINDUCTOR_COMPILE_THREADS", "1")

Problem = tuple[tuple[int, ...], int]
PROBLEMS: dict[str, Problem] = {
    "btd": ((8, 4096, 2048), 1),
    "bdt": ((8, 2048, 4096), 2),
    "long": ((1, 65536, 256), 1),
    "rows": ((64, 131072), 1),
    "small": ((32, 512), 1),
}
RECURRENCES = "btd_f32", "btd_bf16", "bdt_f32", "bdt_bf16", "long", "rows", "small"
DTYPES = {"f32": torch.float32, "bf16": torch.bfloat16}
TOLERANCES = {torch.float32: 1e-4, torch.bfloat16: 2e-2}
CHECKED_LINES = 8
# With fewer, the time to launch the first call would count against Triton, whose launch is slow.
QUEUED_CALLS = 16
DEVICE = "cuda"


def problem_of(name: str) -> tuple[tuple[int, ...], int, Any]:
    problem, _, dtype = name.partition("_")
    return *PROBLEMS[problem], DTYPES[dtype or "f32"]


def random_tensor(shape: tuple[int, ...], dtype: Any, least: float = 0) -> Any:
    return torch.empty(shape, device=DEVICE).uniform_(least, 1).to(dtype)


def some_lines(tensor: Any, axis: int) -> Any:
    """Returns lines from all over the tensor, as the columns of a float64 NumPy array."""
    lines = tensor.detach().movedim(axis, -1).flatten(0, -2)
    return lines[:: max(len(lines) // CHECKED_LINES, 1)].T.double().cpu().numpy()


def by_loop(factors: Any, addends: Any) -> Any:
    results = addends.copy()
    for i in range(1, len(results)):
        results[i] += factors[i] * results[i - 1]
    return results


def agrees(found: Any, axis: int, expected: Any) -> bool:
    return np.allclose(some_lines(found, axis), expected, TOLERANCES[found.dtype])


def time_queued(implementations: dict[str, Callable[[], Any]], like: Any) -> dict[str, float]:
    """Waits for JAX through its latest result, since it has a queue of its own."""
    latest: list[Any] = [None]

    def keep(run: Callable[[], Any]) -> None:
        latest[0] = run()

    def wait() -> None:
        if hasattr(latest[0], "block_until_ready"):
            latest[0].block_until_ready()
        if like.is_cuda:
            torch.cuda.synchronize()

    kept = {name: functools.partial(keep, run) for name, run in implementations.items()}
    return time_interleaved(kept, wait, SMALL_CALLS if like.numel() < 2**20 else QUEUED_CALLS)


def combine(earlier: tuple[Any, Any], later: tuple[Any, Any]) -> tuple[Any, Any]:
    return earlier[0] * later[0], earlier[1] * later[0] + later[1]


@functools.cache
def compiled_scans(
    shape: tuple[int, ...], axis: int, dtype: Any
) -> tuple[Any, Any, dict[str, Callable[[], Any]]]:
    """Returns the factors, the addends, and each implementation after its first call."""
    jax, triton = map(importlib.import_module, ("jax", "triton_recurrence"))
    a, b = random_tensor(shape, dtype, 0.9), random_tensor(shape, dtype)
    arrays = jax.numpy.from_dlpack(a), jax.numpy.from_dlpack(b)

    # Like Interlace, the peers keep their state in float32.
    def in_torch(a: Any, b: Any) -> Any:
        mode = "pointwise" if a.is_cuda else "generic"
        return associative_scan(combine, (a.float(), b.float()), axis, combine_mode=mode)[1].to(
            dtype
        )

    def in_jax(a: Any, b: Any) -> Any:
        wide = a.astype("float32"), b.astype("float32")
        return jax.lax.associative_scan(combine, wide, axis=axis)[1].astype(b.dtype)

    scans: dict[str, Callable[[], Any]] = {
        "interlace": functools.partial(interlace.linear_recurrence, a, b, axis),
        "triton": functools.partial(triton.recurrence, a, b, axis),
        "torch_compiled": functools.partial(torch.compile(in_torch, dynamic=False), a, b),
        "jax_jit": functools.partial(jax.jit(in_jax), *arrays),
    }
    with ThreadPoolExecutor(1) as thread:
        jitted = thread.submit(lambda: scans["jax_jit"]().block_until_ready())
        for name in "interlace", "triton", "torch_compiled":
            scans[name]()
        jitted.result()
    triton.forget_tuning()  # Other processes were using the GPU meanwhile.
    return a, b, scans


def prepare(*problem: Any) -> None:
    compiled_scans(*problem)


def measure(shape: tuple[int, ...], axis: int, dtype: Any) -> Result:
    a, b, scans = compiled_scans(shape, axis, dtype)
    seconds = time_queued({**scans, "traffic": lambda: a + b}, a)
    seconds["best_peer"] = min(seconds[name] for name in scans if name != "interlace")
    expected = by_loop(some_lines(a, axis), some_lines(b, axis))
    return Result(
        seconds, all(agrees(torch.from_dlpack(run()), axis, expected) for run in scans.values())
    )


@functools.cache
def prepared_processes() -> dict[str, Executor]:
    """Compiling the peers takes far longer than timing them, so all cases compile at once.

    Each case has a process of its own. No timing starts until all of them are idle.
    """
    context = multiprocessing.get_context("spawn")
    processes: dict[str, Executor] = {name: ProcessPoolExecutor(1, context) for name in RECURRENCES}
    for process in processes.values():
        atexit.register(process.shutdown)
    started = [processes[name].submit(prepare, *problem_of(name)) for name in RECURRENCES]
    importlib.import_module("jax")  # The later cases need it.
    for future in started:
        future.result()
    return processes


def recurrence(name: str) -> Result:
    return prepared_processes()[name].submit(measure, *problem_of(name)).result()


def backward(shape: tuple[int, ...], axis: int, dtype: Any) -> Result:
    a, b, gradient = (random_tensor(shape, dtype, least) for least in (0.9, 0, 0))
    leaves = a.detach().requires_grad_(), b.detach().requires_grad_()

    def ours() -> Any:
        return torch.autograd.grad(interlace.linear_recurrence(*leaves, axis), leaves, gradient)

    def traffic() -> Any:
        """The forward pass moves three arrays, and the backward pass five."""
        return a + b, a + gradient, b.clone()

    seconds = time_queued({"interlace": ours, "traffic": traffic}, a)
    factors, addends, gradients = (some_lines(tensor, axis) for tensor in (a, b, gradient))
    of_addends = by_loop(np.roll(factors, -1, 0)[::-1], gradients[::-1])[::-1]
    of_factors = of_addends * np.roll(by_loop(factors, addends), 1, 0)
    of_factors[0] = 0
    found = ours()
    return Result(
        seconds, agrees(found[0], axis, of_factors) and agrees(found[1], axis, of_addends)
    )


def cumsum(shape: tuple[int, ...], axis: int, dtype: Any) -> Result:
    x = random_tensor(shape, dtype)
    ours = functools.partial(interlace.cumsum, x, axis)
    seconds = time_queued({"interlace": ours, "torch": lambda: x.cumsum(axis), "copy": x.clone}, x)
    return Result(seconds, agrees(ours(), axis, some_lines(x, axis).cumsum(0)))


def jitted_cumsum(shape: tuple[int, ...], axis: int) -> Result:
    jax, x = importlib.import_module("jax"), random_tensor(shape, torch.float32)
    array = jax.numpy.from_dlpack(x)
    ours, theirs = (
        functools.partial(jax.jit(functools.partial(scan, axis=axis)), array)
        for scan in (interlace.cumsum, jax.numpy.cumsum)
    )
    seconds = time_queued({"interlace": ours, "jax_jit": theirs}, x)
    return Result(seconds, agrees(torch.from_dlpack(ours()), axis, some_lines(x, axis).cumsum(0)))


def cases() -> dict[str, Callable[[], Result]]:
    found: dict[str, Callable[[], Result]] = {}

    def add(case: str, run: Callable[..., Result], problem: str, *arguments: Any) -> None:
        found[f"python/{case}"] = functools.partial(run, *PROBLEMS[problem], *arguments)

    for name in RECURRENCES:
        found[f"python/recurrence/{name}"] = functools.partial(recurrence, name)
    for name in "btd_f32", "btd_bf16", "bdt_bf16":
        found[f"python/backward/{name}"] = functools.partial(backward, *problem_of(name))
    for name in "btd", "bdt":
        add(f"cumsum_bf16/{name}", cumsum, name, torch.bfloat16)
    add("cumsum_small", cumsum, "small", torch.float32)
    for name in "btd", "rows", "small":
        add(f"jax/{name}", jitted_cumsum, name)
    return found


if __name__ == "__main__":
    main(cases)
