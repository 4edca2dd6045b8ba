"""Advice on the inside of kernels, from an H100's recordings of bench/advise/twins."""

import gzip
import json
import math
import random
from pathlib import Path

import pytest
from timelines import LEGACY, Program, advise, every_id, ids, predicted_us

ROOT = Path(__file__).parents[2]
RECORDINGS = ROOT / "tests" / "fixtures" / "kernels"
MEMORY_ACCESS = ["uncoalesced", "bank_conflicts", "spills", "no_reuse"]
ACCELERATION = ["occupancy", "small_grid", "divergence", "complementary"]
FAULTS = MEMORY_ACCESS + ACCELERATION


def recording(program, form="first"):
    return json.loads(gzip.decompress((RECORDINGS / f"{program}-{form}.json.gz").read_bytes()))


def launches(trace):
    return [event for event in trace["traceEvents"] if event.get("cat") == "kernel"]


def readouts(trace):
    return [launch["args"]["readout"] for launch in launches(trace) if "readout" in launch["args"]]


def without_counters(trace):
    for launch in launches(trace):
        launch["args"].pop("readout", None)
    return trace


def renamed(trace, name):
    for launch in launches(trace):
        launch["name"] = name
    return trace


@pytest.fixture
def advise_on(tmp_path):
    def advised(trace):
        (tmp_path / "t.json").write_text(json.dumps(trace))
        return advise("--range", "measured", tmp_path / "t.json")

    return advised


@pytest.mark.parametrize("fault", FAULTS)
def test_the_fault_is_the_only_finding_and_predicts_its_twin(advise_on, fault):
    advice, twin = advise_on(recording(fault)), advise_on(recording(fault, "twin"))
    assert (ids(advice), ids(twin)) == ([fault], [])
    assert twin["summary"]["counted_kernels"] > 0
    assert predicted_us(advice) == pytest.approx(twin["summary"]["recorded_us"], rel=0.15)
    finding = advice["findings"][0]
    assert finding["level"] == (
        "memory_access" if fault in MEMORY_ACCESS else "kernel_acceleration"
    )
    assert not finding["less_certain"]
    assert advice["warnings"] == []


@pytest.mark.parametrize("fault", FAULTS)
def test_the_copies_around_a_loop_do_not_hide_its_fault(fault):
    first, twin = (advise(RECORDINGS / f"{fault}-{form}.json.gz") for form in ("first", "twin"))
    (finding,) = [f for f in first["findings"] if f["id"] == fault]
    predicted = first["summary"]["step_us"] - finding["step_gain_us"]
    assert fault not in ids(twin)
    # That twin is a batch, whose scheduler tries another way in each round.
    if fault != "complementary":
        assert predicted == pytest.approx(twin["summary"]["step_us"], rel=0.15)


def test_tuned_kernels_have_no_fault_and_lie_under_the_right_roof(advise_on):
    kernels = {k["label"]: k for k in advise_on(recording("sound_kernels"))["kernels"]}
    assert len(kernels) == 11
    assert not any("remedy" in kernel for kernel in kernels.values())
    of_arithmetic = {name for name, k in kernels.items() if k["roofline"]["roof"] == "arithmetic"}
    assert of_arithmetic == {"sgemm", "nbody", "montecarlo", "mriq", "cipher"}
    sgemm, triad = kernels["sgemm"], kernels["triad"]["roofline"]
    operations = sgemm["roofline"]["operations_per_second"] * sgemm["sum_us"] / 1e6
    assert operations == pytest.approx(2 * 4096**3, rel=0.02)
    intensity = triad["operations_per_second"] / triad["bytes_per_second"]
    assert intensity == pytest.approx(2 / 12, rel=0.02)
    assert triad["peak_bytes_per_second"] == pytest.approx(3.35e12, rel=0.01)
    assert triad["at_roof"]


def test_occupancy_names_its_limiter_and_a_better_block(advise_on):
    advice = advise_on(recording("occupancy"))
    occupancy = advice["kernels"][0]["occupancy"]
    assert (occupancy["limiter"], occupancy["warps"]) == ("shared_memory", 12)
    assert (occupancy["best_block_threads"], occupancy["best_warps"]) == (512, 64)
    assert "shared memory" in advice["findings"][0]["evidence"]
    assert "blocks of 512 threads" in advice["findings"][0]["evidence"]


