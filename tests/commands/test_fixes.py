"""A fix is written for the program's framework and situation, and the benchmark can paste it."""

import ast
import runpy

import pytest
from conftest import ROOT
from jobs import Job
from timelines import LEGACY, MIB, Program, advise, every_id

TORCH = "void at::native::vectorized_elementwise_kernel<4>(int)"
BACKWARD = "void at::native::batch_norm_backward_kernel<float>(int)"
KERNELS = {
    "cuda": "occupy_all",
    "pytorch": TORCH,
    "cupy": "cupy_add",
    "jax": "loop_add_fusion",
    "tensorflow": "tensorflow::functor::fill",
}
TO_NHWC = "void cudnn::engines_precompiled::nchwToNhwcKernel<__half, __half, float>(int)"
TO_NCHW = "void nhwcToNchwKernel<float, float, float, true, false>(int)"


@pytest.fixture
def advise_on(tmp_path):
    return lambda p: advise(p.save(tmp_path / "t"))


def code_of(finding: dict) -> str:
    return finding["code"][finding["framework"]]


def starved(*kernels: str) -> Program:
    p = Program()
    for _ in range(10):
        for name in kernels:
            p.launch(500, name=name)
        p.work(9000)
    return p


@pytest.mark.parametrize(
    ("framework", "label"),
    [
        ("cuda", "CUDA"),
        ("pytorch", "PyTorch"),
        ("cupy", "CuPy"),
        ("jax", "JAX"),
        ("tensorflow", "TensorFlow"),
    ],
)
def test_the_code_is_for_the_framework_in_use(advise_on, run, tmp_path, framework, label):
    advice = advise_on(starved(KERNELS[framework]))
    assert advice["summary"]["framework"] == advice["findings"][0]["framework"] == framework
    text = run("interlace", "advise", tmp_path / "t").stdout
    assert f"\n   {label:<10} {code_of(advice['findings'][0]).splitlines()[0]}\n" in text
    assert ("std::async" in text) == ("il_job_submit" in text) == (framework == "cuda")


@pytest.mark.parametrize(
    ("kernels", "framework"),
    [
        ([TORCH, "cupy_add", "cupy_sum"], "cupy"),
        ([TORCH, TORCH, "cupy_add"], "pytorch"),
        (["loop_add_fusion", "tensorflow::functor::fill"], "tensorflow"),
        (["Eigen::internal::EigenMetaKernel"], "cuda"),
    ],
)
def test_of_two_frameworks_the_busier_counts(advise_on, kernels, framework):
    assert advise_on(starved(*kernels))["summary"]["framework"] == framework


def test_jax_may_read_its_data_with_tensorflow(advise_on):
    p = starved(KERNELS["jax"])
    p.span("host_sample", "tensorflow::data::GetNext in libtensorflow_cc.so.2", p.now - 1000, 0)
    assert advise_on(p)["summary"]["framework"] == "jax"


def test_a_framework_without_an_example_is_shown_no_cuda_calls(run, tmp_path):
    def step(rank):
        rank.work(9000 if rank.number == 1 and rank.step % 5 == 4 else 1, "log")
        rank.compute(1000, KERNELS["cupy"])
        yield from rank.collective(1000)
        rank.sync()

    paths = Job(3, step).save(tmp_path)
    assert {"straggler", "exposed_communication"} <= set(every_id(advise(*paths)))
    text = run("interlace", "advise", "--all", *paths).stdout
    assert ("std::async" in text, "cudaStreamWaitEvent" in text) == (False, False)


def upload(p: Program, size: int, address: int, memory: str = "Pageable") -> None:
    p.copy("HtoD", size, memory, stream=LEGACY, places=(address << 32, 1 << 50))
    p.sync(LEGACY)


def checkpoint() -> Program:
    p = Program()
    p.launch(10, name=TORCH)
    for tensor in range(48):
        upload(p, 32 * MIB, 1 + tensor)
    return p


def train(
    p: Program | None = None,
    memory: str = "Pageable",
    kernel: str = BACKWARD,
    after_upload: int = 0,
) -> Program:
    p = p or Program()
    for step in range(30):
        upload(p, 16 * MIB, 100 + step, memory)
        p.work(after_upload)
        for name in [TORCH] * 10 + [kernel] * 10:
            p.launch(200, name=name)
        p.copy("DtoH", 4)
    return p


def generate(prompt_bytes: int = 0, choice_us: int = 0) -> Program:
    p = Program()
    layer = ["gemv_kernel", "at::native::CatArrayBatchedCopy", TORCH, TORCH]
    for _ in range(40):
        if prompt_bytes:
            upload(p, prompt_bytes, 1)
        for name in [*layer * 12, "gemv_kernel", "reduce_kernel<at::native::ArgMaxOps>", TORCH]:
            p.work(choice_us if "ArgMax" in name else 0)
            p.launch(3, name=name)
            p.work(20)
        p.copy("DtoH", 1)
    return p


