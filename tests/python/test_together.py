"""`together` on a model of a GPU, on the simulated device, and on a GPU if there is one."""

import functools
import random
import threading
import traceback

import interlace
import numpy as np
import pytest
from interlace import _native, explain_together, together
from model_gpu import SMS, ModelGpu

MAX_CALLS = 40


@pytest.fixture
def gpu(monkeypatch):
    return ModelGpu(monkeypatch)


def settle(gpu, *functions, **options):
    """Returns the modelled time of each call, up to the first that uses the plan that won."""
    times = []
    while len(times) < MAX_CALLS:
        start = gpu.seconds
        together(*functions, **options)
        times.append(gpu.seconds - start)
        if "settled" in explain_together():
            return times
    pytest.fail(explain_together())


def computing(gpu, seconds=3e-3):
    return lambda: gpu.launch(seconds)


def streaming(gpu, seconds=3e-3):
    return lambda: gpu.launch(seconds, useful_sms=32)


# ---- Without a GPU ----


def test_results_come_back_in_order():
    assert together() == ()
    assert together(lambda: 1) == (1,)
    total, kept = together(np.arange(4).sum, lambda: {"a": None})
    assert (total, kept) == (6, {"a": None})
    assert explain_together().startswith("in turn")


def test_a_result_in_place_of_a_function_is_refused_before_any_call():
    called = []
    with pytest.raises(TypeError, match="argument 1 is a ndarray; write `lambda"):
        together(lambda: called.append(1), np.zeros(1))
    assert not called


def test_it_can_be_compiled():
    torch = pytest.importorskip("torch")
    compiled = torch.compile(
        lambda x: together(lambda: x + 1, lambda: x * 3), backend="eager", fullgraph=True
    )
    assert [t.item() for t in compiled(torch.tensor(2))] == [3, 6]


def test_events_order_and_time_the_streams_of_a_partition():
    sim, _, _ = _native.open_device("sim", 4)
    streams = _native.create_partition(sim, 1)
    assert (len(set(streams)), _native.count_sms(sim)) == (3, 2)
    start = _native.record_event(sim, streams[0])
    _native.wait_for_event(streams[2], start)
    end = _native.record_event(sim, streams[2])
    assert _native.wait_for_stream(sim, streams[2], 60)
    assert _native.seconds_between(start, end) >= 0
    with pytest.raises(RuntimeError, match="no SMs to partition"):
        _native.create_partition(_native.open_device("host", 1)[0], 1)


# ---- Learning, on the model ----


@pytest.mark.parametrize("order", [(0, 1), (1, 0), (0, 1, 0, 1), (1, 1, 0)])
def test_memory_bound_functions_come_to_be_confined(gpu, order):
    kinds = [computing(gpu, 3e-3 / order.count(0)), streaming(gpu, 3e-3 / order.count(1))]
    times = settle(gpu, *(kinds[kind] for kind in order))
    confined = ", ".join(str(i) for i, kind in enumerate(order) if kind == 1)
    assert explain_together().startswith(f"function {confined} on ")
    assert times[0] / times[-1] > 1.45


def test_functions_with_the_same_limit_come_back_to_running_in_turn(gpu):
    settle(gpu, computing(gpu), computing(gpu, 2e-3))
    assert explain_together().startswith("in turn; settled")
    assert "SMs" in explain_together()


def test_no_trial_takes_much_longer_than_running_in_turn(gpu):
    draw = random.Random(1)
    for _ in range(100):
        functions = [
            functools.partial(
                gpu.launch, 10 ** draw.uniform(-4, -2), useful_sms=draw.choice([24, 60, SMS])
            )
            for _ in range(draw.randint(2, 4))
        ]
        interlace._together._origins.clear()
        times = settle(gpu, *functions)
        assert max(times) <= 1.3 * times[0]
        assert times[-1] <= 1.000001 * times[0]


def test_short_work_gets_no_streams(gpu):
    settle(gpu, computing(gpu, 1e-4), streaming(gpu, 1e-4))
    assert len(gpu.streams) == 1
    assert "in turn only: the functions take less than 0.3 ms" in explain_together()


