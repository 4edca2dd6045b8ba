import functools
import threading
import traceback
import tracemalloc

import interlace
import numpy as np
import pytest
from conftest import kind_named

ROWS = np.random.default_rng(2).integers(0, 99, (1000, 6)).astype("f4")


@pytest.fixture
def run(piped):
    return functools.partial(
        interlace.pipeline, framework=piped.framework, device=piped.device, max_chunk_items=70
    )


def test_chunks_come_in_order_on_the_calling_thread(run, piped):
    seen = []

    def note(x):
        assert type(x) is type(piped.make(ROWS))
        assert threading.current_thread() is threading.main_thread()
        seen.append(piped.read(x).copy())

    assert run(note, ROWS, ()) == ()
    assert max(map(len, seen)) <= 70
    assert np.array_equal(np.concatenate(seen), ROWS)


@pytest.mark.parametrize("count", [0, 1, 2, 1000])
def test_outputs_take_the_results_shapes_and_dtypes(run, count):
    rows = ROWS[:count]
    found = run(lambda x, y: (x[:, 0] > y, x.reshape(len(x), 2, 3) * 2), [rows, rows[:, 1]])
    for array, expected in zip(
        found, (rows[:, 0] > rows[:, 1], rows.reshape(-1, 2, 3) * 2), strict=True
    ):
        assert array.dtype == expected.dtype
        assert np.array_equal(array, expected)


def test_state_sees_each_item_once_while_outputs_are_made(run):
    carried = 0

    def running_sums(x):
        nonlocal carried
        sums = interlace.cumsum(x, 0) + carried
        carried = sums[-1]
        return sums

    assert np.array_equal(run(running_sums, ROWS), ROWS.cumsum(0))


@pytest.mark.parametrize("device", [None, "auto", "cpu", "host"])
def test_a_device_is_named_as_for_load(device):
    found = interlace.pipeline(np.negative, ROWS, framework="numpy", device=device)
    assert np.array_equal(found, -ROWS)


def test_chunks_of_a_fixed_size(run):
    lengths = []
    found = run(lambda x: lengths.append(len(x)) or x, ROWS, chunk_items=300, max_chunk_items=None)
    assert lengths == [300, 300, 300, 100]
    assert np.array_equal(found, ROWS)


@pytest.mark.parametrize("dtype", ["i4,i1", "M8[s]", "S3"])
def test_numpys_chunks_may_be_of_any_dtype(dtype):
    array = np.arange(99).astype(dtype)
    found = interlace.pipeline(np.copy, array, framework="numpy", device="sim")
    assert np.array_equal(found, array)


def test_the_budget_bounds_memory_on_the_host():
    x, y = np.ones(2**23), np.empty(2**23)
    tracemalloc.start()
    interlace.pipeline(lambda chunk: chunk * 2, x, y, framework="numpy", device_budget=2**20)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 2**20
    assert (y == 2).all()


def test_fn_may_fill_out(run):
    def one(x, out):
        out[...] = x + 1

    def two(x, *, out):
        out[0][...], out[1][...] = x[:, 0], x[:, 1]

    y = np.zeros_like(ROWS)
    assert run(one, ROWS, y) is y
    assert np.array_equal(y, ROWS + 1)
    run(two, ROWS, (y[:, 4], y[:, 5]))
    assert np.array_equal(y, np.hstack([ROWS[:, :4] + 1, ROWS[:, :2]]))


def test_fn_may_change_its_arguments(run):
    def double(x):
        x *= 2
        return x

    rows = ROWS.copy()
    assert np.array_equal(run(double, rows), ROWS * 2)
    assert np.array_equal(rows, ROWS)


@pytest.mark.parametrize(
    "layout",
    [np.asfortranarray, lambda a: a[::-1], lambda a: a[::3, 1:4], lambda a: a.astype(">f4")],
)
def test_any_layout(run, layout):
    out = layout(np.zeros_like(ROWS))
    run(lambda x: x + 1, layout(ROWS), out)
    assert np.array_equal(out, layout(ROWS) + 1)


@pytest.mark.parametrize("halo", [2, (2, 1), 5000])
@pytest.mark.parametrize("in_place", [False, True])
def test_halos_give_the_result_of_one_pass(run, halo, in_place):
    def smooth(x):
        y = x * 1
        y[2:-1] += x[:-3] + x[3:]
        return y

    rows = ROWS.copy()
    assert np.array_equal(run(smooth, rows, rows if in_place else None, halo=halo), smooth(ROWS))


