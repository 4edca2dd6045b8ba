"""--counters: the second run, with a mock of CUPTI and on a GPU."""

import fcntl
import json
import os
import pty
import shutil
import signal
import subprocess
import termios
import time

import pytest
from conftest import BIN, ROOT
from test_record import FAKE_APP, MOCK_CUPTI, needs_recorder
from timelines import advise

pytestmark = needs_recorder

SPACES = ("global", "local")
CYCLES = "sm__cycles_elapsed.avg"


@pytest.fixture
def count(run, tmp_path):
    """Returns the result, the kernels' events, and the warnings. Nothing may be left behind."""

    def counted(*command, env=MOCK_CUPTI, **options):
        logs = tmp_path / "logs"
        logs.mkdir(exist_ok=True)
        arguments = ["record", "--counters", "-o", tmp_path / "t", "--", *command]
        result = run("interlace", *arguments, env={"TMPDIR": str(logs), **env}, **options)
        assert not list(logs.glob("interlace-*"))
        trace = json.loads((tmp_path / "t").read_text())
        kernels = [event for event in trace["traceEvents"] if event.get("cat") == "kernel"]
        return result, kernels, " ".join(trace["interlace"]["warnings"])

    return counted


def readouts(kernels):
    every = (kernel["args"].get("readout", {}) for kernel in kernels)
    return {index: readout for index, readout in enumerate(every) if CYCLES in readout}


def read_names(kernels):
    return {kernels[i]["name"] for i in readouts(kernels)}


def test_it_says_beforehand_that_the_program_runs_twice(count):
    result, _, _ = count("sh", "-c", f"echo began >&2; {FAKE_APP} start work")
    assert result.stderr.index("will run twice") < result.stderr.index("began")
    assert (result.returncode, result.stdout, result.stderr.count("began")) == (0, "done\n", 1)


def test_readings_are_joined_to_the_launches_that_they_are_of(count):
    _, kernels, warnings = count(FAKE_APP, "start", "launch", "work")
    read = readouts(kernels)
    assert (len(kernels), len(read), warnings) == (11, 3, "")
    assert read_names(kernels) == {"work(float*)"}
    assert {kernels[i]["dur"] for i in read} == {1000, 3000}
    for index, readout in read.items():
        assert readout[CYCLES] == index
        assert (readout["buffers"], readout["buffer_bytes"]) == (["0x5000"], 4096)
        assert readout["launcher"] == "test-fake_cuda_app"


def test_a_counter_that_the_gpu_lacks_costs_no_other(count, tmp_path):
    _, kernels, _ = count(FAKE_APP, "start", "work", env={**MOCK_CUPTI, "MOCK_COUNTERS": "bank"})
    readout = readouts(kernels)[1]
    values = {name: value for name, value in readout.items() if "__" in name}
    assert len(values) > 50
    assert not any("bank" in name for name in values)
    del values[CYCLES], values["gpu__time_duration.sum"]
    assert values == {name: len(name) for name in values}
    assert advise(tmp_path / "t")["warnings"][-1].endswith("to look for bank_conflicts")


@pytest.mark.parametrize(
    ("acts", "mock_mode", "message"),
    [
        (["work"], "denied", "NVreg_RestrictProfilingToAdminUsers=0"),
        (["work"], "busy", "could not be read (cuptiRangeProfilerEnable: mock CUPTI error)"),
        (["work"], "failing", "work: reading them failed in cuptiRangeProfilerDecodeData"),
        (["1:work", "2:other"], None, "work: the second run launched different kernels"),
        (["1:work", "2:longer"], None, "work: the second run gave it different work"),
        (["2:crash", "work"], None, "second run, for counters, was ended by signal 11"),
        (["2:fail", "work"], None, 'exited with status 4; it last said "the file exists"'),
        (["2:hang", "work"], None, "seemed to hang, and was ended after 2 s"),
    ],
)
def test_a_second_run_that_goes_wrong_loses_only_the_counters(
    count, tmp_path, acts, mock_mode, message
):
    env = {**MOCK_CUPTI, "INTERLACE_COUNTERS_SECONDS": "2", "MOCK_COUNTERS": mock_mode or "none"}
    start = time.monotonic()
    result, kernels, warnings = count(FAKE_APP, "start", *acts, env=env)
    assert time.monotonic() - start < 30
    assert (result.returncode, len(kernels), readouts(kernels)) == (0, 10, {})
    assert message in warnings
    assert message in result.stderr
    advice = advise(tmp_path / "t")
    assert advice["summary"]["complete"]
    assert advice["warnings"][-1].endswith("judged only by their launch shape")


