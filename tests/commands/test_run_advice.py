"""What the advisor says that `interlace run` would gain. The costs are those of src/plan/run.c."""

import pytest
from conftest import ROOT
from timelines import BYTES_PER_US, MIB, Program, advise, staged_us, staging_setup_us


@pytest.fixture
def advice_on(tmp_path):
    return lambda program: advise(program.save(tmp_path / "t"))


@pytest.fixture
def gain_of(advice_on):
    return lambda program: advice_on(program)["summary"]["run_gain_us"]


def automatic(advice):
    return {finding["id"]: finding["automatic"] for finding in advice["findings"]}


def copies(size, count, waits=False, buffers=1):
    p = Program()
    for turn in range(count):
        p.copy("HtoD", size, "Pageable", places=((1 + turn % buffers) << 32, 0x2000))
        p.launch(10)
        if waits:
            p.sync()
    return p


def saved_by_staging(size):
    return size / BYTES_PER_US["Pageable"] - staged_us(size)


def test_copies_are_staged_once_they_would_have_repaid_the_set_up(advice_on):
    advice = advice_on(copies(16 * MIB, 20, waits=True, buffers=20))
    staged = 20 - 1  # The first could have gained 1.3 ms, which is less than the set-up.
    expected = staged * saved_by_staging(16 * MIB) - staging_setup_us(
        16, 2 * [3] + 8 * [6] + 9 * [12]
    )
    assert advice["summary"]["run_gain_us"] == pytest.approx(expected, rel=0.02)
    finding = advice["findings"][0]
    assert (finding["id"], finding["automatic"]) == ("pageable", True)
    assert finding["run_gain_us"] == advice["summary"]["run_gain_us"]
    forgone = finding["gain_us"] - finding["run_gain_us"]
    # One more copy passes through the ring of 12 MiB, and needs further pieces there.
    further = staging_setup_us(16, [12, 12]) - staging_setup_us(16, [12])
    assert forgone == pytest.approx(saved_by_staging(16 * MIB) - further, rel=0.02)
    assert not any(finding["automatic"] for finding in advice["findings"][1:])


@pytest.mark.parametrize("cpus", [2, 16])
def test_staging_has_the_cpus_that_the_recorded_program_had(tmp_path, cpus):
    advice = advise(copies(1024 * MIB, 1).save(tmp_path / "t", cpus=cpus))
    saved = 1024 * MIB / BYTES_PER_US["Pageable"] - staged_us(1024 * MIB, cpus)
    assert advice["summary"]["run_gain_us"] == pytest.approx(
        saved - staging_setup_us(1024, [24]), rel=0.01
    )


@pytest.mark.parametrize(("size", "count"), [(MIB - 1, 500), (2 * MIB, 14)])
def test_copies_that_are_too_short_or_too_few_are_left_to_the_user(advice_on, size, count):
    advice = advice_on(copies(size, count))
    assert (automatic(advice)["pageable"], advice["summary"]["run_gain_us"]) == (False, 0)


def test_a_driver_that_is_as_fast_keeps_its_copies(gain_of, monkeypatch):
    monkeypatch.setitem(BYTES_PER_US, "Pageable", 30_000)
    assert gain_of(copies(256 * MIB, 5)) == 0


def loop(sizes, kernel=50, host=0):
    p = Program()
    for size in sizes:
        p.malloc(to="0x1000", bytes=size)
        p.launch(kernel)
        p.free(**{"from": "0x1000"})
        p.work(host)
    return p


def test_a_block_is_reused_from_the_third_turn_on(advice_on):
    advice = advice_on(loop([8 * MIB] * 20))
    clearing = 10 + 8 * MIB / 2e6
    expected = 18 * (150 - 4) + 19 * (100 - clearing)
    assert advice["summary"]["run_gain_us"] == pytest.approx(expected, rel=0.02)
    assert automatic(advice)["alloc_in_loop"]