def test_a_function_that_takes_nearly_all_the_time_is_given_as_the_reason(gpu):
    settle(gpu, computing(gpu, 100e-3), streaming(gpu, 1e-3))
    assert "in turn only: one function takes nearly all the time" in explain_together()


def test_tuning_waits_for_no_result_and_starts_again_when_the_work_changes(gpu):
    seconds = [3e-3]
    functions = computing(gpu), lambda: gpu.launch(seconds[0], useful_sms=32)
    gpu.is_behind = True
    for _ in range(MAX_CALLS):
        together(*functions)
    assert explain_together() == "in turn; still learning\n"
    gpu.is_behind = False
    settle(gpu, *functions)
    seconds[0] = 30e-3
    reports = [(together(*functions), explain_together())[1] for _ in range(MAX_CALLS)]
    assert any("still learning" in report for report in reports)


def in_closure(gpu, array):
    return lambda: (array, gpu.launch(3e-3))


def in_globals(gpu, array):
    return eval("lambda: (array, gpu.launch(3e-3))", {"array": array, "gpu": gpu})


@pytest.mark.parametrize("function_of", [in_closure, in_globals])
@pytest.mark.parametrize("wrap", [lambda a: a, lambda a: (1, a), lambda a: {"x": a}])
def test_a_lambda_that_is_made_again_keeps_its_tuning_unless_its_arrays_grow(
    gpu, function_of, wrap
):
    def call(array):
        together(function_of(gpu, wrap(array)), streaming(gpu))
        return explain_together()

    for _ in range(MAX_CALLS):
        report = call(np.empty(1000))
    assert "settled" in report
    assert "still learning" in call(np.empty(4000))


def test_builtin_methods_are_told_apart_by_name_and_size(gpu):
    settle(gpu, np.ones(1000).sum, np.ones(1000).max)
    for size, name, state in (1000, "sum", "settled"), (9, "sum", "learn"), (1000, "min", "learn"):
        together(getattr(np.ones(size), name), np.ones(1000).max)
        assert state in explain_together()


def test_partitions_can_be_forbidden_and_a_refusal_of_them_is_reported(gpu):
    settle(gpu, computing(gpu), streaming(gpu), partitionable=False)
    assert all(stream.sms == SMS for stream in gpu.streams)
    gpu.refusal = "not under MPS"
    settle(gpu, computing(gpu), streaming(gpu))
    assert "no SM partitions: not under MPS" in explain_together()


@pytest.mark.parametrize(
    ("setting", "value", "reason"),
    [("backend", "cudaMallocAsync", "memory pool"), ("is_capturing", True, "captured")],
)
def test_where_side_streams_are_unsafe_it_runs_in_turn(gpu, setting, value, reason):
    setattr(gpu, setting, value)
    for _ in range(MAX_CALLS):
        together(computing(gpu), streaming(gpu))
    assert reason in explain_together()
    assert len(gpu.streams) == 1


def test_functions_that_record_gradients_run_in_turn(gpu):
    def forward():
        gpu.recorded_operations += 1
        return gpu.launch(3e-3)

    for _ in range(MAX_CALLS):
        together(forward, streaming(gpu))
    assert "gradients" in explain_together()
    assert len(gpu.streams) == 1


# ---- Order and memory, on the model ----


def test_work_is_ordered_after_and_before_the_current_stream(gpu):
    for _ in range(MAX_CALLS):
        x = gpu.launch(1e-5)
        results = together(
            lambda x=x: gpu.launch(3e-3, x), lambda x=x: gpu.launch(3e-3, x, useful_sms=32)
        )
        gpu.launch(1e-5, *results)
    assert "SMs" in explain_together().splitlines()[0]


def test_a_function_may_free_what_another_made_in_an_earlier_call(gpu):
    queue = [gpu.launch(1e-5)]
    for _ in range(MAX_CALLS):
        together(
            lambda: gpu.launch(3e-3, queue.pop()),
            lambda: queue.append(gpu.launch(3e-3, useful_sms=32)),
        )
    assert len(gpu.streams) > 1


def test_results_that_one_current_stream_frees_are_not_reused_under_another(gpu):
    streams = [gpu.create_stream(None) for _ in range(10)]
    for _, stream in zip(range(10 * MAX_CALLS), streams * MAX_CALLS, strict=True):
        with gpu.use(stream):
            gpu.launch(1e-5, *together(computing(gpu), streaming(gpu)))
    assert "8 other current streams" in explain_together()