def test_three_levels_are_in_one_ranking():
    findings = advise("--range", "measured", ROOT / "examples/traces/matmul.json")["findings"]
    assert [f["id"] for f in findings] == ["uncoalesced", "small_grid", "pageable"]
    # A tile would gain a little more than coalescing, which is simpler.
    (tile,) = findings[0]["alternatives"]
    assert (tile["id"], tile["gain_us"] > findings[0]["gain_us"]) == ("no_reuse", True)
    assert len({finding["level"] for finding in findings}) == 3


def test_remedies_for_one_kernel_meet_the_same_cap():
    advice = advise("--range", "measured", ROOT / "examples/traces/matmul.json")
    summary, roofline = advice["summary"], advice["kernels"][0]["roofline"]
    least_us = 2 * 8192 * 1024**2 / roofline["peak_operations_per_second"] * 1e6
    assert least_us < summary["recorded_us"] - summary["combined_gain_us"] < 4000


def test_splitting_a_grid_costs_a_short_kernel_more(advise_on):
    def speedup(scale):
        trace = recording("small_grid")
        for readout in readouts(trace):
            readout["gpu__time_duration.sum"] *= scale
        for launch in launches(trace):
            launch["dur"] *= scale
        return advise_on(trace)["kernels"][0]["speedup"]

    assert speedup(0.02) < 0.8 * speedup(1)


def test_a_gain_is_capped_by_the_next_limit(advise_on):
    trace = recording("divergence")
    for readout in readouts(trace):
        readout["dram__throughput.avg.pct_of_peak_sustained_elapsed"] = 60
    advice = advise_on(trace)
    assert advice["kernels"][0]["speedup"] == pytest.approx(1 / (0.6 / 0.9), rel=0.1)
    assert "limited then by memory bandwidth" in advice["findings"][0]["evidence"]


@pytest.mark.parametrize(
    ("fault", "lines"),
    [("uncoalesced", "a.cu:5"), ("no_reuse", "a.cu:5"), ("bank_conflicts", "a.cu:12, a.cu:9")],
)
def test_a_finding_names_the_lines_that_have_its_fault(advise_on, fault, lines):
    trace = recording(fault)
    assert "greatest" not in advise_on(trace)["findings"][0]["evidence"]
    readouts(trace)[0].update(uncoalesced_lines="a.cu:5", bank_conflict_lines="a.cu:12, a.cu:9")
    assert f"The waste is greatest at {lines}." in advise_on(trace)["findings"][0]["evidence"]


@pytest.mark.parametrize(("cycles_per_load", "is_advised"), [(2000, True), (110, False)])
def test_coalescing_does_not_shorten_the_memorys_latency(advise_on, cycles_per_load, is_advised):
    trace = recording("uncoalesced")
    for readout in readouts(trace):
        waiting = cycles_per_load * readout["l1tex__t_requests_pipe_lsu_mem_global_op_ld.sum"]
        for name in readout:
            if "pct_of_peak" in name:
                readout[name] /= 5
            elif "stalled" in name:
                readout[name] = waiting if "long_scoreboard" in name else 0
        readout["sm__warps_active.sum"] = waiting
    assert ("uncoalesced" in every_id(advise_on(trace))) == is_advised


def test_a_kernel_at_its_roof_gets_no_advice(advise_on):
    trace = recording("bank_conflicts")
    for readout in readouts(trace):
        readout["smsp__sass_thread_inst_executed_op_integer_pred_on.sum"] = (
            0.9
            * readout["sm__sass_thread_inst_executed_op_integer_pred_on.sum.peak_sustained_elapsed"]
        )
    advice = advise_on(trace)
    assert (ids(advice), advice["kernels"][0]["remark"]) == ([], "at its roof")