def cupy_loop(
    table_bytes: int = 32 * MIB, shares_buffer: bool = True, slowness: float = 1.5
) -> Program:
    p = Program()
    for step in range(30):
        for size, contents in [(16 * MIB, 100 + step)] + [(table_bytes, 5)] * (table_bytes > 0):
            p.work(slowness * size / 10_000)
            buffer = 1 << 32 if shares_buffer else size << 32
            p.copy("HtoD", size, stream=LEGACY, contents=contents, places=(buffer, size))
        p.launch(100, name="cupy_add")
        p.copy("DtoH", 8192)
    return p


def test_a_checkpoint_load_is_not_a_data_loader(advise_on):
    (finding,) = advise_on(checkpoint())["findings"]
    assert "interlace.load(path, into=model)" in code_of(finding)
    assert "DataLoader" not in str(finding)
    assert finding["automatic"]


def test_a_loader_pins_batches_that_each_have_a_new_address(advise_on):
    advice, twin = advise_on(train()), advise_on(train(memory="Pinned"))
    summary, finding = advice["summary"], advice["findings"][0]
    assert "pin_memory=True" in code_of(finding)
    predicted = summary["step_us"] - finding["step_gain_us"]
    assert predicted == pytest.approx(twin["summary"]["step_us"], rel=0.02)


@pytest.mark.parametrize(("after_upload", "left"), [(3000, 0), (10_000, 10_000 - 16 * MIB / 4000)])
def test_a_loader_that_pins_also_releases_the_workers_batches(advise_on, after_upload, left):
    p = Program()
    p.work(10, "enumerate(DataLoader)#_MultiProcessingDataLoaderIter.__next__")
    advice = advise_on(train(p, after_upload=after_upload))
    twin = advise_on(train(memory="Pinned", after_upload=left))
    (finding,) = [f for f in advice["findings"] if f["id"] == "pageable"]
    predicted = advice["summary"]["step_us"] - finding["step_gain_us"]
    assert predicted == pytest.approx(twin["summary"]["step_us"], rel=0.02)


@pytest.mark.parametrize("has_loader", [False, True])
def test_a_fix_that_makes_a_loader_says_to_keep_its_arguments(advise_on, has_loader):
    p = Program()
    p.work(1, "enumerate(DataLoader)" if has_loader else None)
    for step in range(10):
        p.work(9000)
        upload(p, 16 * MIB, 100 + step)
        p.launch(500, name=BACKWARD)
    findings = [f for f in advise_on(p)["findings"] if "DataLoader(" in code_of(f)]
    assert {f["id"] for f in findings} == {"pageable", "host_bound"}
    assert all("other arguments, such as shuffle" in f["fix"] for f in findings)


def test_the_batches_of_a_loop_come_before_the_weights(advise_on):
    finding = advise_on(train(checkpoint()))["findings"][0]
    assert "pin_memory=True" in code_of(finding)
    assert finding["gain_us"] < 30 * 16 * MIB / 8000
    finding = advise_on(train(checkpoint(), "Pinned"))["findings"][0]
    assert "interlace.load(" in code_of(finding)


def test_other_tensors_are_offered_the_launcher(advise_on):
    findings = advise_on(train(kernel=TORCH))["findings"]
    (finding,) = [f for f in findings if f["id"] == "pageable"]
    assert "interlace run" in finding["fix"]
    assert "interlace.to_device(" in code_of(finding)


def test_a_training_step_is_never_cut_into_chunks(advise_on):
    p = Program()
    for _ in range(10):
        p.copy("HtoD", 64 * MIB)
        p.launch(2000, name=BACKWARD)
    finding = advise_on(p)["findings"][0]
    assert (finding["id"], "torch.cuda.Stream()" in code_of(finding)) == ("serial_copies", True)


@pytest.mark.parametrize(
    ("prompt_bytes", "code"), [(0, 'cache_implementation = "static"'), (1024, "model.compile(")]
)
def test_generation_needs_a_static_cache_and_a_classifier_does_not(advise_on, prompt_bytes, code):
    finding = advise_on(generate(prompt_bytes))["findings"][0]
    assert (finding["id"], code in code_of(finding)) == ("launch_bound", True)
    # The two launches that choose the token stay outside the graph.
    assert finding["evidence"].startswith(f"{39 * (51 if prompt_bytes else 49)} launches")


@pytest.mark.parametrize(
    ("category", "name", "trains"),
    [
        ("python_function", "modeling_utils.py(1354): _backward_compatibility", False),
        ("host_sample", "main at t.py:3, through BackwardHook at torch/utils/hooks.py:93", False),
        ("host_sample", "main at t.py:9, through _engine_run_backward at graph.py:820", True),
        ("cpu_op", "AddmmBackward0", True),
    ],
)
def test_only_a_backward_pass_shows_training(advise_on, category, name, trains):
    p = generate()
    p.span(category, name, 0, 1)
    assert ("cache_implementation" in code_of(advise_on(p)["findings"][0])) != trains


