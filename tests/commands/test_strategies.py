"""Each fault ranks first, its twin is free of it, and the twin's time is predicted."""

import json

import pytest
from timelines import (
    LEGACY,
    MIB,
    Program,
    advise,
    every_id,
    ids,
    pinning_us,
    predicted_us,
    staged_us,
    staging_setup_us,
)


def pageable(p, fixed):
    if fixed:
        p.malloc(pinning_us(32 * MIB), "cudaHostRegister")
    for _ in range(20):
        p.copy("HtoD", 32 * MIB, "Pinned" if fixed else "Pageable", places=(0x1000, 0x2000))
        p.launch(300)
        p.copy("DtoH", 32 * MIB, "Pinned" if fixed else "Pageable", places=(0x1000, 0x3000))


def serial_copies(p, fixed):
    chunks = 32 if fixed else 1
    for chunk in range(chunks):
        p.copy("HtoD", 256 * MIB // chunks, stream=100 + chunk % 3)
        p.launch(8000 / chunks, 100 + chunk % 3)
        p.copy("DtoH", 256 * MIB // chunks, stream=100 + chunk % 3)


def serial_steps(p, fixed):
    for step in range(30):
        p.copy("HtoD", 64 * MIB, stream=101 if fixed else 100)
        if fixed:
            p.record(step, 101)
            p.wait_for(step, 100)
        for _ in range(40):
            p.launch(50, 100)


def small_copies(p, fixed):
    for _ in range(5):
        p.work(40 if fixed else 0)
        for _ in range(1 if fixed else 200):
            p.copy("HtoD", 2048 * (200 if fixed else 1))
        p.launch(300)


def default_stream(p, fixed):
    for turn in range(60):
        p.memset(10 + turn % 4 if fixed else LEGACY)
        p.launch(400, 10 + turn % 4, blocks=10)


def threads_on_the_default_stream(p, fixed):
    for turn in range(60):
        p.thread = 1 + turn % 3
        p.launch(400, 10 + turn % 3 if fixed else LEGACY, blocks=10)


def blocking_sync(p, fixed):
    for _ in range(100):
        p.launch(150)
        if not fixed:
            p.copy("DtoH", 4)
        p.work(80)


def alloc_in_loop(p, fixed):
    for step in range(40):
        if not fixed or step == 0:
            p.malloc()
        p.launch(200)
        if not fixed or step == 39:
            p.free()


def repeated_upload(p, fixed):
    for step in range(20):
        if not fixed or step == 0:
            p.copy("HtoD", 64 * MIB, contents=5)
        p.launch(700)


def round_trip(p, fixed):
    for step in range(20):
        p.launch(700)
        p.copy("DtoH", 64 * MIB, contents=1 + step)
        if not fixed:
            p.copy("HtoD", 64 * MIB, contents=1 + step)


def launch_bound(p, fixed):
    if fixed:
        p.malloc(200 * (6 + 10), "cudaGraphInstantiate")
    for _ in range(10):
        for _ in range(1 if fixed else 200):
            p.launch(400 if fixed else 2, cost=7)
        p.sync()


def host_bound(p, fixed):
    for _ in range(10):
        for _ in range(4):
            p.launch(500)
        p.work(2000 if fixed else 9000, "load")


PROGRAMS = [
    (pageable, "pageable"),
    (serial_copies, "serial_copies"),
    (serial_steps, "serial_copies"),
    (small_copies, "small_copies"),
    (default_stream, "default_stream"),
    (threads_on_the_default_stream, "default_stream"),
    (blocking_sync, "blocking_sync"),
    (alloc_in_loop, "alloc_in_loop"),
    (repeated_upload, "repeated_upload"),
    (launch_bound, "launch_bound"),
    (host_bound, "host_bound"),
]


def built(program, fixed=False):
    p = Program()
    program(p, fixed)
    p.launch(10)
    p.sync()
    return p


@pytest.fixture
def advise_on(tmp_path):
    return lambda p, *options: advise(*options, p.save(tmp_path / "trace.json"))


@pytest.mark.parametrize(("program", "fault"), PROGRAMS)
def test_a_fault_and_its_twin(advise_on, program, fault):
    faulty, twin = built(program), built(program, fixed=True)
    advice = advise_on(faulty)
    assert advice["summary"]["replayed_us"] == pytest.approx(faulty.length, rel=0.01)
    assert advice["summary"]["unexplained_us"] == 0
    first = advice["findings"][0]
    assert first["id"] == fault
    assert predicted_us(advice) == pytest.approx(twin.length, rel=0.08)
    assert all(first[key] for key in ("evidence", "places", "assumption", "fix", "level"))
    assert all(first["code"][key] for key in ("cuda", "pytorch", "interlace"))
    assert fault not in every_id(advise_on(twin))


@pytest.mark.parametrize("framework", ["", "aten::add"])
@pytest.mark.parametrize("program", dict(PROGRAMS))
def test_all_gives_each_finding_with_code_that_fits_a_line(run, tmp_path, program, framework):
    p = built(program)
    p.work(1, framework)
    path = p.save(tmp_path / "t")
    text = run("interlace", "advise", "--all", path).stdout
    assert (
        text.count("\n   PyTorch " if framework else "\n   CUDA ")
        == len(advise(path)["findings"])
        > 0
    )
    assert max(map(len, text.splitlines())) <= 100


def test_data_that_comes_back_unchanged_need_not_be_uploaded(advise_on):
    faulty, twin = built(round_trip), built(round_trip, fixed=True)
    (finding,) = [f for f in advise_on(faulty)["findings"] if f["id"] == "repeated_upload"]
    assert "20 uploads of 1.2 GiB in all sent back" in finding["evidence"]
    assert finding["gain_us"] == pytest.approx(faulty.length - twin.length, rel=0.01)
    assert "repeated_upload" not in ids(advise_on(twin))


def test_the_proposed_pipeline_may_have_chunks_of_varying_size(advise_on):
    p = Program()
    p.copy("HtoD", 256 * MIB, stream=100)
    p.launch(16000, 100)
    p.copy("DtoH", 256 * MIB, stream=100)
    p.sync()
    first = advise_on(p)["findings"][0]
    assert first["id"] == "serial_copies"
    assert "chunks of varying size" in first["evidence"]
    assert 16000 < p.length - first["gain_us"] < 16000 * 1.03


def test_gains_are_replayed_together_and_not_added(advise_on):
    advice = advise_on(built(pageable))
    gains = [finding["gain_us"] for finding in advice["findings"]]
    assert max(gains) < advice["summary"]["combined_gain_us"] < sum(gains)


def test_a_slow_copy_off_the_critical_path_gains_nothing(advise_on):
    p = Program()
    p.launch(50_000, 100)
    p.copy("HtoD", 256 * MIB, "Pageable", stream=101)
    p.sync()
    advice = advise_on(p)
    assert (ids(advice), advice["summary"]["limit"]) == ([], "gpu")
    assert "GPU is already the limit" in advice["verdict"]
    assert advice["exposed_copies"] == []


def test_a_saturated_bus_gets_no_advice(advise_on):
    p = Program()
    for chunk in range(40):
        p.copy("HtoD", 16 * MIB, stream=100 + chunk % 2)
        p.launch(20, 100 + chunk % 2)
    p.sync()
    advice = advise_on(p)
    assert (ids(advice), advice["summary"]["limit"]) == ([], "bus")


def test_kernels_that_fill_the_gpu_gain_nothing_from_other_streams(advise_on):
    p = Program()
    for turn in range(40):
        p.memset(LEGACY)
        p.launch(400, 10 + turn % 4)
    assert ids(advise_on(p)) == []


def test_kernels_whose_ends_overlap_still_take_turns(advise_on):
    p = Program()
    for turn in range(40):
        p.thread = 1 + turn % 2
        p.now = 995 * turn
        p.engines.clear()
        p.launch(1000, 100 + turn % 2)
        p.now = 995 * (turn + 2) - 900
        p.sync(100 + turn % 2)
    advice = advise_on(p)
    assert (ids(advice), advice["summary"]["limit"]) == ([], "gpu")


def test_copies_of_several_threads_share_the_bus(advise_on):
    p = Program()
    for thread in range(4):
        p.thread, p.now = 1 + thread, 0
        p.engines.clear()
        for _ in range(5):
            p.copy("HtoD", 64 * MIB, "Pageable", stream=100 + thread)
    gain = advise_on(p)["findings"][0]["gain_us"]
    assert p.length - gain == pytest.approx(
        staging_setup_us(64, 2 * [6] + 8 * [12] + [24]) + 20 * 64 * MIB / 50e3, rel=0.02
    )


@pytest.mark.parametrize(("offset", "found"), [(1000, []), (0, ["host_bound"])])
def test_ranks_that_take_turns_share_a_gpu_and_others_do_not(tmp_path, offset, found):
    paths = []
    for rank in range(3):
        p = Program()
        p.work(rank * offset)
        for _ in range(50):
            p.launch(1000)
            p.work(2995)
        paths.append(p.save(tmp_path / str(rank)))
    assert ids(advise(*paths)) == found


def test_a_wait_that_orders_two_streams_is_not_simply_dropped(advise_on):
    p = Program()
    for turn in range(40):
        p.launch(1000, 100 + turn % 2, blocks=10)
        p.sync(100 + turn % 2)
    advice = advise_on(p)
    assert ids(advice) == []
    assert "too few blocks" in advice["verdict"]


@pytest.mark.parametrize(
    ("name", "fault"), [("k", "host_bound"), ("at::native::k", "launch_bound")]
)
def test_time_between_launches_is_overhead_only_in_a_framework(advise_on, name, fault):
    p = Program()
    for _ in range(100):
        p.launch(20, name=name)
        p.work(200)
    assert ids(advise_on(p)) == [fault]


def test_data_too_large_to_keep_is_no_repeated_upload(advise_on):
    p = Program()
    for _ in range(4):
        p.copy("HtoD", 600 * MIB, contents=5)
        p.launch(100)
    assert "repeated_upload" not in ids(advise_on(p))


@pytest.mark.parametrize("named", [True, False])
def test_a_gain_passes_through_an_event_whether_or_not_the_trace_names_it(advise_on, named):
    p = Program()
    p.copy("HtoD", 80 * MIB, "Pageable", stream=100)
    p.launch(1000, 100)
    p.record(1, 100)
    p.wait_for(1, 101)
    p.launch(1000, 101, blocks=1)
    p.sync(101)
    for event in [] if named else p.events:
        if event["cat"] == "cuda_runtime":
            event["args"] = {"correlation": event["args"]["correlation"]}
    advice = advise_on(p)
    assert advice["summary"]["unexplained_us"] == 0
    gain = 80 * MIB / 8e3 - staged_us(80 * MIB) - staging_setup_us(80, [6])
    assert advice["findings"][0]["gain_us"] == pytest.approx(gain, abs=9)


def test_a_gain_passes_from_a_thread_to_the_one_that_it_hands_over_to(advise_on):
    p = Program()
    for _ in range(5):
        p.thread = 1
        p.copy("HtoD", 80 * MIB, "Pageable")
        p.thread = 2
        p.launch(500)
        p.sync()
    gain = 5 * (80 * MIB / 8e3 - staged_us(80 * MIB)) - staging_setup_us(80, 2 * [6] + 3 * [12])
    assert advise_on(p)["findings"][0]["gain_us"] == pytest.approx(gain, rel=0.01)


def test_a_wait_with_no_cause_is_kept_and_reported(advise_on):
    p = Program()
    p.launch(100)
    p.ready[LEGACY] += 5000
    p.launch(100)
    p.sync()
    advice = advise_on(p)
    assert advice["summary"]["unexplained_us"] == pytest.approx(5000, abs=2)
    assert advice["summary"]["replayed_us"] == pytest.approx(p.length, abs=2)
    assert "not modelled" in advice["warnings"][0]


def test_each_obstacle_to_overlap_is_named(advise_on):
    p = Program()
    p.copy("HtoD", MIB, "Pageable", stream=100)
    p.copy("HtoD", 2 * MIB)
    p.launch(500, 10)
    p.copy("DtoH", 3 * MIB, stream=LEGACY)
    p.sync()
    p.copy("HtoD", 4 * MIB, stream=10)
    p.sync()
    p.copy("HtoD", 5 * MIB, stream=101)
    causes = {entry["cause"]: entry["exposed_us"] for entry in advise_on(p)["exposed_copies"]}
    pinned = ["blocking_call", "default_stream", "same_stream", "no_kernel"]
    expected = {cause: 2 + (2 + i) * MIB / 50e3 for i, cause in enumerate(pinned)}
    assert causes == pytest.approx({"pageable": 2 + MIB / 8e3, **expected}, abs=0.01)


def test_start_up_is_not_taken_for_starvation(advise_on):
    p = Program()
    p.work(50_000)
    p.launch(100, name="first", cost=3000)
    p.work(50_000)
    p.launch(100, name="second", cost=3000)
    startup = p.now
    for _ in range(30):
        p.launch(1000, name="second")
    advice = advise_on(p)
    assert advice["summary"]["startup_us"] == pytest.approx(startup - 50_000, abs=2)
    assert (ids(advice), advice["summary"]["limit"]) == ([], "gpu")


def test_one_slow_call_among_many_like_it_is_not_start_up(advise_on):
    p = built(alloc_in_loop)
    [event for event in p.events if event["name"] == "cudaMalloc"][5]["dur"] = 301
    assert advise_on(p)["summary"]["startup_us"] == 151


def test_a_finding_names_its_place(advise_on):
    place = advise_on(built(host_bound))["findings"][0]["places"][0]
    assert place["text"].startswith("load, before cudaLaunchKernel of kernel")
    place = advise_on(built(pageable))["findings"][0]["places"][0]
    assert (place["call"], place["site"], place["calls"]) == ("cudaMemcpy", "app.cu:1", 40)


@pytest.fixture
def two_phases():
    p = Program()
    pageable(p, fixed=False)
    start = p.now
    alloc_in_loop(p, fixed=False)
    p.span("user_annotation", "solve#1", start, p.now - start)
    p.work(1000, "solve#10")
    return p, start


def test_a_range_or_a_window_chooses_a_part(advise_on, two_phases):
    p, start = two_phases
    assert ids(advise_on(p))[0] == "pageable"
    for options in (["--range", "solve#1"], ["--window", f"{start - 0.5}us:{p.length - 1000}us"]):
        advice = advise_on(p, *options)
        assert ids(advice) == ["alloc_in_loop"]
        assert (advice["summary"]["kernels"], advice["summary"]["copies"]) == (40, 0)
        assert advice["summary"]["recorded_us"] == pytest.approx(p.length - 1000 - start, abs=1)
    whole_prefix = advise_on(p, "--range=solve")["summary"]["recorded_us"]
    assert whole_prefix == pytest.approx(p.length - start, abs=1)


@pytest.mark.parametrize(
    ("options", "status", "message"),
    [
        (["--range", "other"], 1, 'ranges such as "solve#1"'),
        (["--window", "9:"], 1, "the trace lasts"),
        (["--window", "2:1"], 2, "FROM:TO"),
        (["--window", "1"], 2, "FROM:TO"),
        (["--window", "nan:1"], 2, "FROM:TO"),
        (["--window", ":1", "--range", "x"], 2, "not both"),
        (["--range"], 2, "needs a value"),
        (["--", "true"], 2, "either traces"),
        (["--html", "/nowhere/page.html"], 1, "cannot write"),
    ],
)
def test_wrong_options_are_refused(run, tmp_path, two_phases, options, status, message):
    result = run("interlace", "advise", two_phases[0].save(tmp_path / "t.json"), *options)
    assert (result.returncode, result.stdout) == (status, "")
    assert message in result.stderr


def test_compare_sets_the_predicted_gain_beside_the_achieved(run, tmp_path):
    runs = [built(pageable, fixed) for fixed in (False, True)]
    paths = [p.save(tmp_path / f"{i}.json") for i, p in enumerate(runs)]
    change = json.loads(run("interlace", "compare", "--json", *paths).stdout)
    assert (change["verdict"], change["fixed"]) == ("faster", ["pageable"])
    assert change["achieved_gain_us"] == pytest.approx(
        runs[0].length - runs[1].length + pinning_us(32 * MIB), abs=2
    )
    assert change["predicted_gain_us"] == pytest.approx(change["achieved_gain_us"], rel=0.01)
    assert "times slower" in run("interlace", "compare", *paths[::-1]).stdout.splitlines()[0]
    assert run("interlace", "compare", paths[0]).returncode == 2
    assert json.loads(run("interlace", "compare", "--json", *paths[::-1]).stdout)["fixed"] == []


def test_compare_draws_nothing_from_a_trace_without_gpu_work(run, tmp_path):
    (tmp_path / "empty").write_text("[]")
    paths = [built(pageable).save(tmp_path / "t"), tmp_path / "empty"]
    change = json.loads(run("interlace", "compare", "--json", *paths).stdout)
    assert (change["steady_verdict"], change["fixed"]) == ("unknown", [])