@pytest.mark.parametrize("fault", FAULTS)
@pytest.mark.parametrize("sign", ["name", "launcher"])
def test_a_librarys_kernel_gets_no_advice(advise_on, fault, sign):
    trace = recording(fault)
    for launch in launches(trace) if sign == "name" else []:
        launch["name"] = "void at::native::" + launch["name"].removeprefix("void ")
    for readout in readouts(trace) if sign == "launcher" else []:
        readout["launcher"] = "libcusolver.so.12"
    advice = advise_on(trace)
    assert ids(advice) == []
    assert all(kernel["library"] and kernel["roofline"] for kernel in advice["kernels"])


def test_kernels_with_a_buffer_in_common_are_not_paired(advise_on):
    trace = recording("complementary")
    for readout in readouts(trace):
        readout["buffers"].append("0x1000")
    assert ids(advise_on(trace)) == []


@pytest.mark.parametrize(
    ("missing", "switched_off"),
    [
        ("bank_conflicts", ["bank_conflicts"]),
        ("mem_local", ["spills"]),
        ("sass_data_bytes", ["repeated_store", "uncoalesced", "no_reuse"]),
        ("smsp__thread_inst_executed", ["divergence"]),
        ("dram__", ["complementary"]),
        ("ops_path_tensor", []),
        ("dram__bytes", ["complementary"]),
        ("long_scoreboard", ["complementary"]),
        ("sm__warps_active", ["complementary"]),
    ],
)
def test_a_missing_counter_switches_off_only_what_needs_it(advise_on, missing, switched_off):
    for fault in FAULTS:
        trace = recording(fault)
        for readout in readouts(trace):
            for name in [name for name in readout if missing in name]:
                del readout[name]
        advice = advise_on(trace)
        assert (fault in ids(advice)) == (fault not in switched_off), fault
        note = f"this GPU lacks the counters to look for {', '.join(switched_off)}"
        assert advice["warnings"] == ([note] if switched_off else [])
        assert all(
            f["less_certain"] == ("complementary" in switched_off) for f in advice["findings"]
        )


@pytest.mark.parametrize("fault", FAULTS)
def test_without_counters_only_the_shape_is_judged(advise_on, fault):
    advice = advise_on(without_counters(recording(fault)))
    twin = advise_on(without_counters(recording(fault, "twin")))
    assert ids(advice) == ([fault] if fault in ("occupancy", "small_grid") else [])
    assert ids(twin) == []
    for finding in advice["findings"]:
        assert finding["less_certain"]
        assert predicted_us(advice) > twin["summary"]["recorded_us"]


def test_another_tools_trace_says_how_to_get_counters(run, advise_on, tmp_path):
    trace = without_counters(recording("small_grid"))
    del trace["interlace"]
    (warning,) = advise_on(trace)["warnings"]
    assert warning.startswith("this trace has no counters")
    assert "interlace record --counters" in warning
    assert "; less certain\n" in run("interlace", "advise", tmp_path / "t.json").stdout


def test_a_kernel_that_may_wait_on_the_cpu_gets_no_guess(advise_on):
    trace = without_counters(recording("small_grid"))
    launches(trace)[1]["args"]["readout"] = {"host_memory": True}
    assert ids(advise_on(trace)) == []


@pytest.mark.parametrize("seed", range(20))
def test_counters_that_make_no_sense_give_no_impossible_advice(run, advise_on, tmp_path, seed):
    chance = random.Random(seed)
    trace = recording(FAULTS[seed % len(FAULTS)])
    for readout in readouts(trace):
        for name in chance.sample(sorted(readout), 12):
            readout[name] = chance.choice([0, -1, 1, 1e-300, 1e29, 1e300, None, "many", [], {}])
    advice = advise_on(trace)
    assert all(0 < f["gain_us"] < advice["summary"]["recorded_us"] for f in advice["findings"])
    assert all(1 < k["speedup"] < math.inf for k in advice["kernels"] if "remedy" in k)
    assert all(None not in k.get("roofline", {}).values() for k in advice["kernels"])
    text = run("interlace", "advise", "--all", tmp_path / "t.json").stdout
    assert "nan" not in text
    assert " inf" not in text