def test_a_free_still_waits_for_the_gpu(advice_on):
    advice = advice_on(loop([8 * MIB] * 20, kernel=2000, host=2000))
    (by_hand,) = (f["gain_us"] for f in advice["findings"] if f["id"] == "alloc_in_loop")
    assert 0 < advice["summary"]["run_gain_us"] < 20 * 250 < by_hand / 5


@pytest.mark.parametrize(
    "sizes",
    [
        pytest.param([8 * MIB + turn for turn in range(20)], id="no size recurs"),
        pytest.param([200 * MIB] * 20, id="over an eighth of the GPU's free memory"),
        pytest.param([0] * 20, id="the trace has no sizes"),
    ],
)
def test_blocks_that_the_launcher_would_not_keep(advice_on, sizes):
    advice = advice_on(loop(sizes))
    assert (automatic(advice)["alloc_in_loop"], advice["summary"]["run_gain_us"]) == (False, 0)


def test_the_oldest_blocks_leave_a_full_cache(gain_of):
    def rotation(kinds):
        return gain_of(loop([50 * MIB + turn % kinds for turn in range(30)]))

    assert rotation(2) > 4000
    assert rotation(3) < 0  # Each block is cleared, and then evicted before its next turn.


def pinning(size, length, name="cudaMallocHost", is_first_call=False):
    p = Program()
    if not is_first_call:
        p.launch(10)
    p.malloc(length, name, to="0x1000", bytes=size)
    p.launch(10)
    return p


def test_a_large_pinned_allocation_counts_without_a_finding(run, advice_on, gain_of, tmp_path):
    own = 0.7 * (1000 + 1024 * MIB / 12_000)
    advice = advice_on(pinning(1024 * MIB, 600_000))
    assert advice["summary"]["run_gain_us"] == pytest.approx(600_000 - own, rel=0.01)
    assert not any(automatic(advice).values())
    assert "interlace run -- COMMAND" in run("interlace", "advise", tmp_path / "t").stdout
    assert gain_of(pinning(15 * MIB, 9000)) == 0
    assert gain_of(pinning(1024 * MIB, 600_000, "cudaHostRegister")) == 0


def test_creating_the_context_is_not_taken_for_pinning(gain_of):
    assert 5000 < gain_of(pinning(16 * MIB, 400_000, is_first_call=True)) < 12_000


def faulting(allocated, touched, prefetches=False):
    p = Program()
    p.malloc(name="cudaMallocManaged", to="0x1000", bytes=allocated * MIB)
    if prefetches:
        p.call("cudaMemPrefetchAsync", p.now + 5)
    each = MIB / 7500
    for piece in range(touched):
        start = p.now + 10 + piece * each
        p.span("gpu_migration", "Migration HtoD", start, each, bytes=MIB, device=0)
    p.launch(20 + touched * each)
    p.sync()
    return p


def test_page_faults_count_once_a_share_of_a_large_allocation_has_moved(gain_of):
    expected = 0.97 * 512 * MIB * (1 / 7500 - 1 / 30_000)
    assert gain_of(faulting(512, 512)) == pytest.approx(expected, rel=0.01)
    assert gain_of(faulting(512, 10)) == 0
    assert gain_of(faulting(31, 31)) == 0
    assert gain_of(faulting(512, 512, prefetches=True)) == 0


def test_the_text_marks_findings_and_gives_the_command(run):
    text = run("interlace", "advise", ROOT / "examples/traces/sluggish.json").stdout
    marked = ["   automatic  interlace run saves" in part for part in text.split("\n\n")[1:4]]
    assert marked == [True, False, True]
    assert "\n   interlace run -- COMMAND\n" in text


def test_the_text_is_silent_where_nothing_would_be_gained(run, tmp_path):
    text = run("interlace", "advise", copies(4096, 100).save(tmp_path / "t")).stdout
    assert "interlace run" not in text
