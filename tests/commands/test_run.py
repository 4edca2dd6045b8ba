"""interlace run: the command around the launcher. Most tests preload an empty library instead."""

import json
import os
import shutil
import signal
import socket
import stat
import subprocess
import sys
import time
from pathlib import Path

import pytest
from conftest import BIN, ROOT, SANITIZED
from test_record import COUNT_SIGNALS

LAUNCHER = "libinterlace_run.so"
TALLY = BIN / "test-write_tally"
FIXTURE = ROOT / "tests" / "fixtures" / "run-report-1.json"
MOCK_DRIVER = BIN.parent / "lib" / "mock-driver" / "libcuda.so.1"
MPIEXEC = os.environ.get("INTERLACE_MPIEXEC")
# With the mock as its driver, the command finds a GPU wherever the tests run.
WITH_GPU = {"LD_LIBRARY_PATH": str(MOCK_DRIVER.parent)}
RANK_0_OF_4 = {"PMI_RANK": "0", "PMI_SIZE": "4"}

needs_mock = pytest.mark.skipif(not MOCK_DRIVER.exists(), reason="built without the mock driver")


def compile_c(source, output, *flags):
    command = ["cc", *flags, "-o", output, "-x", "c", "-"]
    return subprocess.run(command, input=source, text=True, check=False).returncode == 0


def install(prefix, library):
    """Copies the command and a library into a prefix, and returns the command."""
    for folder in ("bin", "lib"):
        (prefix / folder).mkdir(parents=True)
    if library:
        shutil.copy(library, prefix / "lib" / LAUNCHER)
    return shutil.copy(BIN / "interlace", prefix / "bin")


@pytest.fixture(scope="module")
def empty_library(tmp_path_factory):
    path = tmp_path_factory.mktemp("library") / "libempty.so"
    assert compile_c("", path, "-shared")
    return path


@pytest.fixture(scope="module")
def interlace(tmp_path_factory, empty_library):
    return install(tmp_path_factory.mktemp("prefix"), empty_library)


@pytest.fixture(autouse=True)
def _in_a_directory_that_keeps_no_tallies(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "tmp").mkdir()
    monkeypatch.setenv("TMPDIR", str(tmp_path / "tmp"))
    yield
    assert not list((tmp_path / "tmp").glob("interlace-??????"))


@pytest.fixture
def launch(run, interlace):
    return lambda *words, **options: run(interlace, "run", *words, **options)


def shell(script):
    return ["sh", "-c", script.replace("tally", str(TALLY))]


def lines_of(result):
    return [line.removeprefix("interlace run: ") for line in result.stderr.splitlines()]


def report(name="r.json"):
    return json.loads(Path(name).read_text())