@pytest.mark.parametrize(
    "name",
    [
        "stencil_halo(float*)",
        "stencil_queue(stencil_signal, il_queue_entry*)",
        "_Z12stencil_haloPf",
        "stencil::detail::step(float*)",
        "network_shift(float*)",
        "pack_for_nccl(float*)",
        "maxwell_update(float*)",
        "turing_step(float*)",
        "internal::step(float*)",
        "dgrad_x(float*)",
        "wgrad_kernel(float*)",
        "gemv2(float*)",
        "softmax_warp_rows(float*)",
        "fft2d_rows(float*)",
        "compare_with_cublas(cublasOperation_t)",
        "void scale<float>(mat::Tensor, at::TensorAccessor<float, 2>)",
    ],
)
def test_a_name_that_only_resembles_a_librarys_gets_advice(advise_on, name):
    assert ids(advise_on(renamed(recording("small_grid"), name))) == ["small_grid"]


@pytest.mark.parametrize(
    "name",
    [
        "maxwell_sgemm_128x64_nn",
        "turing_fp16_s1688gemm_fp16_256x128_ldg8_f2f_tn",
        "volta_scudnn_128x64_relu_small_nn_v1",
        "void wgrad_alg0_engine<float, 128>(int, kernel_grad_params)",
        "void gemv2T_kernel_val<int, float>(float)",
        "std::enable_if<true, void>::type internal::gemvx::kernel<int>(float)",
        "void (anonymous namespace)::softmax_warp_forward<float, 10>(float*)",
        "_ZN19cutlass_cudnn_train6KernelINS_4conv6kernelEEEvv",
    ],
)
def test_a_library_is_known_by_a_whole_name(advise_on, name):
    advice = advise_on(renamed(recording("small_grid"), name))
    assert (ids(advice), advice["kernels"][0]["library"]) == ([], True)


@pytest.mark.parametrize(
    "name",
    [
        "ncclDevKernel_SendRecv(ncclDevKernelArgsStorage<4096ul>)",
        "search(il_queue, unsigned long)",
        "void ask<4>(int, il_signal const*)",
        "_Z6search8il_queuem",
        "void il::detail::work_shift<task, 256>(il_worker_shift)",
        "(anonymous namespace)::il_halo_notified(il_tile_job)",
    ],
)
def test_a_kernel_that_waits_on_others_is_said_to(run, advise_on, tmp_path, name):
    advice = advise_on(renamed(without_counters(recording("small_grid")), name))
    assert ids(advice) == []
    assert "may wait on the CPU" in advice["kernels"][0]["remark"]
    assert "may wait on the CPU" in run("interlace", "advise", tmp_path / "t.json").stdout


def in_turn(*kernels):
    """Returns a trace of only these launches, each given as a recorded event and a duration."""
    program = Program()
    for _, duration in kernels:
        program.launch(duration)
    program.sync()
    program.span("user_annotation", "measured", 0, program.now)
    trace = program.trace()
    trace["deviceProperties"] = recording("spills")["deviceProperties"]
    for launch, (model, _) in zip(launches(trace), kernels, strict=True):
        kept = ("grid", "block", "registers per thread", "shared memory", "readout")
        launch["args"].update({key: model["args"][key] for key in kept if key in model["args"]})
    return trace


def read_and_unread(trace):
    """Returns the last launch that has counters, and the last that has none."""
    by_sort = {"readout" in launch["args"]: launch for launch in launches(trace)}
    return by_sort[True], by_sort[False]


def test_a_reading_stands_only_for_launches_of_like_duration(advise_on):
    slow, unread = read_and_unread(recording("uncoalesced"))
    sound, _ = read_and_unread(recording("uncoalesced", "twin"))
    advice = advise_on(in_turn((sound, 309), *[(unread, 309)] * 35, (slow, 1244), (unread, 1244)))
    assert [(k["launches"], k.get("remedy")) for k in advice["kernels"]] == [
        (36, None),
        (2, "uncoalesced"),
    ]
    assert advice["findings"][0]["gain_us"] == pytest.approx(2 * (1244 - 309), rel=0.1)
    assert "2 launches of 1.24 ms" in advice["kernels"][1]["remark"]


