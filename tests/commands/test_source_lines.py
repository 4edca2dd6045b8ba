"""The lines of launches and kernels, and the function in which the host keeps the GPU waiting."""

import ctypes
import json
import os
import platform
import shutil
import struct
import subprocess
from collections.abc import Callable
from pathlib import Path

import pytest
from conftest import ROOT, SANITIZED
from test_record import FAKE_APP, MOCK_CUPTI, line_with, needs_recorder, record  # noqa: F401
from timelines import Program, advise

LAUNCH_SITES = ROOT / "tests" / "record" / "launch_sites.cu"


def lines_with(comment: str) -> list[str]:
    lines = enumerate(LAUNCH_SITES.read_text().splitlines(), 1)
    return [f"launch_sites.cu:{number}" for number, line in lines if f"/* {comment} */" in line]


@needs_recorder
@pytest.mark.skipif(not shutil.which("nvcc"), reason="needs nvcc")
@pytest.mark.parametrize("flags", ["-g -O0", "-g -O2", "-lineinfo"])
def test_launches_and_kernels_have_their_own_lines(record, tmp_path, flags):  # noqa: F811
    mock = Path(MOCK_CUPTI["INTERLACE_CUPTI"])
    replaced = ["GetKernel", "PushCallConfiguration", "PopCallConfiguration", "LaunchKernel"]
    # With the old tag for a path, LD_LIBRARY_PATH cannot put the real CUPTI in place of the mock.
    linker = [
        "--disable-new-dtags",
        f"-rpath={mock.parent}",
        *(f"--wrap=__cuda{name}" for name in replaced),
    ]
    command = ["nvcc", *flags.split(), LAUNCH_SITES, mock, "-Xlinker", ",".join(linker)]
    subprocess.run([*command, "-o", tmp_path / "app"], check=True)
    _, events = record(tmp_path / "app")
    assert [kernel["args"].get("site") for kernel in events["kernel"]] == lines_with("kernel")
    if "-g" in flags:
        assert [call["args"]["site"] for call in events["cuda_runtime"]] == lines_with("launch")


def may_sample_running_threads() -> bool:
    perf_event_open, software, task_clock, user_only = 298, 1, 1, 0x60
    event = struct.pack("IIQ24xQ80x", software, 128, task_clock, user_only)
    descriptor = ctypes.CDLL(None).syscall(perf_event_open, event, 0, -1, -1, 0)
    if descriptor >= 0:
        os.close(descriptor)
    return descriptor >= 0


def host_bound_place(record_times: Callable[[int], object], trace: Path) -> dict:
    """`record_times(n)` records a program that starves the GPU n times, for 0.6 s each.

    On a busy machine the sampler slows down to four samples a second, so a run that got too few is
    made longer.
    """
    for times in (1, 4, 16):
        record_times(times)
        events = json.loads(trace.read_text())["traceEvents"]
        if sum(e.get("cat") == "host_sample" and e["name"] != "" for e in events) >= 20:
            break
    first = advise(trace)["findings"][0]
    assert first["id"] == "host_bound"
    return first["places"][0]


@needs_recorder
@pytest.mark.skipif(
    platform.machine() != "x86_64" or not Path("/proc/self/syscall").exists(),
    reason="stacks cannot be sampled here",
)
class TestSampling:
    @pytest.fixture
    def place_of(self, record, tmp_path):  # noqa: F811
        def found(action, **env):
            def record_times(times):
                result, _ = record(FAKE_APP, "start", *[action] * times, env={**MOCK_CUPTI, **env})
                assert (result.returncode, result.stdout) == (0, "done\n")

            return host_bound_place(record_times, tmp_path / "t")

        return found

    def test_a_wait_is_named_and_not_interrupted(self, place_of):
        place = place_of("input")
        assert place["site"] == line_with("the starved launch")
        assert place["host_work"] == f"wait_for_input at {line_with('the wait for input')}"

    @pytest.mark.skipif(SANITIZED, reason="the sanitizer's library must be loaded first")
    def test_a_wait_in_a_library_that_has_frame_pointers_is_named(self, place_of, tmp_path):
        source = """
            long syscall(long, ...);
            int poll(void *files, long count, int ms) { return syscall(7, files, count, ms); }
        """
        library = tmp_path / "libc.so.7"
        command = ["cc", "-fno-omit-frame-pointer", "-shared", "-o", library, "-x", "c", "-"]
        subprocess.run(command, input=source, text=True, check=True)
        place = place_of("input", LD_PRELOAD=str(library))
        assert place["host_work"] == f"wait_for_input at {line_with('the wait for input')}"

    def test_a_program_may_execute_another(self, record):  # noqa: F811
        """The tunables overwrite freed memory, so that a use of it shows."""
        env = {
            **MOCK_CUPTI,
            "GLIBC_TUNABLES": "glibc.malloc.tcache_count=0:glibc.malloc.perturb=165",
        }
        result, events = record(FAKE_APP, "start", "compute", "exec", env=env)
        assert (result.returncode, result.stdout) == (0, "done\n")
        assert len(events["cuda_runtime"]) == 20

    @pytest.mark.parametrize("action", ["compute", "profile"])
    def test_work_is_named_even_beside_the_programs_own_profiler(
        self,
        place_of,
        record,  # noqa: F811
        tmp_path,
        action,
    ):
        if not may_sample_running_threads():
            result, _ = record(FAKE_APP, "start", action)
            assert (result.returncode, result.stdout) == (0, "done\n")
            assert advise(tmp_path / "t")["findings"][0]["id"] == "host_bound"
            pytest.skip("perf_event_open is not allowed")
        assert place_of(action)["host_work"].startswith("compute at fake_cuda_app.c:")


def starved(samples: list[str]) -> Program:
    """Another thread, and this one inside its calls, are always in other functions."""
    p = Program()
    for _ in range(8):
        for name in samples:
            p.work(2000)
            p.span("host_sample", name, p.now - 1000, 0)
            p.span("host_sample", "other_thread at app.cu:1", p.now - 1000, 0)
            p.events[-1]["tid"] = 2
        for _ in range(10):
            p.span("host_sample", "in_call at app.cu:2", p.now + 2, 0)
        p.launch(100)
    return p


@pytest.mark.parametrize(
    ("samples", "named"),
    [
        (
            ["f at a.cu:1", "f at a.cu:2", "f at a.cu:2", "g at a.cu:9", "g at a.cu:9"],
            "f at a.cu:2",
        ),
        (["f at a.cu:1", "", "", "", ""], None),
    ],
)
def test_the_function_with_most_of_the_gap_is_named(tmp_path, samples, named):
    place = advise(starved(samples).save(tmp_path / "t"))["findings"][0]["places"][0]
    assert place.get("host_work") == named
    assert place["text"].endswith(f"; 60% of that time is in {named}") == (named is not None)


def test_instances_of_one_template_are_one_place(tmp_path):
    p = Program()
    for size in range(8):
        p.work(5000)
        p.launch(100, name=f"void convolve<{size % 2}>(float*)")
    [place] = advise(p.save(tmp_path / "t"))["findings"][0]["places"]
    assert place["text"] == "before cudaLaunchKernel of convolve"


def test_a_finding_names_the_line_of_its_kernel(tmp_path):
    p = Program()
    for _ in range(8):
        p.work(5000)
        p.launch(100, name="narrow")
    p.events[0]["args"]["site"] = "app.cu:3"
    place = advise(p.save(tmp_path / "t"))["findings"][0]["places"][0]
    assert (place["kernel_site"], "of narrow (app.cu:3)" in place["text"]) == ("app.cu:3", True)