def test_readings_before_a_crash_are_kept(count):
    _, kernels, warnings = count(FAKE_APP, "start", "work", "2:crash", "other")
    assert read_names(kernels) == {"work(float*)"}
    assert "signal 11" in warnings


def test_all_of_a_hung_command_is_ended(count, tmp_path):
    script = f"{FAKE_APP} start 2:hang work & echo $! >{tmp_path}/pid; wait"
    count("sh", "-c", script, env={**MOCK_CUPTI, "INTERLACE_COUNTERS_SECONDS": "1"})
    time.sleep(0.5)
    status = f"/proc/{(tmp_path / 'pid').read_text().strip()}/status"
    state = subprocess.run(["cat", status], capture_output=True, text=True, check=False).stdout
    assert not state or "zombie" in state


def test_an_interruption_keeps_the_first_run(tmp_path):
    command = [BIN / "interlace", "record", "--counters", "-o", tmp_path / "t", "--", FAKE_APP]
    with subprocess.Popen(
        [*command, "start", "2:await", "work"],
        env={**os.environ, **MOCK_CUPTI},
        stderr=subprocess.PIPE,
        text=True,
    ) as process:
        assert any("again" in line for line in process.stderr)
        time.sleep(0.5)
        process.send_signal(signal.SIGTERM)
        assert "was interrupted" in process.stderr.read()
    assert advise(tmp_path / "t")["summary"]["kernels"] == 10


@pytest.mark.parametrize("send", [os.kill, os.killpg])
@pytest.mark.parametrize(
    ("number", "ignored"), [(signal.SIGINT, False), (signal.SIGTERM, False), (signal.SIGHUP, True)]
)
def test_an_interrupted_command_that_exits_normally_is_not_run_again(
    tmp_path, send, number, ignored
):
    script = f"trap 'exit 0' INT TERM; {FAKE_APP} start work; sleep 1"
    with subprocess.Popen(
        [BIN / "interlace", "record", "--counters", "-o", tmp_path / "t", "--", "sh", "-c", script],
        env={**os.environ, **MOCK_CUPTI},
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        text=True,
        start_new_session=True,
        preexec_fn=lambda: signal.signal(number, signal.SIG_IGN if ignored else signal.SIG_DFL),
    ) as process:
        assert process.stdout.readline() == "done\n"
        send(process.pid, number)
        messages = process.stderr.read()
    assert process.returncode == 0
    assert (" again" in messages) == ignored
    assert ("no second run, since the first was interrupted" in messages) != ignored
    assert advise(tmp_path / "t")["summary"]["kernels"] == 10


@pytest.mark.parametrize(
    ("act", "message"),
    [
        ("nccl", "ncclDevKernel_AllReduce: a kernel that waits on the CPU or on other GPUs"),
        ("watch", "watch: a kernel that is given host memory"),
        ("persistent", "reside: a kernel that seems to be resident"),
        ("persistent", "beside: nothing can be replayed beside a kernel that waits"),
    ],
)
def test_kernels_that_cannot_be_replayed_are_left_out(count, act, message):
    _, kernels, warnings = count(FAKE_APP, "start", act, "work")
    assert read_names(kernels) == {"work(float*)"}
    assert message in warnings


def test_captured_launches_are_not_profiled_or_counted(count):
    _, kernels, warnings = count(FAKE_APP, "start", "capture", "work")
    assert warnings == ""
    assert [readout[CYCLES] - index for index, readout in readouts(kernels).items()] == [0] * 3


def test_no_other_launch_gets_into_a_reading(count):
    _, kernels, warnings = count(FAKE_APP, "start", "threads")
    assert "failed" not in warnings
    assert readouts(kernels)


def test_each_process_in_turn_has_the_counters(count):
    _, kernels, _ = count("sh", "-c", f"{FAKE_APP} start work; {FAKE_APP} start other")
    assert read_names(kernels) == {"work(float*)", "other(float*)"}


