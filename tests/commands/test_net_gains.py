"""Gains are net of what a fix and the recorder cost, and one cause gives one finding."""

import json
import re

import pytest
from timelines import (
    BYTES_PER_US,
    LEAST_PINNING_US,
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


@pytest.fixture
def advise_on(tmp_path):
    return lambda p, *options: advise(*options, p.save(tmp_path / "trace.json"))


def uploads(size, count, buffers=1):
    p = Program()
    for turn in range(count):
        start = p.now
        p.copy("HtoD", size, "Pageable", places=((1 + turn % buffers) << 32, 0x2000))
        p.launch(10)
        p.span("user_annotation", f"turn {turn}", start, p.now - start)
    p.sync()
    return p


def test_a_buffer_that_is_reused_is_pinned_and_pays_for_it(advise_on):
    (finding,) = advise_on(uploads(32 * MIB, 100))["findings"]
    assert finding["setup_us"] == pytest.approx(pinning_us(32 * MIB), rel=0.01)
    saved = 100 * 32 * MIB * (1 / 8e3 - 1 / 50e3)
    assert finding["steady_gain_us"] == pytest.approx(saved, rel=0.01)
    assert finding["gain_us"] == pytest.approx(saved - finding["setup_us"], rel=0.01)
    assert finding["fix"].startswith("Pin")


def test_buffers_that_are_used_once_are_staged(advise_on):
    (finding,) = advise_on(uploads(32 * MIB, 100, buffers=100))["findings"]
    saved = 100 * (32 * MIB / 8e3 - staged_us(32 * MIB))
    assert finding["gain_us"] == pytest.approx(
        saved - staging_setup_us(32, [3] + 4 * [6] + 16 * [12] + [24]), rel=0.01
    )
    assert finding["fix"].startswith("Stage")
    assert "cudaMallocHost" not in finding["code"]["cuda"]


def test_copies_that_would_repay_neither_get_no_advice(advise_on):
    assert every_id(advise_on(uploads(4 * MIB, 3, buffers=3))) == []


@pytest.mark.parametrize(("buffers", "setup"), [(1, 0), (10, staging_setup_us(64, [6]))])
def test_a_part_of_a_loop_does_not_pay_for_a_buffer_that_other_turns_use(advise_on, buffers, setup):
    (finding,) = advise_on(uploads(64 * MIB, 10, buffers), "--range", "turn 9")["findings"]
    assert finding["setup_us"] == pytest.approx(setup)
    assert ("once, before this part" in finding["evidence"]) == (setup == 0)


def test_staging_does_not_remove_the_first_touch_of_a_destination(tmp_path):
    p = Program()
    p.launch(10)
    p.copy("DtoH", 1024 * MIB, "Pageable")
    for event in p.events[-2:]:
        event["dur"] += 600_000
    predicted = predicted_us(advise(p.save(tmp_path / "t", cpus=16)))
    assert 2 * staged_us(1024 * MIB, 16) < predicted < 4 * staged_us(1024 * MIB, 16)


def test_threads_share_the_first_touch_of_a_shorter_download_less_well(tmp_path):
    def share_left(size):
        p = Program()
        p.launch(10)
        p.copy("DtoH", size, "Pageable")
        for event in p.events[-2:]:
            event["dur"] += size / 1400
        return predicted_us(advise(p.save(tmp_path / "t", cpus=16))) / p.length

    assert share_left(64 * MIB) > 0.22 > 0.12 > share_left(1024 * MIB)


def test_pinning_a_small_buffer_costs_a_whole_block(advise_on):
    (finding,) = advise_on(uploads(MIB // 2, 200))["findings"]
    assert finding["setup_us"] == pytest.approx(LEAST_PINNING_US)


@pytest.mark.parametrize(("count", "found"), [(40, []), (60, ["pageable"])])
def test_a_gain_within_the_error_of_its_set_up_is_withheld(advise_on, count, found):
    assert count * MIB / 2 * (1 / 8e3 - 1 / 50e3) > LEAST_PINNING_US
    assert ids(advise_on(uploads(MIB // 2, count))) == found


@pytest.mark.parametrize(("startup", "found"), [(1, ["alloc_in_loop"]), (300_000, [])])
def test_a_gain_within_the_noise_of_a_process_is_withheld(advise_on, startup, found):
    p = Program()
    p.work(startup, "start-up")
    for _ in range(8):
        p.malloc(40)
        p.launch(10)
        p.free(40)
    assert ids(advise_on(p)) == found


@pytest.mark.parametrize(("rounds", "setups"), [(20, []), (1000, [LEAST_PINNING_US])])
def test_reading_results_later_pays_for_pinned_memory(advise_on, rounds, setups):
    p = Program()
    for _ in range(rounds):
        p.launch(20)
        p.copy("DtoH", 4, "Pageable")
    findings = advise_on(p)["findings"]
    assert [f["setup_us"] for f in findings if f["id"] == "blocking_sync"] == setups


def test_a_thread_that_is_started_in_each_step_does_not_hide_a_gain(advise_on):
    p = Program()
    for turn in range(20):
        p.malloc(400)
        p.launch(10)
        start = p.now
        p.launch(10, cost=12)
        p.thread, p.now = 2 + turn, start + 5
        p.launch(10, cost=12)
        p.work(80)
        p.sync()
        p.thread = 1
        p.free(400)
    finding = advise_on(p)["findings"][0]
    assert (finding["id"], finding["gain_us"]) == (
        "alloc_in_loop",
        pytest.approx(19 * 800, rel=0.1),
    )


def test_late_loading_is_not_noted_as_a_part_of_the_steady_state(advise_on):
    p = Program()
    for turn in range(20):
        if turn == 10:
            p.sync()
            p.malloc(100_000, "cuLibraryLoadData")
        p.launch(100)
        p.work(100 if turn else 20_000)
    advice = advise_on(p)
    assert (ids(advice), advice["summary"]["steady_us"] < 50_000) == ([], True)
    assert not any("slow calls" in warning for warning in advice["warnings"])


@pytest.mark.parametrize(("rounds", "found"), [(1, []), (20, ["launch_bound"])])
def test_a_graph_must_be_launched_often_enough_to_repay_its_capture(advise_on, rounds, found):
    p = Program()
    for _ in range(rounds):
        for blocks in range(300):
            p.launch(2, blocks=1000 + blocks, cost=8)
        p.sync()
    assert ids(advise_on(p)) == found


def test_the_recorders_overhead_is_no_gain(advise_on):
    def advice_with(cost):
        p = Program()
        for _ in range(2000):
            p.launch(1, cost=cost)
        return advise_on(p)

    plain, recorded = advice_with(3), advice_with(5)
    assert plain["summary"]["overhead_us"] == pytest.approx(0, abs=1)
    assert recorded["summary"]["overhead_us"] == pytest.approx(4000, rel=0.01)
    gains = [advice["findings"][0]["gain_us"] for advice in (plain, recorded)]
    assert gains[1] == pytest.approx(gains[0], rel=0.01)


def training(memory):
    """The host prepares a batch, and its upload then waits for the step before."""
    p = Program()
    if memory == "Pinned":
        p.malloc(pinning_us(MIB), "cudaHostRegister")
    for _ in range(80):
        p.work(800)
        p.copy("HtoD", MIB, memory, stream=100)
        for _ in range(20):
            p.launch(100, 100)
    p.sync()
    return p


def test_one_cause_is_one_finding(advise_on, run, tmp_path):
    p = Program()
    for _ in range(200):
        p.launch(200)
        p.copy("DtoH", 4)
        p.work(10)
        p.copy("HtoD", 4)
        p.work(150)
    advice = advise_on(p)
    assert (ids(advice), every_id(advice)) == (["blocking_sync"], ["blocking_sync", "host_bound"])
    assert (
        "   covers     host_bound (" in run("interlace", "advise", tmp_path / "trace.json").stdout
    )


def test_pinning_leads_a_training_loop_where_a_side_stream_gains_as_much(advise_on, monkeypatch):
    monkeypatch.setitem(BYTES_PER_US, "Pageable", 2000)
    advice = advise_on(training("Pageable"))
    (finding,) = advice["findings"]
    (other,) = finding["alternatives"]
    assert (finding["id"], other["id"]) == ("pageable", "serial_copies")
    assert finding["gain_us"] == pytest.approx(other["gain_us"], rel=0.02)
    assert predicted_us(advice) == pytest.approx(training("Pinned").length, rel=0.01)


def test_findings_with_different_causes_stay_apart(advise_on):
    p = uploads(32 * MIB, 20)
    for _ in range(100):
        p.malloc()
        p.launch(10)
        p.free()
    assert ids(advise_on(p)) == ["pageable", "alloc_in_loop"]


def test_the_fix_is_the_one_that_most_of_the_bytes_need(advise_on):
    p = uploads(MIB, 40)
    p.copy("HtoD", 512 * MIB, "Pageable", places=(9 << 32, 0x2000))
    finding = advise_on(p)["findings"][0]
    assert "Pinning pays for the buffers that carried 40.0 MiB" in finding["evidence"]
    assert finding["fix"].startswith("Stage")


def test_weights_that_are_uploaded_once_are_not_pinned_for_free(tmp_path):
    p = Program()
    p.copy("HtoD", 256 * MIB, "Pageable")
    p.launch(10, name="at::native::first")
    p.launch(10, name="at::native::second", cost=50_000)
    for _ in range(40):
        p.launch(1000, name="at::native::second")
    p.sync()
    for event in p.events:
        for key in ("from", "to", "fingerprint"):
            event["args"].pop(key, None)
    of_pytorch = tmp_path / "trace.json"
    of_pytorch.write_text(json.dumps({"traceEvents": p.events}))
    finding = advise(of_pytorch)["findings"][0]
    assert (finding["id"], finding["setup_us"]) == (
        "pageable",
        pytest.approx(staging_setup_us(256, [12])),
    )


@pytest.mark.parametrize(("memory", "buffers"), [("Pageable", 1), ("Pageable", 30), ("Pinned", 1)])
def test_overlapping_pageable_copies_pays_for_staging_and_says_so(advise_on, memory, buffers):
    p = Program()
    for turn in range(30):
        p.copy("HtoD", 32 * MIB, memory, places=((1 + turn % buffers) << 32, 0x2000))
        p.launch(4000)
        p.sync()
    (finding,) = (f for f in advise_on(p)["findings"] if f["id"] == "serial_copies")
    is_staged = memory == "Pageable"
    staging = staging_setup_us(32, [3] + 4 * [6] + 16 * [12] + [24]) if is_staged else 0
    assert finding["setup_us"] == pytest.approx(200 + staging, rel=0.01)
    assert ("staging through a small pinned ring" in finding["evidence"]) == is_staged
    if is_staged:
        mib, ms = re.search(r"all (\S+) MiB would cost (\S+) ms", finding["evidence"]).groups()
        assert float(mib) == 32 * buffers
        assert 1000 * float(ms) == pytest.approx(pinning_us(32 * MIB * buffers), rel=0.01)


def test_a_small_buffer_is_not_pinned_if_it_cannot_repay_a_whole_block(advise_on):
    p = uploads(MIB // 2, 10)
    p.copy("HtoD", 256 * MIB, "Pageable", places=(9 << 32, 0x2000))
    finding = advise_on(p)["findings"][0]
    assert "Pinning pays" not in finding["evidence"]
    assert finding["setup_us"] == pytest.approx(staging_setup_us(256, [12]))


@pytest.mark.parametrize(
    ("own_us", "call_us", "is_limit"), [(30_000, 1, True), (500, 1, False), (0, 30_000, False)]
)
def test_the_verdict_names_the_hosts_own_work_as_the_limit(advise_on, own_us, call_us, is_limit):
    p = Program()
    for _ in range(20):
        p.launch(1000)
        p.copy("DtoH", MIB // 2)
        p.work(own_us)
        p.call("cudaGetDeviceProperties", p.now + call_us)
    assert ("The host's own work is the limit: for 97%" in advise_on(p)["verdict"]) == is_limit
    assert ("own work" in advise_on(p)["verdict"]) == is_limit