class TestPassingThrough:
    def test_input_output_flags_and_status(self, launch):
        result = launch(*shell('cat; echo "$0" >&2; exit 5'), "--quiet", input="in")
        assert (result.returncode, result.stdout) == (5, "in")
        assert result.stderr.startswith("--quiet\ninterlace run: ")

    def test_a_command_that_cannot_run_writes_no_report(self, launch):
        Path("data").write_text("")
        for flags in ([], ["--compare"]):
            assert launch(*flags, "--report", "r.json", "./missing").returncode == 127
            assert launch(*flags, "--report", "r.json", "./data").returncode == 126
        assert not Path("r.json").exists()

    @pytest.mark.parametrize("send", [os.kill, os.killpg])
    def test_a_signal_arrives_once(self, interlace, send):
        command = [interlace, "run", sys.executable, "-c", COUNT_SIGNALS, str(signal.SIGTERM.value)]
        with subprocess.Popen(command, stdout=subprocess.PIPE, start_new_session=True) as process:
            process.stdout.readline()
            send(process.pid, signal.SIGTERM)
            assert (process.stdout.read(), process.wait(30)) == (b"1\n", 0)

    @pytest.mark.parametrize("closed", ["<&-", "2>&-"])
    def test_a_signal_arrives_once_with_a_closed_descriptor(self, interlace, closed):
        program = [sys.executable, "-c", COUNT_SIGNALS, str(signal.SIGTERM.value)]
        command = ["sh", "-c", f'exec "$@" {closed}', "sh", interlace, "run", *program]
        with subprocess.Popen(command, stdout=subprocess.PIPE, start_new_session=True) as process:
            process.stdout.readline()
            os.killpg(process.pid, signal.SIGTERM)
            assert (process.stdout.read(), process.wait(30)) == (b"1\n", 0)

    @pytest.mark.parametrize("number", [0, 1, 2])
    def test_a_closed_descriptor_stays_closed(self, run, interlace, number):
        words = [interlace, "run", "--quiet", "--report", "r.json"]
        program = shell(f"test ! -e /proc/$$/fd/{number}")
        result = run("/bin/sh", "-c", f'exec "$@" {number}>&-', "sh", *words, *program)
        assert (result.returncode, result.stderr, report()["exit_status"]) == (0, "", 0)

    def test_killing_the_launcher_kills_the_command(self, interlace):
        program = "import time; print(flush=True); time.sleep(20); print('alive')"
        command = [interlace, "run", sys.executable, "-c", program]
        with subprocess.Popen(command, stdout=subprocess.PIPE) as process:
            process.stdout.readline()
            process.kill()
            assert process.stdout.read() == b""
        deadline = time.monotonic() + 30
        while list(Path("tmp").glob("interlace-??????")) and time.monotonic() < deadline:
            time.sleep(0.01)

    @pytest.mark.parametrize("flag", ["--only", "--skip"])
    def test_a_second_list_is_refused(self, launch, flag):
        result = launch(flag, "pageable", flag, "pinned_alloc", "touch", "ran")
        assert (result.returncode, Path("ran").exists()) == (2, False)
        assert f"{flag} is given twice" in result.stderr

    def test_a_killed_command_still_has_its_summary_and_report(self, launch):
        result = launch("--report", "r.json", *shell("tally pageable 7 1 8; kill -KILL $$"))
        assert (result.returncode, report()["exit_status"]) == (-signal.SIGKILL, 137)
        assert "staged 1 copy" in result.stderr

    def test_signals_are_ignored_and_blocked_as_they_were(self, launch):
        command = ["grep", "-E", "Sig(Ign|Blk)", "/proc/self/status"]
        ours, direct = launch(*command).stdout, subprocess.check_output(command, text=True)
        # posix_spawn ignores glibc's own two signals, which come after the usual 31.
        usual = [[int(word, 16) % 2**31 for word in text.split()[1::2]] for text in (ours, direct)]
        assert usual[0] == usual[1]

    def test_a_summary_without_a_reader_leaves_the_status(self, interlace):
        reader, writer = os.pipe()
        os.close(reader)
        assert subprocess.call([interlace, "run", *shell("exit 3")], stderr=writer) == 3
        os.close(writer)