def test_working_memory_counts_against_the_budget(run):
    lengths = []
    budget = {"device_budget": 2**20, "working_bytes_per_item": 2**16, "halo": 1}
    run(lambda x: lengths.append(len(x)), ROWS, (), **budget)
    assert 8 <= max(lengths) < 16
    with pytest.raises(MemoryError, match="working memory"):
        run(abs, ROWS, **{**budget, "device_budget": 2**17})
    with pytest.raises(MemoryError, match="working memory"):
        run(abs, ROWS, ROWS.copy(), working_bytes_per_item=2**50)


def test_an_exception_comes_back_with_its_traceback_and_its_chunk(run, piped):
    calls = []

    def third_fails(x):
        calls.append(x)
        if len(calls) == 3:
            raise LookupError("no such thing")
        return x

    with pytest.raises(LookupError, match="no such thing") as caught:
        run(third_fails, ROWS, np.zeros_like(ROWS))
    assert traceback.extract_tb(caught.tb)[-1].name == "third_fails"
    assert len(calls) == 3
    assert np.array_equal(piped.read(calls[0]), ROWS[: len(calls[0])])
    assert np.array_equal(run(abs, ROWS), ROWS)


def test_running_out_of_memory_names_the_remedy():
    with pytest.raises(MemoryError) as caught:
        interlace.pipeline(lambda x: np.empty(2**60, "u1"), ROWS, framework="numpy")
    assert "max_chunk_items" in caught.value.__notes__[0]


def test_the_cache_is_released_for_buffers_and_fn_never_runs_twice(monkeypatch):
    events = []
    monkeypatch.setattr(interlace._frameworks.NUMPY, "release_cache", events.append)

    def greedy(x):
        events.append("fn")
        raise MemoryError

    for budget in 1, None:
        with pytest.raises(MemoryError):
            interlace.pipeline(
                greedy, ROWS, (), framework="numpy", device="sim", device_budget=budget
            )
    assert events == [-1, "fn"]


def test_progress_rises_to_the_total_and_may_end_the_run(run, capsys):
    reports = []
    run(abs, ROWS, progress=lambda *report: reports.append(report))
    assert reports == sorted(reports)
    assert reports[-1] == (1000, 1000)
    run(abs, ROWS, progress=True)
    assert "100% 1000/1000" in capsys.readouterr().err
    with pytest.raises(ZeroDivisionError):
        run(abs, ROWS, progress=lambda done, total: 1 / 0)


@pytest.mark.parametrize(
    ("error", "cause", "fn", "inputs", "outputs"),
    [
        (ValueError, r"shape \(1, 6\) for 70 items", lambda x: x[:1], ROWS, None),
        (ValueError, r"items of shape \(1,\)", lambda x: x[:, :1], ROWS, ROWS.copy()),
        (TypeError, "for an output of", abs, ROWS, ROWS.astype(int)),
        (TypeError, "returned set, and not arrays", lambda x: {1}, ROWS, None),
        (TypeError, "returned float", lambda x: 1.0, ROWS, None),
        (TypeError, r"outputs=\(\)", lambda x: None, ROWS, None),
        (TypeError, "needs outputs", lambda x, out: None, ROWS, None),
        (ValueError, "0 arrays for 1", lambda x: None, ROWS, ROWS.copy()),
        (ValueError, r"inputs\[1\] has 9 items", max, [ROWS, ROWS[:9]], None),
        (ValueError, "outputs has 9 items", abs, ROWS, ROWS[:9]),
        (ValueError, "read-only", abs, ROWS, np.broadcast_to(ROWS, ROWS.shape)),
        (ValueError, "overlap", abs, ROWS[1:], ROWS[:-1]),
        (TypeError, "NumPy array", abs, [1, 2], None),
        (TypeError, "objects", abs, np.array([None]), None),
        (ValueError, "no items", abs, np.array(1), None),
    ],
)
def test_refusals(run, error, cause, fn, inputs, outputs):
    with pytest.raises(error, match=cause):
        run(fn, inputs, outputs)


