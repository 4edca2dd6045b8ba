"""Faults that are easy to miss are found, and sound programs that resemble a fault are not."""

import pytest
from timelines import LEGACY, MIB, Program, advise, every_id, ids, pinning_us, predicted_us

HOST, GPU = 1 << 32, 2 << 32


@pytest.fixture
def advise_on(tmp_path):
    return lambda p: advise(p.save(tmp_path / "trace.json"))


def built(program, *arguments):
    p = Program()
    program(p, *arguments)
    p.launch(10)
    p.sync()
    return p


def one_wave_kernels(p, fixed):
    for step in range(30):
        p.copy("HtoD", 64 * MIB, stream=101 if fixed else 100)
        if fixed:
            p.record(step, 101)
            p.wait_for(step, 100)
        p.launch(1400, 100, blocks=100)


def batches_of_copies(p, fixed):
    memory, rate = ("Pinned", 50e3) if fixed else ("Pageable", 8e3)
    if fixed:
        p.malloc(pinning_us(32 * MIB), "cudaHostRegister")
    for _ in range(50):
        for _ in range(4):
            name = f"Memcpy HtoD ({memory} -> Device)"
            p.run("gpu_memcpy", name, p.now + 4, 8 * MIB / rate, 100, "HtoD", bytes=8 * MIB)
        p.call("cudaMemcpyBatchAsync", p.now + 4)
        p.launch(20, 100)
        p.sync(100)


def virtual_memory(p, fixed):
    for step in range(40):
        for name in ["cuMemCreate", "cuMemMap", "cuMemSetAccess"] * (not fixed or step == 0):
            p.malloc(80, name)
        p.launch(200)
        for name in ["cuMemUnmap", "cuMemRelease"] * (not fixed or step == 39):
            p.free(60, name)


def small_behind_bulk(p, fixed):
    for _ in range(20):
        if fixed:
            p.copy("HtoD", 4096, stream=100)
        p.copy("HtoD", 128 * MIB, stream=101)
        if not fixed:
            p.copy("HtoD", 4096, stream=100)
        p.launch(2500, 100)
        p.sync()


def converting_download(p, fixed):
    if fixed:
        p.malloc(pinning_us(16 * MIB), "cudaHostAlloc")
    for _ in range(50):
        p.launch(590 if fixed else 500)
        start = p.now
        p.copy("DtoH", 16 * MIB, "Pinned" if fixed else "Pageable", stream=LEGACY)
        p.sync(LEGACY)
        p.span("cpu_op", "aten::copy_", start, p.now - start)
        if not fixed:
            p.span("cpu_op", "aten::copy_", p.now + 1, 3000)
            p.work(3002)
            p.span("cpu_op", "aten::copy_", start - 0.5, p.now - start)