class TestPreloading:
    def test_the_users_libraries_stay_in_front_of_one_launcher(self, launch, interlace, tmp_path):
        ours = Path(interlace).parents[1] / "lib" / LAUNCHER
        users, stale = (shutil.copy(ours, tmp_path / name) for name in ("users.so", LAUNCHER))
        env = {"LD_PRELOAD": f"{stale} {users}", "ASAN_OPTIONS": "verify_asan_link_order=0"}
        assert launch("printenv", "LD_PRELOAD", env=env).stdout == f"{users}:{ours}\n"
        plain = launch("--compare=1", "printenv", "LD_PRELOAD", env=env)
        assert plain.stdout == f"{users}\n"

    @pytest.mark.parametrize("name", ["a space", "a:colon", "$LIB"])
    @pytest.mark.parametrize("cache", ["cache", "odd cache"])
    def test_a_path_that_the_variable_cannot_hold(self, run, empty_library, tmp_path, name, cache):
        moved = install(tmp_path / name, empty_library)
        script = f"grep -qF '{name}/lib' /proc/self/maps && printenv LD_PRELOAD"
        for _ in range(2):
            env = {"INTERLACE_CACHE": str(tmp_path / cache)}
            result = run(moved, "run", "--quiet", *shell(script), env=env)
            assert (result.returncode, result.stderr) == (0, "")
        link = Path(result.stdout.strip())
        assert link.exists()  # A process that outlives the command still needs it.
        assert stat.S_IMODE(link.parent.stat().st_mode) == 0o700

    def test_a_link_that_others_could_replace_is_not_used(self, run, empty_library, tmp_path):
        words = [install(tmp_path / "a space", empty_library), "run", "printenv", "LD_PRELOAD"]
        env = {"INTERLACE_CACHE": str(tmp_path / "cache")}
        first = Path(run(*words, env=env).stdout.strip())
        first.parent.chmod(0o777)
        assert Path(run(*words, env=env).stdout.strip()).is_relative_to(tmp_path / "tmp")

    def test_a_program_with_address_sanitizer_starts(self, launch):
        source = "int main(void) { return 7; }"
        if not compile_c(source, "app", "-fsanitize=address"):
            pytest.skip("needs AddressSanitizer")
        env = {"ASAN_OPTIONS": "detect_leaks=0"}
        assert launch("./app", env=env).returncode == 7
        assert launch("printenv", "ASAN_OPTIONS", env=env).stdout.startswith("detect_leaks=0:")

    def test_flags_replace_their_variables(self, launch):
        names = [f"INTERLACE_RUN_{name}" for name in ("ONLY", "SKIP", "QUIET")]
        env = {names[0]: "managed_faults", names[1]: "pageable"}
        result = launch("--only", "pageable,pinned_alloc", "--quiet", "printenv", *names, env=env)
        assert result.stdout.split() == ["pageable,pinned_alloc", "pageable", "1"]
        assert result.stderr == launch("true", env={names[2]: "1"}).stderr == ""

    def test_nested_in_itself(self, launch, interlace):
        script = shell("tally pageable 7 1 8; printenv LD_PRELOAD")
        result = launch("--report", "r.json", interlace, "run", "--report", "inner.json", *script)
        assert result.stdout.count(LAUNCHER) == 1
        assert report()["processes"] == report("inner.json")["processes"]
        assert report()["saved_us"] == 7000


class TestWhenNothingCanApply:
    SHOW = ("sh", "-c", 'echo "[$LD_PRELOAD$INTERLACE_RUN_TALLIES]"; exit 3')

    def test_no_library(self, run, tmp_path):
        result = run(install(tmp_path / "bare", None), "run", "--report", "r.json", *self.SHOW)
        assert (result.returncode, result.stdout) == (3, "[]\n")
        assert lines_of(result) == [f"nothing applied: {report()['obstacle']}"]
        assert f"{LAUNCHER} is missing" in result.stderr

    @pytest.mark.parametrize("flags", [[], ["--compare"]])
    def test_no_temporary_directory(self, launch, tmp_path, flags):
        result = launch(*flags, *self.SHOW, env={"TMPDIR": str(tmp_path / "missing")})
        assert (result.returncode, result.stdout) == (3, "[]\n")
        (line,) = lines_of(result)
        assert "no directory could be made in TMPDIR" in line

    @pytest.mark.parametrize("program", ["true", TALLY])
    def test_no_gpu(self, launch, program):
        result = launch(program, env={"CUDA_VISIBLE_DEVICES": ""})
        assert result.returncode == 0
        assert result.stderr.startswith("interlace run: nothing applied: no GPU: ")

    @needs_mock
    def test_no_use_of_cuda_and_nothing_large(self, launch):
        assert lines_of(launch("true", env=WITH_GPU)) == ["nothing applied: no process used CUDA"]
        assert "made no large pageable copies" in launch(TALLY, env=WITH_GPU).stderr