def test_a_file_on_standard_input_is_read_again(count, tmp_path):
    (tmp_path / "acts").write_text("start work\n")
    with (tmp_path / "acts").open() as acts:
        _, kernels, _ = count("sh", "-c", f"read acts; {FAKE_APP} $acts", stdin=acts)
    assert readouts(kernels)


@pytest.mark.parametrize(
    "connect", [os.pipe, lambda: pty.openpty()[::-1]], ids=["pipe", "terminal"]
)
@pytest.mark.parametrize("reads", [True, False])
def test_a_second_run_never_lacks_input_that_the_first_read(count, tmp_path, connect, reads):
    def take_terminal():
        if os.isatty(0):
            fcntl.ioctl(0, termios.TIOCSCTTY, 0)

    source, sink = connect()
    os.write(sink, b"data\n")
    script = f"{'read word' if reads else 'word=data'}; echo $word >out; {FAKE_APP} start work"
    options = {"stdin": source, "start_new_session": True, "preexec_fn": take_terminal}
    _, kernels, warnings = count("sh", "-c", script, cwd=tmp_path, **options)
    os.close(source)
    os.close(sink)
    assert (tmp_path / "out").read_text() == "data\n"
    assert ("read its input from a pipe" in warnings, not readouts(kernels)) == (reads, reads)


@pytest.mark.parametrize("acts", [["start"], ["start", "work", "crash"], ["start", "nccl"]])
def test_there_is_no_second_run_with_nothing_to_read(count, acts):
    assert " again" not in count(FAKE_APP, *acts)[0].stderr


def test_a_range_chooses_the_kernels(run, tmp_path):
    options = ["--counters", "--range", "chosen", "-o", tmp_path / "t"]
    run("interlace", "advise", *options, "--", FAKE_APP, "start", "work", "other", env=MOCK_CUPTI)
    kernels = advise(tmp_path / "t")["kernels"]
    assert {kernel["label"]: kernel["readings"] for kernel in kernels} == {"work": 0, "other": 1}


def test_counters_need_a_command(run):
    result = run("interlace", "advise", "--counters", "trace.json")
    assert result.returncode == 2
    assert "--counters is for a command" in result.stderr


WASTEFUL = {**MOCK_CUPTI, "MOCK_WASTE": "1"}


def test_a_third_run_names_the_lines_that_waste_most(count):
    result, kernels, warnings = count(FAKE_APP, "start", "lines", "work", "sync", env=WASTEFUL)
    assert "a third time" in result.stderr
    assert (result.stdout, warnings) == ("done\n", "")
    (readout,) = (found for found in readouts(kernels).values() if "uncoalesced_lines" in found)
    assert len(readouts(kernels)) == 3
    assert readout["uncoalesced_lines"] == "work.cu:5"
    assert readout["bank_conflict_lines"] == "work.cu:12, work.cu:9"


@pytest.mark.parametrize(("module", "env"), [("no_lines", WASTEFUL), ("lines", MOCK_CUPTI)])
def test_there_is_no_third_run_without_line_tables_and_waste(count, tmp_path, module, env):
    program = f"echo run >> {tmp_path}/runs; {FAKE_APP} start {module} work sync"
    count("sh", "-c", program, env=env)
    assert (tmp_path / "runs").read_text() == "run\n" * 2


def test_a_third_run_that_fails_loses_no_counters(count):
    env = {**WASTEFUL, "MOCK_COUNTERS": "unpatchable"}
    _, kernels, warnings = count(FAKE_APP, "start", "lines", "work", "sync", env=env)
    assert len(readouts(kernels)) == 3
    assert "no lines inside work were found, because of cuptiSassMetricsEnable" in warnings
    assert not any("bank_conflict_lines" in readout for readout in readouts(kernels).values())


