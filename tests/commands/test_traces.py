"""Reading traces: their forms, their faults, and the public ones."""

import bz2
import csv
import gzip
import json
import lzma
import os
import random
import re
import sqlite3
import subprocess
from pathlib import Path

import pytest
from timelines import MIB, Program, advise, ids

ROOT = Path(__file__).parents[2]
SAMPLE = ROOT / "tests" / "fixtures" / "recording-1.json"


def test_a_recording_of_version_1():
    advice = advise(SAMPLE)
    events = json.loads(SAMPLE.read_text())["traceEvents"]
    kernels = [event["dur"] for event in events if event.get("cat") == "kernel"]
    summary = advice["summary"]
    assert (summary["kernels"], summary["copies"], summary["rates"]) == (12, 36, "calibrated")
    assert summary["kernel_sum_us"] == pytest.approx(sum(kernels))
    assert ids(advice)[:2] == ["pageable", "repeated_upload"]
    assert advice["findings"][1]["places"][0]["site"].startswith("sluggish.cu:")


def test_a_recording_of_version_2():
    advice = advise(SAMPLE.with_name("recording-2.json"))
    assert (advice["summary"]["kernels"], advice["summary"]["cuda_errors"]) == (20, 3)
    assert advice["first_error"]["site"].startswith("fake_cuda_app.c:")
    assert advice["findings"][0]["places"][0]["host_work"].startswith("wait_for_input at ")


def test_the_shipped_trace_gets_one_screen_of_advice(run):
    lines = run("interlace", "advise", ROOT / "examples/traces/sluggish.json").stdout.splitlines()
    assert any(line.startswith("1. Copies use pageable memory") for line in lines)
    assert len(lines) <= 45
    assert max(map(len, lines)) <= 100


@pytest.mark.parametrize(("name", "count"), [("advise.md", 2), ("tutorial.md", 1)])
def test_the_walk_through_shows_what_the_commands_print(run, name, count):
    page = (ROOT / "docs" / name).read_text()
    sessions = re.findall(r"```console\n\$ (.*?)\n(.*?)```", page, re.DOTALL)
    assert len(sessions) == count
    for command, shown in sessions:
        printed = run(*command.split(), cwd=ROOT).stdout
        assert all(part in printed for part in shown.split("...\n"))


def with_events(change):
    def variant(text):
        trace = json.loads(text)
        return json.dumps({**trace, "traceEvents": change(trace["traceEvents"])}).encode()

    return variant


def in_old_spelling(event):
    old = {"kernel": "Kernel", "gpu_memcpy": "Memcpy", "cuda_runtime": "Runtime"}
    return {**event, "cat": old.get(event.get("cat"), event.get("cat")), "tid": f"t {event['tid']}"}


STRANGERS = [
    {"ph": "X", "cat": "new_thing", "name": "x", "ts": -5e6, "dur": 1e9, "args": {"grid": "big"}},
    {"ph": "f", "cat": "kernel", "id": 3, "ts": 1},
    {"ph": "C", "name": "counter", "args": {"a": [[{"b": None}]]}},
    {},
]


def zstd(data):
    """Returns a frame of one stored block, since Python has no compressor for it before 3.14."""
    return bytes.fromhex("28b52ffd 0038") + (len(data) << 3 | 1).to_bytes(3, "little") + data


SAME = {
    "byte-order mark": lambda text: b"\xef\xbb\xbf" + text,
    "CRLF": lambda text: text.replace(b"\n", b"\r\n"),
    "gzip": gzip.compress,
    "gzip in two members": lambda text: gzip.compress(text[:999]) + gzip.compress(text[999:]),
    "gzip with padding": lambda text: gzip.compress(text) + bytes(999),
    "gzip twice": lambda text: gzip.compress(gzip.compress(text)),
    "xz": lzma.compress,
    "bzip2": bz2.compress,
    "zstd": zstd,
    "pzstd": lambda text: bytes.fromhex("502a4d18 04000000 00000000") + zstd(text),
    "sorted keys": lambda text: json.dumps(json.loads(text), indent=2, sort_keys=True).encode(),
    "unsorted events": with_events(lambda events: random.Random(1).sample(events, len(events))),
    "unknown events": with_events(lambda events: STRANGERS + events),
    "old categories": with_events(lambda events: list(map(in_old_spelling, events))),
}


@pytest.mark.parametrize("form", SAME)
def test_another_form_reads_the_same(tmp_path, form):
    (tmp_path / "trace.sqlite").write_bytes(SAME[form](SAMPLE.read_bytes()))
    assert advise(tmp_path / "trace.sqlite") == advise(SAMPLE)