@pytest.mark.parametrize(("shares_buffer", "slowness"), [(True, 1.5), (False, 1.5), (False, 2.01)])
def test_cupy_fills_its_buffer_for_each_repeated_upload(advise_on, shares_buffer, slowness):
    advice, twin = (advise_on(cupy_loop(size, shares_buffer, slowness)) for size in (32 * MIB, 0))
    finding = advice["findings"][0]
    predicted = advice["summary"]["step_us"] - finding["step_gain_us"]
    assert finding["id"] == "repeated_upload"
    assert predicted == pytest.approx(twin["summary"]["step_us"], rel=0.02)


def test_a_generating_model_chooses_its_token_while_the_graph_runs(advise_on):
    quick, slow = (
        advice["summary"]["step_us"] - advice["findings"][0]["step_gain_us"]
        for advice in (advise_on(generate(choice_us=us)) for us in (0, 60))
    )
    assert slow == pytest.approx(quick, abs=1)


@pytest.mark.parametrize(
    ("ranges", "can_move"),
    [
        ([("user_annotation", "DistributedDataParallel.forward"), ("cpu_op", "aten::cat")], False),
        ([("user_annotation", "Optimizer.step#SGD.step")], False),
        ([("cpu_op", "autograd::engine::evaluate_function: MmBackward0")], False),
        ([("host_sample", "main at t.py:9, through SGD.step at torch/optim/sgd.py:1")], False),
        ([("host_sample", "main at t.py:9, through resize at PIL/Image.py:1")], True),
        ([("user_annotation", "enumerate(DataLoader)"), ("cpu_op", "aten::stack")], True),
        ([("user_annotation", "Optimizer.step#SGD.step"), ("user_annotation", "tokenize")], True),
        ([("cpu_op", "aten::stack")], True),
    ],
)
def test_a_frameworks_own_work_cannot_be_done_ahead(advise_on, ranges, can_move):
    p = Program()
    for _ in range(10):
        p.launch(500, name=TORCH)
        for depth, (category, name) in enumerate(ranges, 10):
            p.span(category, name, p.now + depth, (9000 - 2 * depth) * (category != "host_sample"))
        p.work(9000)
    assert ("host_bound" in every_id(advise_on(p))) == can_move


@pytest.mark.parametrize("framework", KERNELS)
@pytest.mark.parametrize("ways", [["HtoD"], ["DtoH"], ["DtoH", "HtoD"]])
def test_waits_for_uploads_have_their_own_fix(advise_on, framework, ways):
    p = Program()
    for _ in range(100):
        p.launch(200, name=KERNELS[framework])
        for way in ways:
            p.copy(way, 8, stream=LEGACY)
        p.sync(LEGACY)
        p.work(80)
    (finding,) = [f for f in advise_on(p)["findings"] if f["id"] == "blocking_sync"]
    for text in (finding["evidence"], finding["fix"], finding["assumption"]):
        assert ("upload" in text.lower()) == ("result" not in text) == (ways == ["HtoD"])


def test_cupys_own_staging_is_no_work_to_do_ahead(advise_on):
    assert "host_bound" not in every_id(advise_on(cupy_loop(0)))


def convolutions(converts: bool, as_graph: bool) -> Program:
    p = Program()
    layer = [(TO_NHWC, 100), ("conv", 500), (TO_NCHW, 80)] if converts else [("conv", 500)]
    for _ in range(10):
        for name, length in [*layer, (TORCH, 200)] * 5:
            if as_graph:
                p.run("kernel", name, p.now + 4, length, LEGACY, "processors")
            else:
                p.launch(length, name=name)
        if as_graph:
            p.call("cudaGraphLaunch", p.now + 4)
        p.sync()
    return p


@pytest.mark.parametrize("as_graph", [False, True])
def test_layout_conversion_and_its_twin(advise_on, as_graph):
    advice, twin = (advise_on(convolutions(converts, as_graph)) for converts in (True, False))
    assert (every_id(advice), every_id(twin)) == (["layout_conversion"], [])
    assert "torch.channels_last" in code_of(advice["findings"][0])
    summary = advice["summary"]
    predicted = summary["step_us"] - advice["findings"][0]["step_gain_us"]
    assert predicted == pytest.approx(twin["summary"]["step_us"], rel=0.01)


@pytest.mark.parametrize("program", [train, generate, checkpoint, cupy_loop])
def test_the_benchmark_pastes_all_of_the_printed_code(advise_on, program):
    benchmark = runpy.run_path(str(ROOT / "bench/python/advice.py"))
    name = program.__name__
    case, advice = benchmark["CASES"][name], advise_on(program())
    finding = advice["findings"][0]
    assert finding["id"] == case.finding
    twin = benchmark["twin_of"](name, code_of(finding))
    ast.parse(twin)
    assert set(code_of(finding).splitlines()) <= {line.strip() for line in twin.splitlines()}
    times = benchmark["judged_times"](case, advice)
    assert 0 < times["predicted"] < 0.9 * times["recorded"]