def test_batch_inference_over_memory_maps(run, piped, tmp_path):
    if piped.framework != "torch":
        pytest.skip("the model is PyTorch's")
    torch = pytest.importorskip("torch")
    nn = torch.nn
    torch.manual_seed(3)
    model = nn.Sequential(nn.Conv2d(1, 4, 3), nn.ReLU(), nn.Flatten(), nn.Linear(144, 10)).double()
    images = torch.randn(500, 1, 8, 8, dtype=torch.float64)
    expected = model(images).detach().numpy()
    np.save(tmp_path / "in.npy", images.numpy())
    scores = np.lib.format.open_memmap(tmp_path / "out.npy", "w+", "f8", (500, 10))
    model.to("cuda" if piped.device == "cuda" else "cpu")
    run(model, np.load(tmp_path / "in.npy", "r"), scores, framework=None)
    scores.flush()
    np.testing.assert_allclose(np.load(tmp_path / "out.npy"), expected, atol=1e-12)


def test_a_wide_model_fits_without_being_declared():
    kind_named("torch-cuda")
    torch = pytest.importorskip("torch")
    table = torch.nn.Embedding(1000, 768).cuda()
    ids = np.zeros((400_000, 128), "i4")  # all at once would take 157 GB
    found = interlace.pipeline(lambda x: table(x)[:, 0, 0] * 1, ids, framework="torch")
    torch.cuda.empty_cache()
    assert (found == table.weight[0, 0].item()).all()


@pytest.mark.parametrize("name", ["torch-cuda", "cupy-cuda"])
def test_repeated_runs_do_not_grow_the_frameworks_pool(name):
    framework = kind_named(name).framework
    module = pytest.importorskip(framework)
    is_torch = framework == "torch"
    held = module.cuda.memory_reserved if is_torch else module.get_default_memory_pool().total_bytes
    rows = np.ones((2**16, 64), "f4")
    sizes = []
    for _ in range(30):
        interlace.pipeline(lambda x: x @ (x.T @ x), rows, rows.copy(), framework=framework)
        sizes.append(held())
    assert sizes[-1] <= sizes[9] + 2 * rows.nbytes


def test_a_result_may_lie_in_another_output(run):
    def crossed(x, out):
        out[0][:] = x
        return x * 2, out[0]

    doubled, same = run(crossed, ROWS, (np.empty_like(ROWS), np.empty_like(ROWS)))
    assert np.array_equal(doubled, ROWS * 2)
    assert np.array_equal(same, ROWS)


@pytest.mark.parametrize("more", [{}, {"halo": 500, "working_bytes_per_item": 700}])
def test_a_chunk_is_charged_for_no_more_items_than_there_are(run, more):
    limits = {"chunk_items": 10**7, "max_chunk_items": None, "device_budget": 10**6, **more}
    assert np.array_equal(run(abs, ROWS, np.empty_like(ROWS), **limits), ROWS)


@pytest.mark.parametrize("more", [{"working_bytes_per_item": 1000}, {"halo": (0, 900)}])
def test_the_first_chunk_keeps_to_the_budget_too(run, more):
    with pytest.raises(MemoryError, match="the budget is 1000"):
        run(pytest.fail, ROWS, device_budget=1000, **more)


def test_a_refusal_says_where_the_rest_of_the_budget_went():
    limits = {"chunk_items": 1000, "device_budget": 20000, "working_bytes_per_item": 16}
    with pytest.raises(MemoryError) as refusal:
        interlace.pipeline(abs, ROWS, (), framework="numpy", device="sim", **limits)
    assert "left 4000 bytes" in refusal.value.__notes__[0]
    with pytest.raises(MemoryError, match="pinned") as refusal:
        interlace.pipeline(
            abs,
            ROWS,
            (),
            framework="numpy",
            device="sim",
            pinned_budget=1,
            working_bytes_per_item=16,
        )
    assert not hasattr(refusal.value, "__notes__")


def test_structures_and_strings_are_converted_as_numpy_would():
    def through(fn, array, dtype):
        return interlace.pipeline(fn, array, np.zeros(len(array), dtype), framework="numpy")

    pairs = np.array([(1.5, 2), (3, 4)], "f4,f4")
    assert through(np.copy, pairs, "f8,f8").tolist() == pairs.tolist()
    assert through(lambda chunk: chunk.astype(str), np.arange(2), "U30").tolist() == ["0", "1"]
    with pytest.raises(TypeError, match="for an output of"):
        through(np.copy, pairs, "i4,i4")