@pytest.mark.parametrize(("program", "form"), [("uncoalesced", "twin"), ("small_grid", "first")])
def test_launches_unlike_any_that_was_read_are_not_judged(advise_on, program, form):
    read, unread = read_and_unread(recording(program, form))
    rest, like = advise_on(in_turn((read, read["dur"]), (unread, 100 * read["dur"])))["kernels"]
    assert (rest["readings"], like["readings"]) == (0, 1)
    assert not {"roofline", "remedy"} & set(rest)
    assert rest["remark"].startswith("no advice")


@pytest.mark.parametrize(("change", "found"), [("replace", []), ("swap", ["complementary"])])
def test_a_kernel_whose_buffers_change_is_not_paired(advise_on, change, found):
    trace = recording("complementary")
    buffers = [r for r in readouts(trace) if len(r["buffers"]) == 2][-1]["buffers"]
    buffers[:] = [buffers[1], "0x1000" if change == "replace" else buffers[0]]
    assert ids(advise_on(trace)) == found


@pytest.mark.parametrize(("fetched", "doubt"), [(1 / 32, "L1 already serves"), (4, "scattered")])
def test_a_tile_that_may_not_pay_is_less_certain(advise_on, fetched, doubt):
    trace = recording("no_reuse")
    for readout in readouts(trace):
        loaded = readout["smsp__sass_data_bytes_mem_global_op_ld.sum"]
        readout["l1tex__m_xbar2l1tex_read_bytes.sum"] = fetched * loaded
    advice = advise_on(trace)
    (finding,) = advice["findings"]
    assert (finding["id"], finding["less_certain"]) == ("no_reuse", True)
    assert doubt in finding["assumption"]
    assert "perhaps" in advice["kernels"][0]["remark"]


def test_a_finding_speaks_of_a_launch_and_of_indices_that_are_data(advise_on):
    (finding,) = advise_on(recording("uncoalesced"))["findings"]
    assert "A launch would take" in finding["evidence"]
    assert "indices are data" in finding["assumption"]


def test_no_counter_is_missed_in_silence(advise_on):
    names = [name for name in readouts(recording("uncoalesced"))[0] if "__" in name]
    for name in (name for name in names if "ops_path_tensor" not in name):
        trace = recording("uncoalesced")
        for readout in readouts(trace):
            del readout[name]
        assert advise_on(trace)["warnings"], name


@pytest.mark.parametrize(("share", "arithmetic"), [(0.05, "int"), (0.3, "fp16")])
def test_constants_loaded_as_halves_are_no_arithmetic(advise_on, share, arithmetic):
    trace = recording("no_reuse")
    for readout in readouts(trace):
        for kind in ("ops_hadd_hmul_hfma", "op_hfma"):
            halves = share * readout["smsp__thread_inst_executed.sum"]
            readout[f"smsp__sass_thread_inst_executed_{kind}_pred_on.sum"] = halves
    assert advise_on(trace)["kernels"][0]["roofline"]["arithmetic"] == arithmetic


def with_counters(trace, change):
    for readout in readouts(trace):
        readout.update(change(readout))
    return trace


BUSY = ".avg.pct_of_peak_sustained_elapsed"
FLOATS = "smsp__sass_thread_inst_executed_ops_fadd_fmul_ffma_pred_on.sum"
DOUBLES = "smsp__sass_thread_inst_executed_ops_dadd_dmul_dfma_pred_on.sum"
LOADS = "l1tex__t_requests_pipe_lsu_mem_global_op_ld.sum"
STORES = "l1tex__t_requests_pipe_lsu_mem_global_op_st.sum"
STORED_BYTES = "smsp__sass_data_bytes_mem_global_op_st.sum"
WAVEFRONTS = "l1tex__data_pipe_lsu_wavefronts.sum"