class TestSummary:
    def test_a_line_for_each_remedy(self, launch):
        work = "pageable 62 36 576  pinned_alloc 500 1 1024  alloc_in_loop -2 3 6"
        assert lines_of(launch(*shell(f"tally {work}  managed_faults 90 9 900"))) == [
            "pageable: staged 36 copies (576.0 MiB), which saved about 62.00 ms",
            "pinned_alloc: sped up 1 pinned allocation (1.0 GiB), which saved about 500.00 ms",
            "alloc_in_loop: reused 3 blocks (6.0 MiB), which lost about 2.00 ms",
            "managed_faults: prefetched 9 managed ranges (900.0 MiB), which saved about 90.00 ms",
            "together these saved about 650.00 ms",
        ]

    def test_the_savings_of_processes_are_not_added(self, launch):
        script = "tally pageable 30 1 8 pinned_alloc 5 1 32 & tally pageable 20 2 8; tally; wait"
        lines = lines_of(launch("--report", "r.json", *shell(script)))
        assert lines[0].endswith(
            "(16.0 MiB) in 2 of 3 processes, which saved about 20.00 ms to 30.00 ms in each"
        )
        assert lines[-1] == "together these saved about 35.00 ms in the process that gained most"
        assert (report()["saved_us"], report()["remedies"]["pageable"]["saved_us"]) == (35e3, 30e3)

    def test_only_reasons_that_matter_are_given(self, launch):
        left = "pageable busy 1 2  pageable too_little 9 900  pageable capturing 5 500"
        assert lines_of(launch(*shell(f"tally pageable 9 9 1000 {left}")))[1:] == [
            "pageable: left 5 copies (500.0 MiB) to the driver, because a graph was being captured"
        ]
        lines = lines_of(launch(*shell(f"tally {left}  managed_faults unsupported 1 0")))
        assert (lines[0], len(lines)) == ("nothing applied", 4)
        assert "would not repay the set-up" in lines[1]

    def test_copies_that_were_pinned_name_the_libraries_that_cannot_be_helped(self, launch):
        text = launch(*shell("tally pageable already_pinned 4 1024")).stderr
        assert all(word in text for word in ("already pinned", "asarray", "safetensors", "outside"))

    def test_a_tally_that_was_cut_short_is_left_out(self, launch):
        script = 'echo > "$INTERLACE_RUN_TALLIES/short"; tally pageable 7 1 8'
        assert launch("--report", "r.json", *shell(script)).returncode == 0
        assert len(report()["processes"]) == 1


def shape_of(value):
    """Replaces the values of a report with their types."""
    if isinstance(value, dict):
        return {key: shape_of(inner) for key, inner in value.items()}
    if isinstance(value, list):
        return [shape_of(inner) for inner in value]
    return float if isinstance(value, int) else type(value)


class TestReport:
    def test_version_1_is_replaced_and_keeps_its_keys(self, launch):
        shutil.copy(FIXTURE, "r.json")
        script = shell("PMI_RANK=0 tally pageable 62 36 576 pageable too_little 1 16 # secret")
        assert launch("--compare=3", "--report", "r.json", *script).returncode == 0
        old, new = report(FIXTURE), report()
        assert shape_of(new) == shape_of(old)
        assert (new["version"], new["remedies"]) == (1, old["remedies"])
        assert new["processes"][0]["pid"] != old["processes"][0]["pid"]
        assert "secret" not in Path("r.json").read_text()

    @pytest.mark.parametrize("path", ["notes", "missing/r.json", "-", "input"])
    def test_a_wrong_path_is_refused_before_the_run(self, launch, path):
        Path("notes").write_text("mine")
        result = launch("--report", path, "echo", "input")
        assert (result.returncode, result.stdout, Path("notes").read_text()) == (1, "", "mine")

    def test_a_file_that_the_command_wrote_is_kept(self, launch):
        assert launch("--report", "r.json", *shell("echo mine > r.json")).returncode == 1
        assert (Path("r.json").read_text(), report("r.1.json")["version"]) == ("mine\n", 1)