def test_an_exception_keeps_its_traceback_and_its_work_is_joined(gpu):
    made, called, failing = [], [], [False]

    def fail_when_told():
        made[:] = [gpu.launch(3e-3)]
        if failing[0]:
            raise KeyError("told to")

    functions = fail_when_told, lambda: called.append(gpu.launch(3e-3, useful_sms=32))
    settle(gpu, *functions)
    called.clear()
    failing[0] = True
    with pytest.raises(KeyError, match="told to") as raised:
        together(*functions)
    assert traceback.extract_tb(raised.tb)[-1].name == "fail_when_told"
    assert (gpu.current, called) == (0, [])
    gpu.launch(1e-5, *made)
    failing[0] = False
    together(*functions)
    assert "SMs" in explain_together().splitlines()[0]


def test_a_function_that_fails_in_a_partition_gets_none_again(gpu):
    def needs_all_sms():
        if gpu.streams[gpu.current].sms < SMS:
            raise RuntimeError("too many blocks in cooperative launch")
        return gpu.launch(3e-3)

    with pytest.raises(RuntimeError, match="cooperative") as raised:
        settle(gpu, needs_all_sms, streaming(gpu))
    assert "will not do so again" in raised.value.__notes__[0]
    settle(gpu, needs_all_sms, streaming(gpu))
    assert "no SM partitions" in explain_together()


def test_a_nested_call_stays_on_its_stream_and_another_thread_does_not_wait(gpu):
    seen = []

    def elsewhere():
        with gpu.use(0):
            together(lambda: None, lambda: None)
        seen.append(explain_together())

    def outer():
        assert together(lambda: gpu.current, lambda: gpu.current) == (gpu.current, gpu.current)
        thread = threading.Thread(target=elsewhere)
        thread.start()
        thread.join()
        return gpu.launch(3e-3)

    settle(gpu, outer, streaming(gpu))
    assert set(seen) == {"in turn: another thread had the side streams\n"}


# ---- On a GPU ----


@pytest.fixture(params=["torch", "cupy"])
def library(request):
    """Returns the library, and a function that fills a new array of 64 MiB."""
    module = pytest.importorskip(request.param)
    if not module.cuda.is_available():
        pytest.skip("there is no GPU")
    where = {"device": "cuda"} if request.param == "torch" else {}
    return module, lambda value: module.full((1 << 24,), value, dtype=module.int32, **where)


def add_slowly(array, times=20):
    for _ in range(times):
        array = array + 1
    return array


def test_results_on_a_gpu_are_those_of_running_in_turn(library):
    _, filled = library
    reports = []
    for call in range(MAX_CALLS):
        x = add_slowly(filled(call))
        a, b = together(lambda x=x: add_slowly(x), lambda x=x: add_slowly(x * 2))
        del x
        filled(-1)
        assert bool(((a == call + 40) & (b == 2 * call + 60)).all()), explain_together()
        reports.append(explain_together())
    assert "settled" in reports[-1]
    assert " SMs, " in reports[-1], reports[-1]


def test_on_a_gpu_a_function_may_free_what_another_made(library):
    _, filled = library
    queue = [filled(0)]

    def consume():
        oldest = queue.pop()
        return add_slowly(filled(0)) + oldest

    for call in range(MAX_CALLS):
        total, _ = together(consume, lambda call=call: queue.append(add_slowly(filled(call - 19))))
        assert bool((total == call + 20).all()), explain_together()
    assert "on streams" in explain_together()


def test_cupy_ffts_do_not_share_a_work_area():
    cupy = pytest.importorskip("cupy")
    if not cupy.cuda.is_available():
        pytest.skip("there is no GPU")
    signals = [cupy.random.random(3 << 22).astype(cupy.complex64) for _ in range(2)]
    functions = [functools.partial(cupy.fft.fft, signal) for signal in signals]
    expected = [function() for function in functions]
    for _ in range(MAX_CALLS):
        found = together(*functions)
        assert all(map(cupy.allclose, found, expected, [1e-3] * 2, [1.0] * 2)), explain_together()