@pytest.mark.parametrize(
    ("floats", "converting", "doubles_busy", "stored", "found"),
    [
        pytest.param(1, 90, 15, 4, True, id="limited by conversions"),
        pytest.param(2, 0, 90, 4, True, id="limited by slow doubles"),
        pytest.param(0, 2, 90, 8, False, id="a kernel on doubles"),
        pytest.param(2, 0, 90, 8, False, id="its results are doubles"),
    ],
)
def test_stray_double_precision(advise_on, floats, converting, doubles_busy, stored, found):
    def change(r):
        doubles = 32 * 0.3 * 132 * r["sm__cycles_elapsed.avg"]
        return {
            **{name: 10 for name in r if name.endswith(BUSY)},
            "smsp__inst_executed.sum": doubles / 8,
            "smsp__thread_inst_executed.sum": doubles * 4,
            "sm__inst_executed_pipe_xu" + BUSY: converting,
            "sm__pipe_fp64_cycles_active" + BUSY: doubles_busy,
            DOUBLES: doubles,
            FLOATS: floats * doubles,
            STORED_BYTES: 32 * stored * r[STORES],
        }

    advice = advise_on(with_counters(recording("no_reuse", "twin"), change))
    assert ("double_precision" in ids(advice)) == found


@pytest.mark.parametrize(("stores_per_load", "found"), [(0.5, True), (0.002, False)])
def test_a_sum_that_is_kept_in_global_memory(advise_on, stores_per_load, found):
    """The recorded product keeps its sum in a register, and is the twin of the changed one."""

    def change(r):
        stores = stores_per_load * r[LOADS]
        slower = 1 + stores_per_load
        amounts = ("gpu__time_duration.sum", WAVEFRONTS, "sm__inst_executed_pipe_lsu.sum")
        return {
            **{name: slower * r[name] for name in amounts},
            **{
                name: r[name] / slower
                for name in r
                if name.endswith(BUSY) and "l1tex" not in name and "lsu" not in name
            },
            STORES: stores,
            STORED_BYTES: 128 * stores,
            "l1tex__t_sectors_pipe_lsu_mem_global_op_st.sum": 4 * stores,
        }

    advice = advise_on(with_counters(recording("no_reuse"), change))
    assert ("repeated_store" in every_id(advice)) == found
    for finding in (f for f in advice["findings"] if f["id"] == "repeated_store"):
        assert finding["gain_us"] == pytest.approx(advice["summary"]["recorded_us"] / 3, rel=0.2)


def test_a_tile_also_removes_the_cost_of_strided_reads(advise_on):
    """Reads that take 16 passes each make the product 16 times slower, but not its tiled twin."""

    def change(r):
        sectors = "l1tex__t_sectors_pipe_lsu_mem_global_op_ld.sum"
        return {
            **{name: r[name] / 16 for name in r if name.endswith(BUSY) and "l1tex" not in name},
            **{name: 16 * r[name] for name in ("gpu__time_duration.sum", WAVEFRONTS)},
            "l1tex__throughput" + BUSY: 96,
            sectors: 16 * r[LOADS],
        }

    trace = with_counters(recording("no_reuse"), change)
    twin = launches(recording("no_reuse", "twin"))[-1]["dur"]
    kernel = advise_on(trace)["kernels"][0]
    assert kernel["remedy"] == "no_reuse"
    assert 16 * launches(trace)[-1]["dur"] / kernel["speedup"] == pytest.approx(twin, rel=0.3)


@pytest.mark.parametrize(("grids", "counted"), [(range(2100, 2200), 100), ([2199, 3000], 1)])
def test_a_reading_stands_for_like_grids_if_a_kernel_has_many(advise_on, grids, counted):
    read, unread = read_and_unread(recording("uncoalesced"))
    trace = in_turn((read, 1244), *[(unread, 1244)] * (len(grids) - 1))
    for launch, blocks in zip(launches(trace), grids, strict=True):
        launch["args"]["grid"] = [blocks, 1, 1]
    kernels = advise_on(trace)["kernels"]
    assert [k["launches"] for k in kernels if k.get("remedy") == "uncoalesced"] == [counted]