class TestRanks:
    WORK = (TALLY, "pageable", "7", "1", "8")

    @pytest.mark.parametrize(
        ("pattern", "names"),
        [("r.json", ["r.json", "r.rank3.json"]), ("r%r.json", ["r0.json", "r3.json"])],
    )
    def test_each_has_a_report_and_the_first_a_summary(self, launch, pattern, names):
        first = launch("--report", pattern, *self.WORK, env=RANK_0_OF_4)
        other = launch("--report", pattern, *self.WORK, env={"PMI_RANK": "3"})
        assert lines_of(first)[0].startswith("rank 0: pageable: staged")
        assert "only rank 0" in lines_of(first)[1]
        assert other.stderr == ""
        assert [report(name)["processes"][0]["rank"] for name in names] == [0, 3]

    def test_a_rank_cannot_compare_but_a_batch_script_can(self, launch):
        result = launch("--compare", "echo", env=RANK_0_OF_4)
        assert (result.returncode, result.stdout, "before mpirun" in result.stderr) == (2, "", True)
        assert launch("--compare=1", "true", env={"SLURM_PROCID": "0"}).returncode == 0

    @pytest.mark.skipif(not MPIEXEC, reason="needs MPI, and CTest's settings for it")
    def test_mpirun_on_either_side(self, run, interlace):
        mpirun, launcher = [MPIEXEC, "-n", 4], [interlace, "run", "--report", "r.json", "--"]
        for words, reports in ([*launcher, *mpirun], 1), ([*mpirun, *launcher], 4):
            result = run(*words, *self.WORK)
            assert (result.returncode, result.stderr.count("staged")) == (0, 1)
            paths = sorted(Path().glob("r*.json"))
            ranks = [process["rank"] for path in paths for process in report(path)["processes"]]
            assert (len(paths), ranks) == (reports, [0, 1, 2, 3])


class TestCompare:
    SIDE = 'side=plain; case "$LD_PRELOAD" in *interlace_run*) side=accelerated;; esac; '

    @pytest.fixture
    def compare(self, launch):
        def compared(script, rounds=2, **options):
            flags = [f"--compare={rounds}", "--report", "r.json"]
            return launch(*flags, *shell(self.SIDE + script), **options), report()["compare"]

        return compared

    def test_it_says_so_runs_in_turn_and_shows_the_output_once(self, compare):
        script = "echo $side >> log; echo out; echo err > /dev/stderr; tally pageable 7 1 8"
        result, found = compare(script, rounds=4)
        assert (result.returncode, result.stdout) == (0, "out\n")
        assert Path("log").read_text().split() == ["plain", "accelerated"] * 4
        lines = lines_of(result)
        assert ("will run 8 times" in lines[0], lines[1], lines.count("err")) == (True, "err", 1)
        assert lines[-2].startswith("measured: ")
        assert lines[-2].endswith("; estimated: 7.00 ms saved")
        assert ("no clear difference" in lines[-2]) == (found["verdict"] == "same")
        assert lines[-1].endswith("exit status: equal in all runs")
        least = min(found["plain_us"]) - max(found["accelerated_us"])
        assert found["least_gain_us"] == pytest.approx(least, abs=0.01)

    @pytest.mark.parametrize(
        ("script", "expected", "message"),
        [
            ("echo $side", "differs equal equal", "output: DIFFERENT in accelerated run 1"),
            ("echo $$ >&2", "equal varies equal", "two plain runs already differ"),
            ("test $side = plain || exit 9", "equal equal differs", "(9 instead of 0)"),
            ("exit 9", "equal equal equal", "every run failed with 9"),
        ],
    )
    def test_results_are_compared(self, compare, script, expected, message):
        result, found = compare(script)
        assert [found[key] for key in ("stdout", "stderr", "exit_status")] == expected.split()
        assert message in result.stderr
        assert result.returncode == (9 if "exit" in script else 0)

    def test_long_output_is_shown_whole_and_compared_to_its_end(self, compare):
        result, found = compare("seq 300000; echo $side", rounds=1)
        assert result.stdout.split() == [*map(str, range(1, 300001)), "plain"]
        assert (found["stdout"], found["verdict"]) == ("differs", "unknown")

    def test_every_run_reads_a_file_from_where_it_stood(self, compare):
        Path("input").write_text("skipped read")
        with open("input", "rb", buffering=0) as file:
            file.seek(len("skipped "))
            compare("cat >> log", stdin=file)
        assert Path("log").read_text() == "read" * 4

    @pytest.mark.parametrize("kind", ["pipe", "socket"])
    def test_input_that_cannot_be_read_again_allows_no_second_run(self, compare, kind):
        ours, theirs = socket.socketpair()
        with ours, theirs:
            ours.sendall(b"data")
            ours.shutdown(socket.SHUT_WR)
            options = {"input": "data"} if kind == "pipe" else {"stdin": theirs}
            result, found = compare("cat > result", **options)
        assert (result.returncode, Path("result").read_text()) == (1, "data")
        assert found["stopped"] in result.stderr
        assert "redirect the input" in found["stopped"]

    def test_a_pipe_that_is_not_read_is_no_obstacle(self, compare):
        assert len(compare("true", input="data")[1]["plain_us"]) == 2

    def test_a_process_that_keeps_the_output_open_is_not_waited_for(self, compare):
        os.mkfifo("gate")
        gate = os.open("gate", os.O_RDWR)
        try:
            assert compare("exec 3< gate; cat <&3 &", rounds=1)[0].returncode == 0
        finally:
            os.close(gate)

    def test_an_interruption_ends_it_with_the_rounds_so_far(self, interlace):
        third_waits = "echo >> log; test $(wc -l < log) -lt 3 || { echo > gate; exec sleep 100; }"
        os.mkfifo("gate")
        command = [interlace, "run", "--compare", "--report", "r.json", *shell(third_waits)]
        with subprocess.Popen(command) as process:
            Path("gate").read_text()
            process.terminate()
            assert process.wait(30) == -signal.SIGTERM
        assert (len(report()["compare"]["plain_us"]), Path("log").read_text()) == (1, "\n" * 3)

    def test_output_that_is_lost_is_an_error(self, interlace):
        with open("/dev/full", "w") as full:
            assert subprocess.call([interlace, "run", "--compare", "echo"], stdout=full) == 1