class TestOnAGpu:
    @pytest.fixture
    def count_on_gpu(self, count, no_gpu):
        if no_gpu:
            pytest.skip(no_gpu)

        def counted(*command):
            result, kernels, warnings = count(*command, env={})
            if "denied access" in warnings:
                pytest.skip(warnings)
            assert result.returncode == 0, result.stderr
            return kernels, warnings

        return counted

    def test_every_way_of_launching(self, count_on_gpu, tmp_path):
        kernels, warnings = count_on_gpu(BIN / "test-launch_variants")
        assert {name.split("<")[1][0] for name in read_names(kernels)} == set("0124")
        assert "second run" not in warnings
        assert "count_up: the kernels of graphs are not read" in warnings
        assert "await_host: a kernel that is given host memory" in warnings
        remedies = {k["label"]: k.get("remedy") for k in advise(tmp_path / "t")["kernels"]}
        assert remedies["await_host"] is None
        for readout in readouts(kernels).values():
            assert readout["smsp__sass_data_bytes_mem_global_op_st.sum"] == 4 << 22
            assert readout["buffer_bytes"] == 4 << 22

    @pytest.mark.parametrize("fault", ["uncoalesced", "bank_conflicts"])
    def test_the_lines_inside_a_kernel(self, count_on_gpu, tmp_path, fault):
        _, warnings = count_on_gpu(BIN / "test-wasteful_lines", fault)
        first = advise(tmp_path / "t")["findings"][0]
        assert (first["id"], warnings) == (fault, "")
        source = (ROOT / "tests/record/wasteful_lines.cu").read_text().splitlines()
        (line,) = (i + 1 for i, text in enumerate(source) if f"/* {fault} */" in text)
        assert f"greatest at wasteful_lines.cu:{line}." in first["evidence"]

    def test_a_program_that_talks_to_its_kernel_does_not_hang(self, count_on_gpu):
        _, warnings = count_on_gpu(BIN / "search")
        assert "cannot be replayed" in warnings or "host memory" in warnings
        assert "hang" not in warnings

    def test_a_librarys_kernels_are_placed_and_get_no_advice(self, count_on_gpu, tmp_path):
        if subprocess.run(["python3", "-c", "import torch"], check=False).returncode != 0:
            pytest.skip("needs PyTorch")
        program = (
            "import torch; a = torch.ones(8192, 8192, dtype=torch.half, device='cuda')\n"
            "for _ in range(2): a @ a; a.t().contiguous()\n"
            "torch.cuda.synchronize()"
        )
        count_on_gpu("python3", "-c", program)
        kernels = advise(tmp_path / "t")["kernels"]
        assert all(kernel["library"] and "remedy" not in kernel for kernel in kernels)
        product = kernels[0]["roofline"]
        assert product["arithmetic"] == "tensor"
        each = kernels[0]["sum_us"] / kernels[0]["launches"] / 1e6
        assert product["operations_per_second"] == pytest.approx(2 * 8192**3 / each, rel=0.25)

    @pytest.mark.parametrize("program", ["uncoalesced", "bank_conflicts", "spills"])
    def test_nsight_compute_agrees(self, count_on_gpu, program):
        if not shutil.which("ncu"):
            pytest.skip("needs Nsight Compute")
        command = [BIN / "interlace-twins", program, "first"]
        kernels, _ = count_on_gpu(*command)
        ours = {name: value for name, value in readouts(kernels)[1].items() if "__" in name}
        options = "-s 1 -c 1 --clock-control none --cache-control none --print-units base --csv"
        ncu = ["ncu", *options.split(), "--metrics", ",".join(ours), *command]
        lines = subprocess.run(ncu, capture_output=True, text=True, check=True).stdout.splitlines()
        rows = [line.strip('"').split('","') for line in lines if line.startswith('"0"')]
        theirs = {row[-3]: float(row[-1].replace(",", "")) for row in rows}
        print(json.dumps({name: [ours[name], theirs[name]] for name in ours}))
        # Counters that depend on timing must agree within 2% of the total that they are part of.
        sectors = sum(ours[f"l1tex__t_sectors_pipe_lsu_mem_{m}_op_ld.sum"] for m in SPACES)
        wholes = {
            "pct": 100,
            "stalled": ours["sm__warps_active.sum"],
            "conflicts": ours["l1tex__data_pipe_lsu_wavefronts.sum"],
            "lookup_miss": sectors,
            "xbar2l1tex": 32 * sectors,
        }
        for name, value in ours.items():
            whole = max((whole for part, whole in wholes.items() if part in name), default=0)
            assert value == pytest.approx(theirs[name], rel=0.1, abs=0.02 * whole), name
