"""The first run to use a library waits for the disk. Predictions are for the runs after it."""

import os

import pytest
from test_record import FAKE_APP, needs_recorder, record  # noqa: F401
from timelines import LAUNCH, Program, advise, ids, unrecorded_us

WAIT = 40_000


def wait_for_disk(p, length):
    if length:
        p.span("page_in", "Major page faults", p.now, length)
        p.work(length)


def library_user(in_gap=0, in_launch=0, in_each_step=0):
    p = Program()
    p.launch(500, name="fill")
    p.sync()
    wait_for_disk(p, in_gap)
    if in_launch:
        p.span("page_in", "Major page faults", p.now + LAUNCH, in_launch)
    p.launch(500, name="gemm", cost=LAUNCH + in_launch)
    p.sync()
    for _ in range(12):
        wait_for_disk(p, in_each_step)
        p.launch(500, name="step")
        p.sync()
    return p


@pytest.mark.parametrize(("in_gap", "in_launch"), [(WAIT, 0), (0, WAIT), (WAIT / 4, 3 * WAIT / 4)])
def test_a_first_run_predicts_the_same_as_a_later_one(tmp_path, in_gap, in_launch):
    warm = advise(library_user().save(tmp_path / "warm"))
    cold = advise(library_user(in_gap, in_launch).save(tmp_path / "cold"))
    assert cold["summary"]["page_in_us"] == pytest.approx(WAIT, rel=0.01)
    assert unrecorded_us(cold) == pytest.approx(unrecorded_us(warm), rel=0.01)
    assert cold["summary"]["steady_us"] == pytest.approx(warm["summary"]["steady_us"], rel=0.01)
    assert ids(cold) == ids(warm)
    (note,) = set(cold["warnings"]) - set(warm["warnings"])
    assert "waited 40.00 ms for libraries" in note


def test_a_late_wait_counts_as_start_up(tmp_path):
    def summary(length):
        p = Program()
        for name in "abcd":
            wait_for_disk(p, length * (name == "d"))
            p.launch(5000, name=name)
            p.sync()
        return advise(p.save(tmp_path / "t"))["summary"]

    assert summary(WAIT)["steady_us"] == pytest.approx(summary(0)["steady_us"], rel=0.01)


def test_a_loop_that_reads_from_the_disk_in_every_step_keeps_its_waits(tmp_path):
    advice = advise(library_user(in_each_step=2000).save(tmp_path / "t"))
    summary = advice["summary"]
    assert summary["step_us"] - summary["step_overhead_us"] == pytest.approx(2500, rel=0.02)
    assert ids(advice)[0] == "host_bound"


def test_another_threads_wait_is_not_taken_from_this_one(tmp_path):
    p = library_user()
    p.work(WAIT)
    p.thread = 2
    p.span("page_in", "Major page faults", p.now - WAIT, WAIT)
    p.thread = 1
    p.launch(500, name="last")
    p.sync()
    summary = advise(p.save(tmp_path / "t"))["summary"]
    assert summary["page_in_us"] == 0
    assert summary["steady_us"] > WAIT


def test_a_wait_for_the_disk_is_not_named_as_the_programs_work(tmp_path):
    first = advise(library_user(in_each_step=2000).save(tmp_path / "t"))["findings"][0]
    assert first["places"][0]["text"].startswith("before ")


def test_a_warm_run_is_no_faster_than_a_first_one(run, tmp_path):
    cold, warm = library_user(WAIT).save(tmp_path / "cold"), library_user().save(tmp_path / "warm")
    text = run("interlace", "compare", cold, warm).stdout
    assert text.count("no clear difference") == 2
    assert "note, before: the verdicts leave out 40.00 ms" in text


@needs_recorder
def test_the_recorder_logs_waits_for_the_disk(record, tmp_path):  # noqa: F811
    (tmp_path / "mapped").write_bytes(os.urandom(4 << 20))
    result, events = record(FAKE_APP, "start", "launch", "page_in", "sync", cwd=tmp_path)
    if int(result.stdout.split()[0]) < 1000:
        pytest.skip("this file system keeps its files in memory")
    launch, sync = events["cuda_runtime"][-2:]
    wait = max(events["page_in"], key=lambda event: event["dur"])
    assert launch["ts"] + launch["dur"] < wait["ts"]
    assert wait["ts"] + wait["dur"] == pytest.approx(sync["ts"], abs=0.01)
    assert wait["tid"] == sync["tid"]


@needs_recorder
def test_a_sleep_after_a_few_faults_is_kept(record, tmp_path):  # noqa: F811
    (tmp_path / "mapped").write_bytes(os.urandom(64 << 10))
    result, events = record(FAKE_APP, "start", "launch", "page_in", "sleep", "sync", cwd=tmp_path)
    faults = int(result.stdout.split()[0])
    assert sum(wait["dur"] for wait in events.get("page_in", [])) <= 2001 * (faults + 4)


@needs_recorder
def test_a_sleep_is_no_wait_for_the_disk(record):  # noqa: F811
    for _ in range(2):  # The first run may itself page in the program.
        events = record(FAKE_APP, "start", "launch", "sleep", "sync")[1]
    assert "page_in" not in events
