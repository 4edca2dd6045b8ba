"""Traces in the form that JAX and TensorFlow write."""

import json
import random

import pytest
from conftest import ROOT
from timelines import MIB, advise, every_id, ids

HOST, GPU = 701, 3
PYTHON, COMPUTE, UPLOADS, OPS = 3832713232, 14, 15, 3735928562
TRACKS = {
    (HOST, None): "/host:CPU",
    (HOST, PYTHON): "python3",
    (GPU, None): "/device:GPU:2",
    (GPU, COMPUTE): "Stream #14(Compute,Memset)",
    (GPU, UPLOADS): "Stream #15(MemcpyH2D)",
    (GPU, OPS): "XLA Ops",
}
DETAILS = "regs:32 static_shared:40000 dynamic_shared:40000 grid:4096,2,1 block:256,1,1 occ_pct:100"


def span(pid, tid, name, start, length, **arguments):
    texts = {key: str(value) for key, value in arguments.items()}
    place = {"ph": "X", "pid": pid, "tid": tid}
    return {**place, "ts": start, "dur": length, "name": name, "args": texts}


def labels():
    for (pid, tid), name in TRACKS.items():
        kind = {"name": "thread_name", "tid": tid} if tid else {"name": "process_name"}
        yield {"ph": "M", "pid": pid, **kind, "args": {"name": name}}


def steps(load=2000, memory="pinned", kernel=3000):
    """Each of ten steps loads a batch, uploads it, runs a kernel, and waits for the result."""
    events = []
    for step in range(10):
        start = 10 + step * (load + 1100 + kernel)
        at = start + load
        copy = {
            "correlation_id": 2 * step + 1,
            "memcpy_details": f"kind_src:{memory} kind_dst:device size:{2 * MIB} dest:2 async:1",
        }
        launch = {"correlation_id": 2 * step + 2}
        events += [
            span(HOST, PYTHON, "train", start, load + 1090 + kernel, step_num=step),
            span(HOST, PYTHON, "$train.py:12 load_batch", start, load),
            span(HOST, PYTHON, "$builtins len", start, 1),
            span(HOST, PYTHON, "MemcpyH2D", at, 1010, **copy),
            span(GPU, UPLOADS, "MemcpyH2D", at + 5, 1000, **copy),
            span(HOST, PYTHON, "PjitFunction(step)", at + 1015, 30),
            span(HOST, PYTHON, "cutlass_gemm", at + 1020, 10, **launch),
            span(GPU, COMPUTE, "cutlass_gemm", at + 1035, kernel, kernel_details=DETAILS, **launch),
            span(GPU, OPS, "dot.1", at + 1035, kernel, kernel_details=DETAILS),
            span(HOST, PYTHON, "$api.py:3154 block_until_ready", at + 1050, kernel - 5),
        ]
    return events


@pytest.fixture
def advice_on(tmp_path):
    def advice(events, *options):
        (tmp_path / "t").write_text(json.dumps({"traceEvents": [*events, {}]}))
        return advise(*options, tmp_path / "t")

    return advice


def test_work_is_counted_once_and_linked_to_its_calls(advice_on):
    advice = advice_on([*labels(), *steps()])
    summary = advice["summary"]
    assert (summary["kernels"], summary["copies"], summary["gpu_busy_us"]) == (10, 10, 40_000)
    assert summary["replayed_us"] == pytest.approx(summary["recorded_us"])
    assert not any("no record of a launch" in warning for warning in advice["warnings"])


def test_the_order_of_the_events_does_not_matter(advice_on):
    shuffled = random.Random(1).sample(steps(), len(steps()))
    assert advice_on([*shuffled, *labels()]) == advice_on([*labels(), *steps()])


def test_a_slow_loader_is_named_and_a_wait_is_not_its_work(advice_on):
    findings = advice_on([*labels(), *steps(load=3000)])["findings"]
    every = [f for lead in findings for f in (lead, *lead["alternatives"])]
    [host_bound] = (finding for finding in every if finding["id"] == "host_bound")
    assert "train.py(12): load_batch" in host_bound["places"][0]["text"]
    assert "host_bound" not in every_id(advice_on([*labels(), *steps(load=5, kernel=30_000)]))


def test_the_kind_of_memory_and_the_size_are_read(advice_on):
    assert "pageable" not in ids(advice_on([*labels(), *steps(load=5)]))
    findings = advice_on([*labels(), *steps(load=5, memory="pageable")])["findings"]
    [pageable] = (finding for finding in findings if finding["id"] == "pageable")
    assert "20.0 MiB" in json.dumps(pageable)


@pytest.mark.parametrize(
    "details",
    [
        DETAILS,
        "regs:32 shm:80000 grid:4096,2,1 block:256,1,1",
        "regs:32 grid:4096,2,1 block:256,1,1 private_mem:0 group_mem:80000 occ_pct:0",
    ],
)
def test_a_kernels_shape_is_read(tmp_path, details):
    def kernel_in(events):
        gpu = {"name": "H100", "numSms": 132, "computeMajor": 9, "computeMinor": 0}
        (tmp_path / "t").write_text(json.dumps({"deviceProperties": [gpu], "traceEvents": events}))
        return advise(tmp_path / "t")["kernels"][0]

    event = span(GPU, COMPUTE, "fusion", 5, 100, kernel_details=details)
    shape = {"grid": [4096, 2, 1], "block": [256, 1, 1], "shared memory": 80000}
    same = {**event, "cat": "kernel", "args": {**shape, "registers per thread": 32}}
    assert kernel_in([*labels(), event])["occupancy"] == kernel_in([same])["occupancy"]


def test_graphs_and_memsets_are_work_but_allocations_are_not(advice_on):
    events = [
        span(HOST, PYTHON, "cuGraphLaunch (CudaGraph:7)", 5, 10, correlation_id=1),
        span(GPU, COMPUTE, "CudaGraph", 20, 100, correlation_id=1),
        span(HOST, PYTHON, "Memset", 30, 5, correlation_id=2),
        span(GPU, COMPUTE, "Memset", 120, 7, correlation_id=2, memset_details="num_bytes:4"),
        span(GPU, COMPUTE, "MemoryAlloc", 200, 50, correlation_id=3),
        span(GPU, COMPUTE, "Buffer Flush", 300, 50),
    ]
    advice = advice_on([*labels(), *events])
    assert (advice["summary"]["kernels"], advice["summary"]["gpu_busy_us"]) == (1, 107)
    assert not any("no record of a launch" in warning for warning in advice["warnings"])


def test_a_range_can_be_chosen(advice_on):
    events = [*labels(), *steps(), span(HOST, PYTHON, "second step", 6110, 6000)]
    assert advice_on(events, "--range", "second step")["summary"]["kernels"] == 1


def test_events_of_another_profiler_are_not_taken_for_gpu_work(advice_on):
    assert advice_on(steps())["summary"]["recorded_us"] == 0


def test_a_trace_that_jax_wrote_on_a_gpu():
    """JAX 0.11 traced six steps on an H200. Each uploads 8 MiB, runs three kernels, and waits."""
    summary = advise(ROOT / "tests" / "fixtures" / "jax.trace.json.gz")["summary"]
    assert (summary["framework"], summary["steps"]) == ("jax", 6)
    assert (summary["kernels"], summary["copies"]) == (18, 6)
    assert summary["replayed_us"] == pytest.approx(summary["recorded_us"], rel=0.01)