class TestOnATimeline:
    """Kernels without counters, on 100 SMs like an H100's."""

    @staticmethod
    def advise_on(program, tmp_path, threads=256, registers=32):
        trace = program.trace()
        trace["deviceProperties"][0].update(computeMajor=9, computeMinor=0)
        for launch in launches(trace):
            launch["args"].update({"block": [threads, 1, 1], "registers per thread": registers})
        (tmp_path / "t.json").write_text(json.dumps(trace))
        return advise(tmp_path / "t.json")

    def test_a_faster_kernel_that_nothing_waits_for_saves_nothing(self, tmp_path):
        program = Program()
        for _ in range(5):
            program.launch(1000, stream=100, blocks=10)
            program.copy("HtoD", 100 << 20, stream=101)
            program.sync()
        advice = self.advise_on(program, tmp_path)
        assert "small_grid" not in ids(advice)
        assert advice["kernels"][0]["remedy"] == "small_grid"
        assert advice["kernels"][0]["remark"].endswith("the run would hardly be shorter")

    @pytest.mark.parametrize(("streams", "found"), [([LEGACY] * 8, True), (range(100, 108), False)])
    def test_small_grids_that_run_together_fill_the_gpu(self, tmp_path, streams, found):
        program = Program()
        for stream in streams:
            program.launch(1000, stream=stream, blocks=12)
        program.sync()
        assert ("small_grid" in ids(self.advise_on(program, tmp_path))) == found

    @pytest.mark.parametrize(("blocks", "found"), [(100, False), (104, True), (1004, False)])
    def test_a_wasteful_last_wave(self, tmp_path, blocks, found):
        program = Program()
        program.launch(1000, blocks=blocks)
        program.sync()
        findings = self.advise_on(program, tmp_path, threads=1024, registers=64)["findings"]
        assert ["last wave is only 4% full" in f["evidence"] for f in findings] == [True] * found

    @pytest.mark.parametrize(
        ("threads", "registers", "limiter", "warps"),
        [(256, 32, "threads", 64), (32, 32, "blocks", 32), (1024, 40, "registers", 32)],
    )
    def test_limiters(self, tmp_path, threads, registers, limiter, warps):
        program = Program()
        program.launch(1000)
        occupancy = self.advise_on(program, tmp_path, threads, registers)["kernels"][0]["occupancy"]
        assert (occupancy["limiter"], occupancy["warps"]) == (limiter, warps)

    def test_a_narrow_kernel_beside_copies_is_assumed_not_to_wait(self, tmp_path):
        program = Program()
        program.launch(6000, stream=100, blocks=16)
        for _ in range(16):
            program.copy("HtoD", 1 << 20, stream=101)
        program.sync()
        finding = self.advise_on(program, tmp_path)["findings"][0]
        assert (finding["id"], finding["less_certain"]) == ("small_grid", True)
        assert "kernel does not wait for the copies" in finding["assumption"]

    @pytest.mark.parametrize(
        ("names", "ending"),
        [("aa", "limit."), ("abcd", "is in b, c, d."), ("abcdef", "is in b, c, d and 2 more.")],
    )
    def test_other_kernels_with_the_fault_are_named(self, tmp_path, names, ending):
        program = Program()
        for i, name in enumerate(names):
            program.launch(1000 - i, blocks=10 + i, name=name)
        program.sync()
        assert self.advise_on(program, tmp_path)["findings"][0]["evidence"].endswith(ending)

    @pytest.mark.parametrize(
        ("blocks", "found"), [(4000, "occupancy"), (1000, "occupancy"), (40, "small_grid")]
    )
    def test_blocks_of_one_thread(self, tmp_path, blocks, found):
        program = Program()
        program.launch(1000, blocks=blocks)
        program.sync()
        assert ids(self.advise_on(program, tmp_path, threads=1)) == [found]

    @pytest.mark.parametrize(
        ("blocks", "threads", "registers", "remark"),
        [
            (1, 1, 32, "runs as one warp"),
            (100_000, 256, 200, "only 8 of its 64 warps, because of registers"),
        ],
    )
    def test_a_shape_with_no_remedy_gets_a_remark(
        self, run, tmp_path, blocks, threads, registers, remark
    ):
        program = Program()
        program.launch(1000, blocks=blocks)
        program.sync()
        assert "remedy" not in self.advise_on(program, tmp_path, threads, registers)["kernels"][0]
        assert remark in run("interlace", "advise", tmp_path / "t.json").stdout
