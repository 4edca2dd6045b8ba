"""The main loop: which operations repeat, where its warm-up ends, and the gain for each step."""

import json
import random
import re

import pytest
from timelines import MIB, Program, advise

LAYERS = 12
KERNEL_US = 100
STEP_US = (3 * LAYERS + 3) * (KERNEL_US + 1)


@pytest.fixture
def advise_on(tmp_path):
    return lambda p: advise(p.save(tmp_path / "t"))


def launch(p: Program, *names: str) -> None:
    for name in names:
        p.launch(KERNEL_US, name=f"at::native::{name}")


def step(p: Program, waits: bool = True, product: str = "product") -> None:
    launch(p, "embed", *[product, "norm", "add"] * LAYERS, "head", "loss")
    if waits:
        p.sync()


def assert_steps(advice: dict, steps: int) -> None:
    assert advice["summary"]["steps"] == steps
    assert advice["summary"]["step_us"] == pytest.approx(STEP_US, rel=0.01)


@pytest.mark.parametrize("waits", [True, False])
@pytest.mark.parametrize("steps", [4, 5, 40])
def test_a_step_is_not_a_layer(advise_on, steps, waits):
    p = Program()
    for _ in range(steps):
        step(p, waits)
    assert_steps(advise_on(p), steps - 1)


def test_a_step_is_not_an_epoch(advise_on):
    p = Program()
    for _ in range(4):
        launch(p, *["evaluate", "score"] * 30)
        p.work(100_000)
        p.sync()
        for _ in range(10):
            step(p)
    summary = advise_on(p)["summary"]
    assert 36 <= summary["steps"] <= 39
    assert summary["step_us"] == pytest.approx(STEP_US, rel=0.01)


def test_xlas_autotuner_is_not_the_loop(advise_on):
    p = Program()
    for _ in range(300):
        p.launch(20, name="stream_executor::gpu::RedzoneAllocatorKernelImpl(unsigned char*)")
        p.sync()
        p.launch(400, name="gemm_fusion_dot")
    p.launch(20, name="void stream_executor::gpu::xla_fp_comparison<float>(float*)")
    p.sync()
    for _ in range(10):
        for _ in range(STEP_US // (KERNEL_US + 1)):
            p.launch(KERNEL_US, name="loop_add_fusion")
        p.sync()
    summary = advise_on(p)["summary"]
    assert summary["steps"] in (9, 10)
    assert summary["step_us"] == pytest.approx(STEP_US, rel=0.01)
    assert summary["steady_us"] <= 10.1 * STEP_US


def test_steps_may_differ_a_little(advise_on):
    p = Program()
    choice = random.Random(1).choice
    launch(p, "narrow", "wide")
    for _ in range(30):
        names = [choice(["narrow", "wide"]) if i % 6 == 0 else f"k{i}" for i in range(39)]
        launch(p, *names)
        p.sync()
    summary = advise_on(p)["summary"]
    assert summary["steps"] in (28, 29)
    assert summary["step_us"] == pytest.approx(STEP_US, rel=0.01)


def tune(p: Program) -> None:
    """The first step times a few candidates for each layer."""
    launch(p, "embed")
    for layer in range(LAYERS):
        for candidate in range(20):
            launch(p, f"candidate{layer}_{candidate}")
            p.sync()
        launch(p, "product", "norm", "add")
    launch(p, "head", "loss")
    p.sync()


def compile_twice(p: Program) -> None:
    for _ in range(2):
        launch(p, "embed")
        p.work(5_000_000)
        launch(p, *["product", "norm", "add"] * LAYERS, "head", "loss")
        p.sync()


@pytest.mark.parametrize("warm_up", [tune, compile_twice])
def test_the_warm_up_is_not_the_steady_state(advise_on, warm_up):
    p = Program()
    warm_up(p)
    start = p.now
    for _ in range(10):
        step(p)
    advice = advise_on(p)
    assert_steps(advice, 10)
    assert advice["summary"]["startup_us"] == pytest.approx(start, abs=10)
    assert (advice["findings"], advice["summary"]["limit"]) == ([], "gpu")


@pytest.mark.parametrize("earlier", [[(200, "other")] * 150, [(500_000, "solve")] * 2])
def test_another_phase_before_the_loop_is_no_warm_up(advise_on, earlier):
    p = Program()
    for length, name in earlier:
        p.launch(length, name=name)
    p.sync()
    for _ in range(10):
        step(p)
    summary = advise_on(p)["summary"]
    assert summary["steps"] == 9
    assert summary["steady_us"] > 0.9 * p.length


def test_work_that_does_not_repeat_has_no_steps(advise_on, run, tmp_path):
    p = Program()
    launch(p, *random.Random(1).choices([f"k{i}" for i in range(40)], k=2000))
    summary = advise_on(p)["summary"]
    assert (summary["steps"], summary["step_us"]) == (0, 0)
    assert "step" not in run("interlace", "advise", tmp_path / "t").stdout


@pytest.mark.parametrize("kinds", [1, 2])
def test_a_burst_of_like_kernels_is_no_main_loop(advise_on, kinds):
    """TensorFlow sets up each replica's variables so, one replica after the other."""
    p = Program()
    for replica in range(2):
        for _ in range(500):
            p.launch(5, name=f"tensorflow::fill{replica % kinds}")
        for name in random.Random(replica).choices([f"k{i}" for i in range(40)], k=100):
            p.work(3000)
            p.launch(5, name=name)
    summary = advise_on(p)["summary"]
    assert summary["steps"] == 0
    assert summary["steady_us"] > 0.9 * p.length


@pytest.mark.parametrize(("marked", "steps"), [(4, 4), (1, 0)])
def test_the_profilers_own_steps_are_believed(tmp_path, marked, steps):
    p = Program()
    for number in range(marked):
        start = p.now
        for _ in range(3):
            step(p)
        p.span("user_annotation", f"ProfilerStep#{number}", start, p.now - start - 0.5)
    (tmp_path / "t").write_text(json.dumps(p.events))
    summary = advise(tmp_path / "t")["summary"]
    assert summary["steps"] == steps
    assert summary["step_us"] == pytest.approx(3 * STEP_US if steps else 0, rel=0.01)


def training(memory: str) -> Program:
    p = Program()
    tune(p)
    for _ in range(60):
        p.copy("HtoD", 16 * MIB, memory)
        step(p)
    return p


def test_a_gain_is_given_for_each_step(advise_on, run, tmp_path):
    twin = advise_on(training("Pinned"))["summary"]["step_us"]
    advice = advise_on(training("Pageable"))
    summary, finding = advice["summary"], advice["findings"][0]
    predicted = summary["step_us"] - summary["step_overhead_us"] - finding["step_gain_us"]
    assert predicted == pytest.approx(twin, rel=0.01)
    assert summary["combined_step_gain_us"] >= finding["step_gain_us"]
    text = run("interlace", "advise", tmp_path / "t").stdout
    assert "\nmain loop: 60 steps of 6.0" in text
    assert "\n   each step  saves 1.7" in text


def test_the_verdict_does_not_compare_two_lengths_that_look_equal(advise_on):
    p = Program()
    p.work(99.99e6, "compile")
    for _ in range(40):
        p.copy("HtoD", MIB, "Pageable", places=(1 << 32, 1 << 40))
        launch(p, "step")
        p.sync()
        p.work(100)
    assert re.search(r"would save [\d.]+ .s of 100.00 s. A step would", advise_on(p)["verdict"])