def round_trip(p, fixed, reading=20):
    for _ in range(20):
        p.launch(700)
        p.copy("DtoH", MIB // 4 if fixed else 64 * MIB, places=(HOST, GPU))
        p.work(reading)
        if not fixed:
            p.copy("HtoD", 64 * MIB, places=(HOST, GPU))


def page_faults(p, fixed):
    p.malloc(name="cudaMallocManaged", to=hex(GPU), bytes=256 * MIB)
    each = MIB / (30_000 if fixed else 7500)
    for piece in range(256):
        p.span(
            "gpu_migration", "Migration HtoD", p.now + 10 + piece * each, each, bytes=MIB, device=0
        )
    if fixed:
        p.call("cudaMemPrefetchAsync", p.now + 20 + 256 * each)
    p.launch(300 if fixed else 300 + 256 * each, name="touch")


def table_through_a_librarys_buffer(p, fixed):
    """The library copies each array into a pinned buffer of its own, and uploads that."""
    for step in range(30):
        for contents in [None] + [5] * (not fixed or step == 0):
            p.work(2500)
            p.copy(
                "HtoD", 16 * MIB, stream=100, contents=contents, places=(HOST, GPU + bool(contents))
            )
        p.launch(100, 100)
        p.copy("DtoH", 16 * MIB, places=(HOST + 1, GPU + 2))


@pytest.mark.parametrize(
    ("program", "fault"),
    [
        (one_wave_kernels, "serial_copies"),
        (batches_of_copies, "pageable"),
        (virtual_memory, "alloc_in_loop"),
        (small_behind_bulk, "small_behind_bulk"),
        (converting_download, "converting_download"),
        (round_trip, "round_trip"),
        (page_faults, "managed_faults"),
        (table_through_a_librarys_buffer, "repeated_upload"),
    ],
)
def test_a_fault_and_its_twin(advise_on, run, tmp_path, program, fault):
    twin = built(program, True)
    assert fault not in every_id(advise_on(twin))
    advice = advise_on(built(program, False))
    assert ids(advice)[0] == fault
    assert predicted_us(advice) == pytest.approx(twin.length, rel=0.05)
    text = run("interlace", "advise", "--all", tmp_path / "trace.json").stdout
    assert max(map(len, text.splitlines())) <= 100


def test_interlace_run_prefetches(advise_on):
    finding = advise_on(built(page_faults, False))["findings"][0]
    assert finding["automatic"]
    assert 0.9 * finding["gain_us"] < finding["run_gain_us"] < finding["gain_us"]


def test_faults_that_a_long_kernel_hides_gain_nothing(advise_on):
    p = built(page_faults, False)
    p.launch(300 + 256 * MIB / 7500, name="touch")
    assert "managed_faults" not in every_id(advise_on(p))


def test_pinning_is_not_advised_for_a_download_through_a_temporary(advise_on):
    assert "pageable" not in every_id(advise_on(built(converting_download, False)))


def test_data_that_the_host_had_time_to_read_makes_no_round_trip(advise_on):
    assert "round_trip" not in every_id(advise_on(built(round_trip, False, 3000)))


def repeats(advice):
    return [f for f in advice["findings"] if f["id"] == "repeated_upload"]


@pytest.mark.parametrize("has_kernels", [True, False])
def test_a_repeated_upload_says_whether_a_kernel_may_have_written_it(advise_on, has_kernels):
    p = Program()
    for _ in range(5):
        p.copy("HtoD", 64 * MIB, contents=5, places=(HOST, GPU))
        if has_kernels:
            p.launch(100)
    (finding,) = repeats(advise_on(p))
    assert finding["less_certain"] == has_kernels
    assert ("which the trace cannot show" in finding["assumption"]) == has_kernels
    assert ("restore it" in finding["fix"]) == has_kernels


@pytest.mark.parametrize(("result", "found"), [(GPU, 0), (2 * GPU, 1)])
def test_an_upload_over_a_kernels_result_is_needed(advise_on, result, found):
    p = Program()
    for step in range(10):
        p.copy("HtoD", 64 * MIB, contents=5, places=(HOST, GPU))
        p.launch(100)
        p.copy("DtoH", 64 * MIB, contents=6 + step, places=(3 * HOST, result))
    assert every_id(advise_on(p)).count("repeated_upload") == found


@pytest.mark.parametrize(("result", "found"), [(GPU, 0), (2 * GPU, 1)])
def test_a_last_download_shows_that_the_earlier_uploads_were_needed(advise_on, result, found):
    p = Program()
    for _ in range(10):
        p.copy("HtoD", 64 * MIB, contents=5, places=(HOST, GPU))
        p.launch(100)
    p.copy("DtoH", 64 * MIB, contents=6, places=(3 * HOST, result))
    assert every_id(advise_on(p)).count("repeated_upload") == found


@pytest.mark.parametrize(
    ("to", "frees", "work", "moves"),
    [
        (GPU, False, 0, False),
        (2 * GPU, False, 0, True),
        (GPU, True, 0, True),
        (GPU, False, 2500, False),
    ],
)
def test_data_that_is_sent_back_has_its_own_fix(advise_on, to, frees, work, moves):
    p = Program()
    for step in range(20):
        p.launch(500)
        p.copy("DtoH", 64 * MIB, contents=1 + step, places=(HOST, GPU))
        p.work(work)
        if frees:
            p.free(**{"from": hex(GPU)})
            p.malloc(to=hex(to), bytes=128 * MIB)
        p.copy("HtoD", 64 * MIB, contents=1 + step, places=(3 * HOST, to))
    (finding,) = repeats(advise_on(p))
    assert finding["fix"].startswith("Keep the data on the GPU")
    assert ("cudaMemcpyDeviceToDevice" in finding["code"]["cuda"]) == moves
    assert finding["less_certain"] == ("host worked" in finding["assumption"]) == (work > 0)
    assert "table" not in str(finding["code"])


def test_a_state_that_is_restored_after_kernels_gets_a_second_copy(advise_on):
    p = Program()
    p.launch(500)
    p.copy("DtoH", 64 * MIB, contents=1, places=(HOST, GPU))
    for _ in range(20):
        p.launch(500)
        p.copy("HtoD", 64 * MIB, contents=1, places=(HOST, GPU))
    (finding,) = repeats(advise_on(p))
    assert finding["less_certain"]
    assert finding["code"]["cuda"].count("cudaMemcpyDeviceToDevice") == 2


def test_offloaded_data_stays_only_as_far_as_it_fits(advise_on):
    """The GPU has 1 GiB."""
    p = Program()
    places = {block: (block << 32, (block + 8) << 32) for block in range(1, 9)}
    for block, (on_host, on_gpu) in places.items():
        p.launch(500)
        p.copy("DtoH", 200 * MIB, contents=block, places=(on_host, on_gpu))
        p.free(**{"from": hex(on_gpu)})
    for block in reversed(places):
        p.copy("HtoD", 200 * MIB, contents=block, places=places[block])
        p.launch(500)
    (finding,) = repeats(advise_on(p))
    assert finding["evidence"].startswith("2 uploads of 400.0 MiB")
    assert "has room" in finding["assumption"]


@pytest.mark.parametrize(
    ("between", "is_intact"),
    [
        (lambda p: p.free(**{"from": hex(GPU)}), False),
        (lambda p: p.free(**{"from": hex(2 * GPU)}), True),
        (lambda p: p.malloc(5, "cudaFreeAsync"), False),
        (lambda p: p.copy("HtoD", MIB, places=(3 * HOST, GPU + 9 * MIB)), False),
        (lambda p: p.copy("HtoD", MIB, places=(3 * HOST, GPU)), True),
    ],
)
def test_a_free_or_another_upload_ends_the_gpus_copy(advise_on, between, is_intact):
    p = Program()
    for _ in range(10):
        p.malloc(to=hex(GPU), bytes=128 * MIB)
        p.copy("HtoD", 64 * MIB, contents=5, places=(HOST, GPU + MIB))
        between(p)
    (finding,) = repeats(advise_on(p))
    assert ("intact" in finding["assumption"]) == is_intact
    assert ("a buffer of its own" in finding["fix"]) != is_intact


def test_two_arrays_with_equal_contents_are_both_needed(advise_on):
    p = Program()
    p.copy("HtoD", 64 * MIB, contents=5, places=(HOST, GPU))
    p.copy("HtoD", 64 * MIB, contents=5, places=(3 * HOST, 2 * GPU))
    p.launch(100)
    assert "repeated_upload" not in every_id(advise_on(p))


@pytest.mark.parametrize(("backlog", "found"), [(0, ["launch_bound"]), (8000, [])])
def test_slow_launches_behind_a_backlog_cost_nothing(advise_on, backlog, found):
    p = Program()
    p.ready[LEGACY] = backlog
    for _ in range(300):
        p.launch(2, cost=15)
    p.sync()
    assert ids(advise_on(p)) == found


@pytest.mark.parametrize(("work", "found"), [("copy", False), ("kernel", True)])
def test_waiting_for_a_buffer_of_a_ring_is_needed(advise_on, work, found):
    p = Program()
    for turn in range(50):
        p.work(80)
        if work == "copy":
            p.copy("HtoD", 4 * MIB, stream=100)
        else:
            p.launch(86, 100)
        p.record(turn, 100)
        p.call("cudaEventQuery", p.ready[100] + 3)
    assert ("blocking_sync" in every_id(advise_on(p))) == found


def test_waiting_for_a_large_result_is_needed(advise_on):
    p = Program()
    for _ in range(10):
        p.launch(500)
        p.sync()
        p.work(400)
        p.copy("DtoH", 4 * MIB)
    assert "blocking_sync" not in every_id(advise_on(p))


@pytest.mark.parametrize(
    ("downloaded", "uploads", "found"),
    [
        pytest.param(16 * MIB, True, False, id="it computes the next input from the output"),
        pytest.param(4, False, False, id="it checks a result"),
        pytest.param(4, True, True, id="it logs a loss and loads a batch"),
        pytest.param(0, False, True, id="there is no output"),
    ],
)
def test_host_work_on_the_output_cannot_be_done_ahead(advise_on, downloaded, uploads, found):
    p = Program()
    for _ in range(10):
        if uploads:
            p.copy("HtoD", MIB)
        p.launch(1000)
        if downloaded:
            p.copy("DtoH", downloaded)
        p.work(20_000)
    assert ("host_bound" in every_id(advise_on(p))) == found


@pytest.mark.parametrize("later_uploads", [0, 1, 5])
def test_set_up_before_the_first_kernel_starves_nothing(advise_on, later_uploads):
    p = Program()
    for _ in range(1 + later_uploads):
        p.copy("HtoD", 64 * MIB)
        p.work(20_000)
    for _ in range(10):
        p.launch(1000)
    p.sync()
    assert "host_bound" not in every_id(advise_on(p))


@pytest.mark.parametrize(
    ("order", "found"),
    [
        pytest.param("upload work launch download", False, id="a reference before the kernel"),
        pytest.param("upload launch work download", False, id="a reference after the kernel"),
        pytest.param("upload launch work launch download", False, id="a reference after a warm-up"),
        pytest.param("upload work long_launch download", True, id="it is quicker than the kernel"),
        pytest.param("work upload launch download", True, id="it prepares the input"),
        pytest.param("upload " + "work launch " * 4 + "download", True, id="it delays each launch"),
    ],
)
def test_a_reference_for_each_result_starves_nothing(advise_on, order, found):
    p = Program()
    actions = {
        "upload": lambda: p.copy("HtoD", MIB),
        "work": lambda: p.work(20_000),
        "launch": lambda: p.launch(1000),
        "long_launch": lambda: p.launch(30_000),
        "download": lambda: p.copy("DtoH", 4),
    }
    for action in order.split() * 6:
        actions[action]()
    assert ("host_bound" in every_id(advise_on(p))) == found


@pytest.mark.parametrize(
    ("gaps", "gain"),
    [
        ([50_000], 0),
        ([50_000, 40_000], 0),
        ([10_000] * 2, 0),
        ([10_000] * 3, 30_000),
        ([90_000] + [2000] * 9, 18_000),
    ],
)
def test_host_work_that_happens_once_starves_nothing(advise_on, gaps, gain):
    p = Program()
    for gap in [*gaps, 0]:
        p.launch(1000)
        p.sync()
        p.work(gap)
    findings = [f for lead in advise_on(p)["findings"] for f in (lead, *lead["alternatives"])]
    found = sum(f["gain_us"] for f in findings if f["id"] == "host_bound")
    assert found == pytest.approx(gain, rel=0.01)


@pytest.mark.parametrize(
    ("work", "cpus", "step", "workers"),
    [(800, 16, 1000, 1), (5500, 16, 1000, 6), (40_000, 16, 2500, 16), (40_000, 4, 10_000, 4)],
)
def test_the_host_prepares_no_faster_than_its_cpus_allow(tmp_path, work, cpus, step, workers):
    p = Program()
    for _ in range(100):
        p.launch(1000)
        p.sync()
        p.work(work)
    p.launch(1000)
    p.sync()
    advice = advise(p.save(tmp_path / "t", cpus=cpus))
    findings = [f for lead in advice["findings"] for f in (lead, *lead["alternatives"])]
    (finding,) = (f for f in findings if f["id"] == "host_bound")
    assert p.length - finding["gain_us"] == pytest.approx(100 * step, rel=0.03)
    assert advice["findings"][0]["less_certain"] == (workers > 1)
    assert (f"among {workers} workers" in finding["assumption"]) == (workers > 1)


@pytest.mark.parametrize(
    ("filling", "polls", "found"), [(400, True, False), (400, False, True), (20_000, True, True)]
)
def test_filling_a_ring_of_staging_buffers_is_part_of_the_copy(advise_on, filling, polls, found):
    p = Program()
    for slot in range(40):
        p.work(filling)
        p.copy("HtoD", 4 * MIB, stream=100)
        p.record(slot, 100)
        if polls:
            p.call("cudaEventQuery", p.ready_time(100) + 1, stream=100, event=slot)
    p.sync()
    assert ("host_bound" in every_id(advise_on(p))) == found
