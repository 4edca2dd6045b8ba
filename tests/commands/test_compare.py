"""interlace compare: its verdict within noise, and what it counts as fixed."""

import gzip
import json
import re

import pytest
from conftest import ROOT
from timelines import BYTES_PER_US, MIB, Program, advise, ids


@pytest.fixture
def compare(run, tmp_path):
    """Takes traces as JSON values, and returns the JSON report with the text under "text"."""

    def compared(*traces):
        paths = [tmp_path / f"{i}.json" for i in range(len(traces))]
        for path, trace in zip(paths, traces, strict=True):
            path.write_text(json.dumps(trace))
        arguments = ["compare", "--runs", len(traces) // 2, *paths]
        report = json.loads(run("interlace", *arguments, "--json").stdout)
        return {**report, "text": run("interlace", *arguments).stdout}

    return compared


def lasting(milliseconds: float) -> Program:
    p = Program()
    p.launch(1000 * milliseconds)
    p.sync()
    return p


@pytest.mark.parametrize(
    ("times", "verdict"),
    [
        ([100, 92], "same"),
        ([100, 108], "same"),
        ([100, 85], "faster"),
        ([100, 115], "slower"),
        ([100, 101, 96, 97], "same"),
        ([100, 101, 99, 96, 97, 95], "same"),
        ([100, 101, 99, 86, 87, 85], "faster"),
        ([100, 101, 99, 100.5, 96, 97, 95, 96.5], "faster"),
        ([96, 97, 95, 96.5, 100, 101, 99, 100.5], "slower"),
        ([100, 100.1, 100.2, 100.3, 100.4, 100.5, 100.6, 100.7], "same"),
        ([100, 140, 80, 85, 70, 120], "same"),
        ([100, 140, 80, 110, 85, 70, 120, 90], "same"),
        ([300, 100, 101, 99, 102, 100.5, 101.5, 99.5, 98, 103], "same"),
    ],
)
def test_the_verdict_allows_for_noise(compare, times, verdict):
    change = compare(*(lasting(time).trace() for time in times))
    assert (change["verdict"], change["steady_verdict"]) == (verdict, verdict)
    assert ("no clear difference" in change["text"]) == (verdict == "same")


@pytest.mark.parametrize(
    ("runs", "verdict"),
    [
        pytest.param([(300, 50), (400, 50)], "same", id="start-up is a little slower"),
        pytest.param([(400, 50), (300, 50)], "same", id="start-up is a little quicker"),
        pytest.param([(300, 50), (1000, 50)], "slower", id="start-up is far slower"),
        pytest.param([(300, 200), (380, 100)], "faster", id="start-up hides most of a gain"),
        pytest.param([(300, 200), (500, 100)], "same", id="start-up outweighs a gain"),
        pytest.param([(300, 50)] * 4 + [(400, 50)] * 4, "slower", id="repeated runs show it"),
    ],
)
def test_single_runs_allow_for_the_noise_of_start_up(compare, runs, verdict):
    traces = []
    for start_up, steady in runs:
        p = Program()
        p.malloc(1000 * start_up)
        p.launch(1000 * steady)
        p.sync()
        traces.append(p.trace())
    change = compare(*traces)
    assert change["verdict"] == verdict
    assert ("by chance" in change["text"]) == (verdict == "same")


def test_each_side_is_described_by_its_median_run(compare):
    change = compare(*(lasting(time).trace() for time in [300, 100, 90, 40, 60, 50]))
    assert [change[side]["kernel_sum_us"] for side in ("before", "after")] == [100_000, 50_000]
    assert change["speedup"] == pytest.approx(2, rel=0.001)
    assert [change["least_gain_us"], change["most_gain_us"]] == pytest.approx([30_000, 260_000])


@pytest.mark.parametrize("options", [[], ["--runs", 3], ["--runs", 0], ["--runs", "2x"]])
def test_the_number_of_traces_has_to_match(run, tmp_path, options):
    paths = [lasting(1).save(tmp_path / "t")] * 4
    assert run("interlace", "compare", *options, *paths).returncode == 2


def crashed() -> dict:
    p = lasting(1)
    p.call("cudaMemcpy", p.now + 5, result=700)
    return p.trace()


def incomplete() -> dict:
    return {**lasting(1).trace(), "interlace": {"version": 1, "complete": False}}


@pytest.mark.parametrize("broken", [list, crashed, incomplete])
def test_a_run_that_did_not_do_its_work_is_not_faster(compare, broken):
    good = lasting(100).trace()
    for traces in ([good, broken()], [broken(), good], [good, good, good, broken()]):
        change = compare(*traces)
        assert (change["verdict"], change["steady_verdict"]) == ("unknown", "unknown")
        assert "There is no verdict" in change["text"]


def test_a_finding_inside_a_kernel_is_fixed_only_where_there_are_counters(compare):
    first, twin = (
        json.loads(gzip.decompress((ROOT / f"tests/fixtures/kernels/{name}.json.gz").read_bytes()))
        for name in ("no_reuse-first", "no_reuse-twin")
    )
    assert "no_reuse" in compare(first, twin)["fixed"]
    for event in twin["traceEvents"]:
        event["args"].pop("readout", None)
    change = compare(first, twin)
    assert "no_reuse" not in change["fixed"]
    assert any(
        "no_reuse" in line and line.endswith("unknown") for line in change["text"].splitlines()
    )


def test_a_repeated_upload_is_not_fixed_by_another_profiler(compare, tmp_path):
    p = Program()
    for _ in range(8):
        p.copy("HtoD", 64 * MIB, contents=5)
        p.launch(100)
    assert "repeated_upload" in ids(advise(p.save(tmp_path / "t")))
    before = json.loads(json.dumps(p.trace()))
    for event in p.events:
        event["args"].pop("fingerprint", None)
    assert "repeated_upload" not in compare(before, p.events)["fixed"]


def rounds(kernel_us: float) -> Program:
    p = Program()
    for _ in range(100):
        p.copy("HtoD", 64 * MIB)
        p.launch(kernel_us)
        p.sync()
    return p


def test_a_finding_that_only_falls_below_the_threshold_is_not_fixed(compare, tmp_path):
    above, below = rounds(80), rounds(60)
    assert [ids(advise(p.save(tmp_path / "t"))) for p in (above, below)] == [["serial_copies"], []]
    for pair in ((above, below), (below, above)):
        change = compare(*(p.trace() for p in pair))
        assert change["fixed"] == []
        assert re.search(r"serial_copies +[\d.]+ ms +[\d.]+ ms\n", change["text"])


@pytest.mark.parametrize("mib", [128, 200, 256, 512])
def test_a_finding_in_start_up_is_fixed_only_if_its_gain_there_is_gone(compare, mib):
    def loading(memory):
        p = Program()
        p.copy("HtoD", mib * MIB, memory)
        p.launch(10, name="at::native::first")
        p.launch(10, name="at::native::second", cost=50_000)
        for _ in range(40):
            p.launch(1000, name="at::native::second")
        p.sync()
        return p.trace()

    assert compare(loading("Pageable"), loading("Pageable"))["fixed"] == []
    assert "pageable" in compare(loading("Pageable"), loading("Pinned"))["fixed"]


@pytest.mark.parametrize(
    ("runs", "verdict"),
    [
        pytest.param([(8000, 8), (5000, 8)], "same", id="the rate is a little lower"),
        pytest.param([(5000, 8), (8000, 8)], "same", id="the rate is a little higher"),
        pytest.param([(8000, 8), (2000, 8)], "slower", id="the rate is far lower"),
        pytest.param([(8000, 8), (8000, 5)], "faster", id="there are fewer copies"),
        pytest.param([(8000, 8), (8000, 0)], "faster", id="there are no copies"),
        pytest.param([(8000, 8)] * 4 + [(5000, 8)] * 4, "slower", id="repeated runs show it"),
    ],
)
def test_single_runs_allow_for_the_noise_of_pageable_copies(compare, monkeypatch, runs, verdict):
    traces = []
    for rate, copies in runs:
        monkeypatch.setitem(BYTES_PER_US, "Pageable", rate)
        p = lasting(20)
        for _ in range(copies):
            p.copy("DtoH", 32 * MIB, "Pageable")
        traces.append(p.trace())
    change = compare(*traces)
    assert (change["verdict"], change["steady_verdict"]) == (verdict, verdict)
    assert ("Pageable copies can vary" in change["text"]) == (verdict == "same")
    assert "Start-up and ending can vary" not in change["text"]


def test_there_is_no_verdict_if_only_some_runs_have_kernels(compare):
    p = Program()
    p.copy("HtoD", 64 * MIB)
    copies, both = p.trace(), rounds(500).trace()
    for traces in ([both, copies], [copies, both], [both, both, both, copies]):
        change = compare(*traces)
        assert (change["verdict"], change["steady_verdict"]) == ("unknown", "unknown")
        assert change["fixed"] == []
        assert "no verdict, because one trace has kernels and another has none" in change["text"]
    assert compare(copies, copies)["verdict"] == "same"


@pytest.mark.parametrize(
    ("mib", "label"), [(1, "one step"), (1024, "one step of a minor loop (2% of steady)")]
)
def test_a_loop_stands_for_the_run_only_if_it_takes_most_of_it(compare, mib, label):
    def program(memory):
        p = Program()
        p.copy("HtoD", mib * MIB, memory)
        for _ in range(24):
            p.launch(100)
            p.sync()
        return p.trace()

    assert f"\n  {label}  " in compare(program("Pageable"), program("Pinned"))["text"]