CUDA_PROGRAM = """
import ctypes, os
cuda = ctypes.CDLL("libcuda.so.1")
context, memory, size = ctypes.c_void_p(), ctypes.c_void_p(), ctypes.c_size_t(64 << 20)
assert cuda.cuInit(0) == cuda.cuDevicePrimaryCtxRetain(ctypes.byref(context), 0) == 0
assert cuda.cuCtxSetCurrent(context) == cuda.cuMemAlloc_v2(ctypes.byref(memory), size) == 0
assert cuda.cuMemcpyHtoD_v2(memory, bytes(size.value), size) == 0
print(os.getpid())
"""

needs_launcher = pytest.mark.skipif(
    SANITIZED or not (BIN.parent / "lib" / LAUNCHER).exists(),
    reason="needs a launcher that any program can load",
)


@needs_launcher
@pytest.mark.parametrize(
    ("flags", "line"),
    [
        ([], "pageable: staged 1 copy (64.0 MiB)"),
        (["--skip", "pageable"], "because this remedy is turned off"),
        (["--only", "pinned_alloc"], "because this remedy is turned off"),
    ],
)
def test_the_real_launcher_follows_the_flags_and_prints_nothing_itself(run, flags, line):
    result = run("interlace", "run", *flags, sys.executable, "-c", CUDA_PROGRAM, env=WITH_GPU)
    assert (result.returncode, result.stderr.count(line)) == (0, 1), result.stderr


@needs_launcher
@pytest.mark.parametrize("line", ["{run}", "{run} {record}", "{record} {run}", "{run} {bin} run"])
def test_the_real_launcher_counts_the_program_alone(run, line):
    interlace = BIN / "interlace"
    starts = {"run": f"{interlace} run --report r.json", "record": f"{interlace} record -o t.json"}
    words = line.format(bin=interlace, **starts).split()
    result = run(*words, sys.executable, "-c", CUDA_PROGRAM, env=WITH_GPU)
    assert result.returncode == 0, result.stderr
    assert [process["pid"] for process in report()["processes"]] == [int(result.stdout)]
    assert Path("t.json").exists() == ("record" in line)