@pytest.mark.parametrize("ending", ["]", ",", ""])
def test_a_bare_array_reads_the_same_closed_or_not(tmp_path, ending):
    events = json.loads(SAMPLE.read_text())["traceEvents"]
    (tmp_path / "bare").write_text(json.dumps(events)[:-1] + ending)
    (tmp_path / "object").write_text(json.dumps({"traceEvents": events}))
    assert advise(tmp_path / "bare") == advise(tmp_path / "object")


def kernel(start, length="1", name="k"):
    return f'{{"ph": "X", "cat": "kernel", "name": "{name}", "ts": {start}, "dur": {length}}}'


def test_fractions_of_microseconds_since_1970_are_exact(tmp_path):
    events = [kernel("1712867402348700.001", "0.002"), kernel("1.712867402348700004e15", "2E-3")]
    (tmp_path / "t").write_text(f"[{','.join(events)}]")
    summary = advise(tmp_path / "t")["summary"]
    assert (summary["gpu_span_us"], summary["gpu_busy_us"]) == (0.005, 0.004)


@pytest.mark.parametrize("pack", [bytes, gzip.compress])
def test_a_truncated_trace_is_used_up_to_the_cut(tmp_path, pack):
    whole = pack(SAMPLE.read_bytes())
    (tmp_path / "t").write_bytes(whole[: len(whole) * 2 // 3])
    advice = advise(tmp_path / "t")
    assert 5 <= advice["summary"]["kernels"] <= 9
    assert not advice["summary"]["complete"]
    assert "cut off at byte" in advice["warnings"][0]


def flipped(data, at):
    return data[:at] + bytes([data[at] ^ 4]) + data[at + 1 :]


REFUSED = {
    "empty": (b"", "byte 0: it ends before any event"),
    "text": (b"  hello", "byte 2: not JSON"),
    "number": (b"12 ", "a trace is an object or an array"),
    "other JSON": (b'{"a": 1}', 'byte 7: the object that ends here has no "traceEvents"'),
    "no events": (b"[1, 2]", "byte 1: an event has to be an object"),
    "bad in the middle": (b'[{"a": 1}, {"b" 2}]', "byte 16: not JSON"),
    "after the end": (b"[] x", "byte 3: not JSON"),
    "later format": (b'{"interlace": {"version": 3}}', "later Interlace"),
    "UTF-16": ("[]".encode("utf-16"), "UTF-16"),
    "deep": (b'{"a": ' + b"[" * 100_000, "byte 69: values are nested more than 64 deep"),
    "long string": (b'{"a": "' + b"x" * 50 * MIB, "longer than 4 MiB"),
    "damaged gzip": (gzip.compress(b"[" + b"{}," * 999 + b"{}]")[:-8] + b"12345678", "damaged"),
    "report": (b"NVIDIA Tegra Profiler Report 2025@3", "nsys export --type sqlite"),
    "damaged xz": (flipped(lzma.compress(SAMPLE.read_bytes()), 900), "damaged"),
    "damaged bzip2": (flipped(bz2.compress(SAMPLE.read_bytes()), 900), "damaged"),
    "one digit off in gzip": (
        gzip.compress(SAMPLE.read_bytes(), 0).replace(b'"dur": 1', b'"dur": 2', 1),
        "checksum is wrong",
    ),
    "two traces in one": (SAMPLE.read_bytes() * 2, "not JSON: trailing garbage"),
    "broken JSON of another kind": (b'{"a": inf, "b": [{"ph": 1}]}', "byte 6: not JSON"),
    "xplane": (b"\n\xa6\xa1\x01\x12\t/host:CPU\x1a", "pip install xprof"),
    "zipped database": (gzip.compress(b"SQLite format 3\0"), "cut off or damaged"),
    "damaged database": (b"SQLite format 3\0" + b"x" * 5000, "cut off or damaged"),
}


@pytest.mark.parametrize("fault", REFUSED)
def test_anything_else_is_refused(run, tmp_path, fault):
    contents, message = REFUSED[fault]
    (tmp_path / "t").write_bytes(contents)
    old = "<!doctype html><title>Interlace</title>"
    (tmp_path / "page").write_text(old)
    result = run("interlace", "advise", "--html", tmp_path / "page", tmp_path / "t")
    assert (result.returncode, result.stdout) == (1, "")
    assert message in result.stderr
    assert (tmp_path / "page").read_text() == old
    assert len(list(tmp_path.iterdir())) == 2


def test_a_file_that_inflates_without_end_is_refused_early(run, tmp_path):
    member = gzip.compress(b'"' + b"x" * MIB + b'",')
    (tmp_path / "t").write_bytes(gzip.compress(b'{"a": [') + member * 20_000)
    result = run("interlace", "advise", tmp_path / "t")
    assert "inflates to over 250 times" in result.stderr
    assert int(result.stderr.split("byte ")[1].split()[0]) < 70 * MIB


@pytest.mark.parametrize("pack", [bz2.compress, lzma.compress])
def test_the_limit_holds_for_every_compression_and_in_a_pipe(run, tmp_path, pack):
    member = pack(b'"' + b"x" * MIB + b'",')
    (tmp_path / "t").write_bytes(pack(b'{"a": [') + member * 200)
    with subprocess.Popen(["cat", tmp_path / "t"], stdout=subprocess.PIPE) as pipe:
        result = run("interlace", "advise", "-", stdin=pipe.stdout)
    assert "standard input, byte" in result.stderr
    assert "inflates to over 250 times" in result.stderr


def test_the_gpu_is_the_one_with_the_most_kernel_time(tmp_path):
    def rank(name, device, length):
        events = [
            {
                "ph": "X",
                "cat": "kernel",
                "ts": 5,
                "dur": length,
                "args": {"device": device},
                "tid": 7,
            },
            {"ph": "X", "cat": "kernel", "ts": 5, "dur": 1, "args": {"device": 0}, "tid": 7},
            {"ph": "X", "cat": "gpu_memcpy", "ts": 6, "dur": 900, "args": {"device": 0}, "tid": 8},
        ]
        listed = [{"id": i, "name": f"{name} {i}"} for i in (0, 2, 1)]
        (tmp_path / name).write_text(
            json.dumps({"traceEvents": events, "deviceProperties": listed})
        )
        return tmp_path / name

    small, large = rank("small", 1, 10), rank("large", 2, 20)
    assert advise(small)["summary"]["gpu"] == "small 1"
    assert advise(small, large)["summary"]["gpu"] == "large 2"


def test_impossible_rates_are_not_used(tmp_path):
    trace = json.loads(SAMPLE.read_text())
    trace["interlace"]["rates"]["copy_seconds"] = 1e308
    (tmp_path / "t").write_text(json.dumps(trace))
    assert advise(tmp_path / "t")["summary"]["rates"] == "assumed"


def test_names_stay_text(run, tmp_path):
    p = Program()
    for _ in range(200):
        p.launch(1, name="k\x1b[2J\x9b\u202e\n\x7fé", cost=20)
    path = p.save(tmp_path / "t")
    path.write_bytes(path.read_bytes().replace(b"[2J", b"[2J\xff"))
    clean = "k?[2J????????é"
    assert clean in run("interlace", "advise", path).stdout
    assert clean in advise(path)["findings"][0]["places"][0]["text"]


def test_several_traces_are_the_processes_of_one_run(tmp_path):
    (tmp_path / "a").write_text(f"[{kernel(1000, 100)}]")
    (tmp_path / "b").write_text(f"[{kernel(1050, 100)}]")
    (tmp_path / "later").write_text(f"[{kernel(9000, 120)}]")
    summary = advise(tmp_path / "a", tmp_path / "b")["summary"]
    assert (summary["kernels"], summary["gpu_span_us"]) == (2, 150)
    apart = advise(tmp_path / "a", tmp_path / "later")
    assert apart["summary"]["gpu_span_us"] == 120
    assert "does not overlap" in apart["warnings"][0]


def test_time_grows_about_linearly(run, tmp_path):
    def seconds_for(rounds):
        p = Program()
        for _ in range(rounds):
            p.copy("HtoD", MIB, "Pageable")
            p.launch(20)
            p.sync()
        path = p.save(tmp_path / "t")
        before = os.times()
        assert run("interlace", "advise", path).returncode == 0
        after = os.times()
        return after.children_user - before.children_user

    assert seconds_for(32_000) < 24 * max(seconds_for(4_000), 0.02)


# ---- Nsight Systems ----


@pytest.fixture
def export(tmp_path):
    """This export has few tables and few columns, in an unusual order."""
    process = 1 << 48 | 77 << 24
    database = sqlite3.connect(tmp_path / "export")
    on_gpu = "correlationId, globalPid, streamId, deviceId, start, end"
    rounds = range(1, 3001)
    tables = {
        "StringIds(id, value)": [(1, "cudaMemcpy_v3020"), (2, "cudaLaunchKernel_v7000"), (3, "k")],
        "CUPTI_ACTIVITY_KIND_RUNTIME(nameId, correlationId, globalTid, start, end)": [
            call
            for i in rounds
            for call in (
                (1, 2 * i, process | 5, i * 200_000, i * 200_000 + 140_000),
                (2, 2 * i + 1, process | 5, i * 200_000 + 141_000, i * 200_000 + 145_000),
            )
        ],
        f"CUPTI_ACTIVITY_KIND_MEMCPY({on_gpu}, copyKind, srcKind, dstKind, bytes)": [
            (2 * i, process, 7, 0, i * 200_000 + 5000, i * 200_000 + 135_000, 1, 0, 2, MIB)
            for i in rounds
        ],
        f"CUPTI_ACTIVITY_KIND_KERNEL({on_gpu}, demangledName)": [
            (2 * i + 1, process, 7, 0, i * 200_000 + 148_000, i * 200_000 + 198_000, 3)
            for i in rounds
        ],
    }
    for table, rows in tables.items():
        database.execute(f"CREATE TABLE {table}")
        database.executemany(f"INSERT INTO {table} VALUES ({','.join('?' * len(rows[0]))})", rows)
    database.commit()
    database.close()
    return tmp_path / "export"


def test_an_export_is_read_by_the_names_of_its_columns(export):
    advice = advise(export)
    summary = advice["summary"]
    assert (summary["kernels"], summary["copies"], summary["gpu_busy_us"]) == (3000, 3000, 540_000)
    assert advice["findings"][0]["id"] == "pageable"
    assert advice["findings"][0]["places"][0]["text"] == "cudaMemcpy"


def alter(export, script):
    database = sqlite3.connect(export)
    database.executescript(script)
    database.close()


def test_a_compressed_export_reads_the_same_and_leaves_no_copy(run, export, tmp_path):
    (tmp_path / "packed").write_bytes(gzip.compress(export.read_bytes(), 1))
    (tmp_path / "scratch").mkdir()
    scratch = {"TMPDIR": str(tmp_path / "scratch")}
    result = run("interlace", "advise", "--json", tmp_path / "packed", env=scratch)
    assert json.loads(result.stdout) == advise(export)
    assert not list((tmp_path / "scratch").iterdir())
    (tmp_path / "scratch").rmdir()
    assert "set TMPDIR" in run("interlace", "advise", tmp_path / "packed", env=scratch).stderr


def test_whole_graphs_are_gpu_work(export):
    alter(
        export,
        """CREATE TABLE CUPTI_ACTIVITY_KIND_GRAPH_TRACE AS SELECT start, end, deviceId, streamId,
               correlationId, globalPid, 4 AS graphId FROM CUPTI_ACTIVITY_KIND_KERNEL;
           DROP TABLE CUPTI_ACTIVITY_KIND_KERNEL;
           UPDATE StringIds SET value = 'cudaGraphLaunch_v10000' WHERE id = 2""",
    )
    advice = advise(export)
    assert (advice["summary"]["kernels"], advice["summary"]["gpu_busy_us"]) == (3000, 540_000)
    assert "--cuda-graph-trace=node" in advice["warnings"][0]
    assert not any("no record of a launch" in warning for warning in advice["warnings"])
    assert not {"host_bound", "launch_bound"} & set(ids(advice))


def test_an_exports_gpu_is_found_through_the_numbers_of_its_process(export):
    alter(
        export,
        """CREATE TABLE TARGET_INFO_GPU(id, name);
           INSERT INTO TARGET_INFO_GPU VALUES (2, 'other'), (0, 'display'), (1, 'compute')""",
    )
    assert advise(export)["summary"]["gpu"] == "display"
    alter(
        export,
        """CREATE TABLE TARGET_INFO_CUDA_DEVICE(gpuId, cudaId, pid);
           INSERT INTO TARGET_INFO_CUDA_DEVICE VALUES (2, 0, 76), (1, 0, 77), (0, 1, 77)""",
    )
    assert advise(export)["summary"]["gpu"] == "compute"


def test_rows_without_a_time_are_left_out(export):
    before = advise(export)["summary"]
    alter(
        export,
        """UPDATE CUPTI_ACTIVITY_KIND_KERNEL SET start = -1.7e18, end = -1.7e18 WHERE rowid = 1;
           UPDATE CUPTI_ACTIVITY_KIND_KERNEL SET start = 0, end = 0 WHERE rowid = 5;
           CREATE TABLE NVTX_EVENTS(start, end, text);
           INSERT INTO NVTX_EVENTS VALUES (300000, NULL, 'a mark')""",
    )
    after = advise(export)["summary"]
    assert (after["kernels"], after["dropped_records"]) == (2998, 2)
    assert after["recorded_us"] == before["recorded_us"]
    assert after["gpu_busy_us"] == pytest.approx(before["gpu_busy_us"] - 100, abs=0.5)


def test_a_truncated_export_is_used_up_to_the_cut(export):
    export.write_bytes(export.read_bytes()[:-40_000])
    advice = advise(export)
    assert 1000 < advice["summary"]["kernels"] < 3000
    assert "cut off or damaged" in advice["warnings"][0]


@pytest.mark.parametrize(
    "schema",
    [
        "CREATE VIEW StringIds AS WITH RECURSIVE r(id) AS (SELECT 1 UNION ALL SELECT id FROM r)"
        " SELECT id, 'x' AS value FROM r",
        "CREATE TABLE StringIds(id, value AS (hex(zeroblob(id))))",
    ],
)
def test_nothing_in_a_database_is_run(run, tmp_path, schema):
    database = sqlite3.connect(tmp_path / "t")
    database.execute(schema)
    database.close()
    assert "no export of Nsight Systems" in run("interlace", "advise", tmp_path / "t").stderr


def test_a_damaged_export_never_crashes(run, export):
    whole = export.read_bytes()
    for seed in range(25):
        draw, damaged = random.Random(seed), bytearray(whole)
        for _ in range(draw.choice([2, 30, 500])):
            damaged[draw.randrange(16, draw.choice([5000, len(whole)]))] = draw.randrange(256)
        export.write_bytes(damaged)
        result = run("interlace", "advise", export)
        assert result.returncode == 0 or result.stderr.startswith("interlace advise: "), seed


# ---- Public traces ----


@pytest.fixture(scope="module")
def corpus():
    if "INTERLACE_CORPUS" not in os.environ:
        pytest.skip("INTERLACE_CORPUS is not set")
    return Path(os.environ["INTERLACE_CORPUS"], "traces")


def test_public_traces_give_their_figures_and_replay_within_two_percent(corpus):
    with open(corpus / "expected.tsv") as table:
        rows = list(csv.DictReader(table, delimiter="\t"))
    assert rows
    for row in rows:
        name = row.pop("file")
        summary = advise(corpus / name)["summary"]
        for key, value in row.items():
            tolerance = 1 if key.endswith("_us") else 0
            assert summary[key] == pytest.approx(float(value), rel=1e-6, abs=tolerance), (name, key)
        assert summary["replayed_us"] == pytest.approx(summary["recorded_us"], rel=0.02), name
        # One trace lacks some kernels of its CUDA graphs.
        if name != "graphs.json.gz":
            assert summary["unexplained_us"] < 0.01 * summary["recorded_us"], name


def test_a_public_traces_places_are_outside_its_libraries(corpus):
    places = advise(corpus / "bert-small.json.gz")["findings"][0]["places"]
    assert {place["site"] for place in places} == {"text_base_model.py:28"}


def test_a_slow_data_loader_is_found(corpus):
    first = advise(corpus / "resnet50-before.json.gz")["findings"][0]
    assert first["id"] == "host_bound"
    assert "DataLoader" in first["places"][0]["text"]


@pytest.mark.parametrize(
    ("name", "steps"), [("resnet50-before", 6), ("resnet50-after", 6), ("nanoseconds", 5)]
)
def test_steps_are_found_without_the_profilers_marks(corpus, tmp_path, name, steps):
    marked = advise(corpus / f"{name}.json.gz")["summary"]
    text = gzip.decompress((corpus / f"{name}.json.gz").read_bytes())
    (tmp_path / "t").write_bytes(text.replace(b"ProfilerStep", b"other"))
    found = advise(tmp_path / "t")["summary"]
    assert marked["steps"] == steps
    assert found["steps"] in (steps - 1, steps)
    assert found["step_us"] == pytest.approx(marked["step_us"], rel=0.05)


def test_the_pytorch_walk_through_shows_what_the_commands_print(run, corpus):
    page = (ROOT / "docs" / "pytorch.md").read_text()
    sessions = re.findall(r"```console\n\$ (.*?)\n(.*?)```", page, re.DOTALL)
    assert len(sessions) == 2
    for command, shown in sessions:
        printed = run(*command.split(), cwd=corpus).stdout
        assert all(part in printed for part in shown.split("...\n"))


def test_less_kernel_time_is_not_called_a_faster_run(run, corpus):
    pair = [corpus / f"two-gpus-{when}.sqlite" for when in ("before", "after")]
    assert run("interlace", "compare", *pair).stdout.startswith("The run shows no clear")
    change = json.loads(run("interlace", "compare", "--json", *pair).stdout)
    assert change["verdict"] == "same"
    assert change["after"]["kernel_sum_us"] < 0.92 * change["before"]["kernel_sum_us"]
