"""Calls that failed, and launches that left no record."""

import pytest
from timelines import Program, advise


def working() -> Program:
    p = Program()
    for _ in range(4):
        p.launch(1000)
    p.sync()
    return p


def add_calls(p: Program, *calls: tuple[str, int, str]) -> Program:
    for name, result, site in calls:
        p.call(name, p.now + 5, result=result, site=site)
    return p


def test_the_report_opens_with_the_first_error(run, tmp_path):
    p = add_calls(
        working(),
        ("cudaLaunchKernel", 0, "app.cu:7"),
        ("cudaMemcpy", 700, "app.cu:8"),
        ("cudaFree", 700, "app.cu:9"),
    )
    advice = advise(p.save(tmp_path / "t"))
    error = advice["first_error"]
    assert (error["call"], error["site"], error["code"]) == ("cudaMemcpy", "app.cu:8", 700)
    assert "last launch before it was cudaLaunchKernel at app.cu:7" in error["text"]
    assert (advice["summary"]["cuda_errors"], advice["warnings"][0]) == (2, error["text"])
    printed = run("interlace", "advise", tmp_path / "t").stdout
    assert printed.startswith("error: cudaMemcpy at app.cu:8 failed with CUDA error 700 (illegal")
    assert printed.count("failed with") == 1


@pytest.mark.parametrize("code", [9, 12345])
def test_a_refused_launch_blames_no_earlier_kernel(tmp_path, code):
    p = add_calls(working(), ("cudaLaunchKernel", code, "app.cu:7"))
    text = advise(p.save(tmp_path / "t"))["first_error"]["text"]
    assert text.startswith(f"cudaLaunchKernel at app.cu:7 failed with CUDA error {code}")
    assert "A kernel caused it" not in text


@pytest.mark.parametrize(
    ("calls", "errors"),
    [
        ([("cudaEventQuery", 600, "a")], 0),
        ([("cudaFree", 4, "a"), ("cuMemFree", 709, "b")], 0),
        ([("cudaHostRegister", 712, "a"), ("cudaHostUnregister", 713, "b")], 0),
        ([("cudaDeviceEnablePeerAccess", 704, "a"), ("cuCtxDisablePeerAccess", 705, "b")], 0),
        ([("cudaMalloc", 2, "a"), ("cudaFree", 0, "b"), ("cudaMalloc", 0, "c")], 0),
        ([("cudaMalloc", 2, "a"), ("cudaMalloc", 2, "a"), ("cudaMalloc", 0, "a")], 0),
        ([("cudaMalloc", 2, "a"), ("cudaMalloc", 0, "b")], 1),
        ([("cudaMalloc", 2, "a")], 1),
        ([("cuMemcpyHtoD", 709, "a")], 1),
    ],
)
def test_expected_codes_are_no_errors(tmp_path, calls, errors):
    advice = advise(add_calls(working(), *calls).save(tmp_path / "t"))
    assert (advice["summary"]["cuda_errors"], "first_error" in advice) == (errors, errors > 0)


@pytest.mark.parametrize(
    ("call", "is_handled"),
    [
        (("cuModuleLoadData", 209, "a"), True),
        (("cuMemCreate", 800, "a"), True),
        (("cudaHostRegister", 801, "a"), True),
        (("cudaMalloc", 2, "a"), True),
        (("cuLaunchKernel", 701, "cudnn::find+0x1 in libcudnn_engines.so"), True),
        (("cudaLaunchKernel", 701, "app.cu:3"), False),
        (("cudaMemcpy", 1, "app.cu:3"), False),
        (("cudaFree", 1, "app.cu:3"), False),
        (("cudaMalloc", 700, "app.cu:3"), False),
    ],
)
def test_a_failed_attempt_is_no_error_if_the_program_works_on(tmp_path, call, is_handled):
    p = add_calls(Program(), call)
    assert "first_error" in advise(p.save(tmp_path / "t"))
    p.launch(1000)
    assert ("first_error" not in advise(p.save(tmp_path / "t"))) == is_handled


@pytest.mark.parametrize(
    ("call", "first"), [(("cudaMalloc", 2, "a"), 2), (("cuModuleLoadData", 209, "a"), 700)]
)
def test_a_crash_is_blamed_on_a_failed_allocation_but_not_on_a_probe(tmp_path, call, first):
    p = add_calls(Program(), call, ("cudaLaunchKernel", 0, "b"), ("cudaMemcpy", 700, "c"))
    assert advise(p.save(tmp_path / "t"))["first_error"]["code"] == first


@pytest.mark.parametrize("start", [Program, working])
def test_launches_without_records_are_never_no_activity(tmp_path, start):
    p = add_calls(start(), *[("cudaLaunchKernel", 0, "app.cu:7")] * 3)
    advice = advise(p.save(tmp_path / "t"))
    assert advice["warnings"][0].startswith("3 launches left no record")
    assert "No CUDA activity" not in advice["verdict"]


@pytest.mark.parametrize("is_launched", [False, True])
def test_captured_launches_need_no_records(tmp_path, is_launched):
    p = add_calls(Program(), *[("cudaLaunchKernel", 0, "app.cu:7")] * 3)
    p.call("cudaGraphInstantiate", p.now + 5)
    if is_launched:
        p.run("kernel", "captured", p.now, 100, 7, None)
        p.call("cudaGraphLaunch", p.now + 5)
    assert not any("no record" in text for text in advise(p.save(tmp_path / "t"))["warnings"])


@pytest.mark.parametrize("has_failed", [False, True])
def test_the_verdict_on_a_failed_run_ends_with_the_error(tmp_path, has_failed):
    p = working()
    p.work(100_000)
    add_calls(p, ("cudaDeviceSynchronize", 700 if has_failed else 0, "app.cu:7"))
    verdict = advise(p.save(tmp_path / "t"))["verdict"]
    assert verdict.endswith("record it again." if has_failed else "and ending, on the host.")
