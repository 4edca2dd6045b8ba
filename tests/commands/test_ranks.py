"""Jobs of many ranks. A predicted gain is held against a simulation of the fixed job."""

import json
import random
import sqlite3

import pytest
from jobs import ALL_GATHER, ALL_REDUCE, SEND_RECEIVE, SIDE, Job
from timelines import advise, every_id, ids


def finding(advice, name):
    [found] = (each for each in advice["findings"] if each["id"] == name)
    return found


def column(advice, key):
    return [rank[key] for rank in advice["ranks"]]


def assert_replays(advice):
    summary = advice["summary"]
    assert summary["replayed_us"] == pytest.approx(summary["recorded_us"], rel=0.005)


def plain(slow=None, transfer=500, name=ALL_REDUCE, jitter=0):
    """Returns a step that computes and then communicates. `slow` maps ranks to their extra time."""

    def step(rank):
        noise = random.Random(rank.step).uniform(0, jitter)
        rank.compute(1000, "norm")
        rank.compute(4000 + round(noise) + (slow or {}).get(rank.number, 0))
        yield from rank.collective(transfer, name)

    return step


def bucketed(slow=None):
    """Returns a step of DistributedDataParallel, which reduces buckets beside the backward pass."""

    def step(rank):
        for _ in range(8):
            rank.compute(1000 + (slow or {}).get(rank.number, 0))
            yield from rank.collective(100, stream=SIDE)
        rank.join()
        rank.compute(500, "adam")

    return step


# ---- Communication and computation ----


@pytest.mark.parametrize(
    ("name", "communicates"),
    [
        (ALL_REDUCE, True),
        ("ncclKernel_AllGather_RING_LL_Sum_int8_t(ncclDevComm*, unsigned long, ncclWork*)", True),
        ("ncclAllReduceRingLLKernel_sum_f32(ncclColl)", True),
        ("ncclSymkDevKernel_AllReduce_AGxLL_R_sum_bf16(ncclSymkDevWorkArgs4K)", True),
        ("_Z22ncclDevKernel_SendRecv24ncclDevKernelArgsStorageILm4096EE", True),
        ("ncclDevKernel_Generic_4(ncclDevKernelArgsStorage<4096ul>)", True),
        ("void rcclGenericKernel<1, false>(ncclDevKernelArgsStorage<4096ul>)", True),
        ("rccl_main_kernel(ncclDevComm*, unsigned long, ncclWork*)", True),
        ("mscclKernel_Sum_float_LL(ncclDevComm*, mscclAlgo*, mscclWork*)", True),
        ("void vllm::cross_device_reduce_1stage<__nv_bfloat16, 2>(vllm::RankData*, int)", True),
        ("_ZN4vllm26cross_device_reduce_2stageI6__halfLi8EEEvPNS_8RankDataE", True),
        ("void (anonymous namespace)::two_shot_all_reduce_kernel_inplace<float, 16>(int)", True),
        ("void tensorrt_llm::kernels::oneShotAllReduceKernel<float, 8>(AllReduceParams)", True),
        ("void gemm<cross_device_reduce_1stage_epilogue>(float*)", False),
        ("pack_for_ncclKernel(float*)", False),
        ("fused_gemm(float*, ncclDevKernelArgs)", False),
        ("AllReduceKernel(float*)", False),
    ],
)
def test_communication_is_known_by_the_kernel_name(tmp_path, name, communicates):
    advice = advise(Job(2, plain(transfer=5000, name=name)).save(tmp_path)[0])
    assert advice["summary"]["exposed_communication_us"] == 50_000 * communicates
    assert ids(advice) == ["exposed_communication"] * communicates
    assert ("GPU is already the limit" in advice["verdict"]) != communicates
    if communicates:  # The run for counters skips the same kernels, and would hang otherwise.
        [kernel] = (kernel for kernel in advice["kernels"] if kernel["name"] == name)
        assert "may wait on" in kernel["remark"]


@pytest.mark.parametrize("transfer", [2000, 5000, 20_000])
def test_overlap_gains_what_sending_in_pieces_does(tmp_path, transfer):
    def in_pieces(rank):
        for _ in range(10):
            rank.compute(500)
            yield from rank.collective(transfer / 10, stream=SIDE)
        rank.join()

    before, after = Job(2, plain(transfer=transfer)), Job(2, in_pieces)
    found = finding(advise(*before.save(tmp_path)), "exposed_communication")
    assert found["gain_us"] == pytest.approx(before.length - after.length, rel=0.02)
    assert not found["less_certain"]


def test_one_rank_alone_cannot_tell_waiting_from_transfer(tmp_path):
    found = finding(advise(Job(2, plain({1: 3000})).save(tmp_path)[0]), "exposed_communication")
    assert found["less_certain"]
    assert "other ranks" in found["assumption"]


def test_overlapped_communication_is_not_exposed(tmp_path):
    advice = advise(*Job(4, bucketed()).save(tmp_path))
    assert advice["summary"]["exposed_communication_us"] == 10 * 100
    assert (ids(advice), advice["summary"]["limit"]) == ([], "gpu")


def test_communication_with_nothing_to_hide_behind_is_the_limit(tmp_path):
    advice = advise(*Job(2, lambda rank: rank.collective(1000)).save(tmp_path))
    assert (ids(advice), advice["summary"]["limit"]) == ([], "communication")
    assert advice["verdict"].startswith("Communication is the limit")


@pytest.mark.parametrize(
    ("name", "operator", "code"),
    [
        (ALL_REDUCE, "DistributedDataParallel.forward", "register_comm_hook"),
        (ALL_REDUCE, "AddmmBackward0", "all_reduce(sent, async_op=True)"),
        (ALL_REDUCE, "aten::mm", "all_reduce(sent, async_op=True)"),
        ("ncclDevKernel_Broadcast_RING_LL", "DistributedDataParallel.forward", "async_op=True"),
        (ALL_GATHER, "FSDP::pre_forward", "set_modules_to_forward_prefetch"),
        (ALL_GATHER, "FullyShardedDataParallel.forward", "forward_prefetch=True"),
        (ALL_GATHER, "aten::mm", "all_gather_into_tensor"),
        (SEND_RECEIVE, "aten::mm", "all_to_all_single"),
    ],
)
def test_the_fix_fits_the_collective_and_the_program(tmp_path, name, operator, code):
    job = Job(2, plain(transfer=3000, name=name))
    for each in ("aten::mm", operator):
        job.ranks[0].add("cpu_op", each, 0, 1)
    found = finding(advise(*job.save(tmp_path)), "exposed_communication")
    assert code in found["code"]["pytorch"]
    assert "model =" not in found["code"]["pytorch"]
    assert "fully_shard(" not in found["code"]["pytorch"]
    assert ("gradients" in found["fix"]) == (name == ALL_REDUCE and operator != "aten::mm")


def test_a_jax_program_gets_xlas_flags(tmp_path):
    def step(rank):
        rank.compute(1000, "loop_add_fusion")
        yield from rank.collective(1000)

    found = finding(advise(*Job(2, step).save(tmp_path)), "exposed_communication")
    assert "latency_hiding_scheduler" in found["code"][found["framework"]]


# ---- Stragglers ----


def test_waiting_is_told_from_transfer(run, tmp_path):
    paths = Job(3, plain({1: 3000})).save(tmp_path)
    advice = advise(*reversed(paths))
    assert column(advice, "rank") == [0, 1, 2]
    assert column(advice, "waiting_us") == [30_000, 0, 30_000]
    assert column(advice, "transfer_us") == [5000] * 3
    assert column(advice, "last_arrivals") == [0, 10, 0]
    assert advice["summary"]["exposed_communication_us"] == 35_000
    assert finding(advice, "exposed_communication")["gain_us"] < 5000
    lines = run("interlace", "advise", *paths).stdout.splitlines()
    assert any(line.startswith("rank 1 ") and line.endswith("10 of 10") for line in lines)
    assert max(map(len, lines)) <= 100


@pytest.mark.parametrize("size", [2, 5, 70])
@pytest.mark.parametrize(("step", "extra"), [(plain, 3000), (bucketed, 400)])
def test_a_slow_gpu_is_named_with_its_kernel(tmp_path, size, step, extra):
    before, after = Job(size, step({1: extra})), Job(size, step())
    advice = advise(*before.save(tmp_path))
    found = finding(advice, "straggler")
    assert_replays(advice)
    assert found["gain_us"] == pytest.approx(before.length - after.length, rel=0.02)
    assert "is rank 1." in found["evidence"]
    assert "gemm, which took longer" in found["evidence"]
    assert found["places"][0]["rank"] == 1


def test_extra_kernels_are_named(tmp_path):
    def step(rank):
        if rank.number == 0:
            rank.compute(2000, "histogram")
        yield from plain()(rank)

    found = finding(advise(*Job(3, step).save(tmp_path)), "straggler")
    assert "histogram, which it ran more often" in found["evidence"]


def stalling(stall):
    def step(rank):
        stall(rank)
        yield from plain()(rank)
        rank.sync()

    return step


def test_a_stalled_host_is_named_with_its_work(tmp_path):
    def stall(rank):
        if rank.number == 2 and rank.step % 3 == 1:
            rank.work(9000, "write_log")

    advice = advise(*Job(4, stalling(stall)).save(tmp_path))
    found = finding(advice, "straggler")
    assert found["gain_us"] == pytest.approx(27_000, rel=0.02)
    assert "is rank 2." in found["evidence"]
    assert found["places"][0]["text"].startswith("write_log, before")
    # The same stall is host_bound's too, which frees the other ranks, and is not counted twice.
    assert finding(advice, "host_bound")["gain_us"] == pytest.approx(27_000, rel=0.02)
    assert advice["summary"]["combined_gain_us"] < 27_000 + 10 * 500


def test_a_slow_call_is_named(tmp_path):
    def stall(rank):
        if rank.number == 1 and rank.step > 0:
            rank.call("cudaMalloc", rank.now + 4000)

    found = finding(advise(*Job(3, stalling(stall)).save(tmp_path)), "straggler")
    assert found["places"][0]["call"] == "cudaMalloc"
    assert "inside CUDA calls" in found["evidence"]


def test_ranks_that_take_turns_share_the_blame(tmp_path):
    def stall(rank):
        if rank.step % 4 == rank.number and rank.step > 0:
            rank.work(5000, "gc")

    found = finding(advise(*Job(4, stalling(stall)).save(tmp_path)), "straggler")
    assert found["gain_us"] == pytest.approx(45_000, rel=0.02)
    assert "33% of the delay" in found["evidence"]


def test_a_fix_on_a_rank_that_waits_anyway_gains_nothing(tmp_path):
    def step(rank):
        if rank.number == 0:
            rank.work(2000, "load")
        yield from plain({1: 4000})(rank)
        rank.sync()

    paths = Job(2, step).save(tmp_path)
    assert "host_bound" in every_id(advise(paths[0]))
    assert "host_bound" not in every_id(advise(*paths))


def two_dimensions(slow):
    """Tensor parallelism pairs neighbours, and data parallelism every second rank."""

    def step(rank):
        pair = rank.number // 2 * 2
        for _ in range(3):
            rank.compute(1000 + slow.get(rank.number, 0))
            yield from rank.collective(100, group=[pair, pair + 1])
        yield from rank.collective(300, group=range(rank.number % 2, 6, 2))

    return step


@pytest.mark.parametrize("names_groups", [False, True])
def test_the_blame_follows_a_delay_through_several_groups(tmp_path, names_groups):
    before = Job(6, two_dimensions({3: 700}), names_groups=names_groups)
    advice = advise(*before.save(tmp_path))
    found = finding(advice, "straggler")
    assert_replays(advice)
    assert column(advice, "waiting_us") == [21_000] * 3 + [0] + [21_000] * 2
    assert column(advice, "clock_shift_us") == [0] * 6
    assert "is rank 3." in found["evidence"]
    assert "of the delay" not in found["evidence"]
    after = Job(6, two_dimensions({}))
    assert found["gain_us"] == pytest.approx(before.length - after.length, rel=0.02)


def test_named_groups_stay_apart_when_they_end_together(tmp_path):
    def step(rank):
        first = rank.number < 2
        rank.compute(1000 if first else 3000)
        yield from rank.collective(3000 if first else 1000, group=[0, 1] if first else [2, 3])

    advice = advise(*Job(4, step, names_groups=True).save(tmp_path))
    assert column(advice, "waiting_us") == [0] * 4
    assert column(advice, "matched") == [10] * 4


def test_the_bubble_of_a_pipeline_is_waiting_but_no_straggler(tmp_path):
    def step(rank):
        def exchange(other):
            if 0 <= other < 3:
                yield from rank.collective(50, SEND_RECEIVE, [rank.number, other])

        yield from exchange(rank.number - 1)
        rank.compute(1000, "forward")
        yield from exchange(rank.number + 1)
        yield from exchange(rank.number + 1)
        rank.compute(2000, "backward")
        yield from exchange(rank.number - 1)

    advice = advise(*Job(3, step).save(tmp_path))
    assert_replays(advice)
    assert column(advice, "matched") == [20, 40, 20]
    assert min(column(advice, "waiting_us")) > 50_000
    assert (ids(advice), advice["summary"]["limit"]) == ([], "communication")


def test_a_slow_partner_in_an_exchange_is_a_straggler(tmp_path):
    advice = advise(*Job(2, plain({0: 2000}, name=SEND_RECEIVE)).save(tmp_path))
    assert finding(advice, "straggler")["gain_us"] == pytest.approx(20_000, rel=0.02)


def test_collectives_queued_in_opposite_orders_replay(tmp_path):
    job = Job(2, lambda rank: iter(()), steps=0)
    for rank in job.ranks:
        for step in range(10):
            kernels = [(ALL_REDUCE, 7, 300 * rank.number), (ALL_GATHER, SIDE, 200)]
            for name, stream, late in kernels[:: 1 if rank.number else -1]:
                rank.launch(stream)
                rank.run(name, 1000 * step + 100 + late, 1000 * step + 900, stream)
        rank.sync()
    advice = advise(*job.save(tmp_path))
    assert_replays(advice)
    assert column(advice, "waiting_us") == [3000, 0]


def test_missing_ranks_do_not_hide_the_straggler(tmp_path):
    paths = Job(8, plain({5: 3000})).save(tmp_path)
    found = finding(advise(paths[2], paths[5]), "straggler")
    assert "is rank 5." in found["evidence"]
    assert found["gain_us"] == pytest.approx(30_000, rel=0.02)
    assert "straggler" not in ids(advise(paths[2], paths[3]))


@pytest.mark.parametrize("as_folder", [False, True])
def test_several_cycles_of_a_rank_are_one_gpu(run, tmp_path, as_folder):
    job = Job(2, plain({1: 3000}))
    for cycle in range(3):
        for number, path in enumerate(job.save(tmp_path)):
            path.rename(tmp_path / f"rank{number}_cycle{cycle}.json")
            job.shift(number, 300_000)
    paths = [tmp_path] if as_folder else sorted(tmp_path.iterdir())
    advice = advise(*paths)
    assert column(advice, "rank") == [0, 1]
    assert "of the delay" not in finding(advice, "straggler")["evidence"]
    assert any("interlace compare); 4 are left out" in note for note in advice["warnings"])
    assert "on 2 GPUs" in run("interlace", "advise", *paths).stdout


def test_a_file_that_is_named_twice_is_read_once(tmp_path):
    [path] = Job(1, plain()).save(tmp_path, distributedInfo={})
    advice = advise(path, f"{tmp_path}/./{path.name}", tmp_path)
    assert advice["summary"]["kernels"] == 30
    assert any("read only once; 2 are left out" in note for note in advice["warnings"])


@pytest.mark.parametrize("has_calls", [True, False])
def test_one_process_may_drive_all_gpus(tmp_path, has_calls):
    events = []
    for rank in Job(3, plain({2: 3000})).ranks:
        for event in rank.events:
            arguments = event["args"]
            arguments.update(
                device=rank.number, correlation=3 * arguments["correlation"] + rank.number
            )
            if has_calls or event["cat"] == "kernel":
                events.append({**event, "tid": rank.number})
    (tmp_path / "t").write_text(json.dumps(events))
    advice = advise(tmp_path / "t")
    found = finding(advice, "straggler")
    assert_replays(advice)
    assert "GPU 2." in found["evidence"]
    assert found["gain_us"] == pytest.approx(30_000, rel=0.02)


def test_compare_needs_the_other_ranks_to_see_a_straggler_fixed(run, tmp_path):
    def as_one_file(job, name, count):
        events = [
            {**event, "args": {**event["args"], "process": rank.number}}
            for rank in job.ranks[:count]
            for event in rank.events
        ]
        (tmp_path / name).write_text(json.dumps(events))
        return tmp_path / name

    before = as_one_file(Job(2, plain({1: 3000})), "before", 2)
    for count in (1, 2):
        after = as_one_file(Job(2, plain()), "after", count)
        fixed = json.loads(run("interlace", "compare", "--json", before, after).stdout)["fixed"]
        assert ("straggler" in fixed) == (count == 2)


# ---- Clocks ----


@pytest.mark.parametrize("skew", [40, -700, 7000, 31_000, -3e6])
@pytest.mark.parametrize("jitter", [0, 2000])
def test_skew_between_hosts_is_found(tmp_path, skew, jitter):
    job = Job(4, plain({1: 3000}, jitter=jitter))
    job.shift(2, skew)
    job.shift(3, skew)
    advice = advise(*job.save(tmp_path))
    assert column(advice, "waiting_us") == pytest.approx([30_000, 0, 30_000, 30_000], abs=1)
    if abs(skew) < job.length:
        assert column(advice, "clock_shift_us") == pytest.approx([0, 0, -skew, -skew], abs=0.1)
        assert any("clocks" in note for note in advice["warnings"]) == (abs(skew) > 1000)


@pytest.mark.parametrize(("skew", "jitter"), [(0, 0), (0, 2000), (12_000, 2000)])
def test_traces_may_cover_different_steps(tmp_path, skew, jitter):
    job = Job(2, plain({1: 3000}, jitter=jitter), steps=12)
    for rank, steps in zip(job.ranks, (range(9), range(3, 12)), strict=True):
        rank.events = [e for e in rank.events if e["step"] in steps and e["cat"] == "kernel"]
    job.shift(1, skew)
    advice = advise(*job.save(tmp_path))
    assert column(advice, "clock_shift_us") == pytest.approx([0, -skew], abs=0.1)
    assert column(advice, "matched") == [6, 6]
    assert column(advice, "waiting_us") == pytest.approx([18_000, 0], abs=1)
    assert any("6 of 18 communication kernels" in note for note in advice["warnings"])


def test_a_rank_is_not_idle_outside_its_trace(tmp_path):
    job = Job(4, stalling(lambda rank: None), steps=13)
    for rank in job.ranks:
        steps = range(3, 13) if rank.number else range(10)
        rank.events = [e for e in rank.events if e["step"] in steps]
    advice = advise(*job.save(tmp_path))
    assert advice["summary"]["busy_share"] > 0.99
    assert "host_bound" not in every_id(advice)


def test_the_time_before_a_trace_begins_is_no_host_work(tmp_path):
    def step(rank):
        rank.work(3000 * (rank.number == 0), "load")
        yield from plain()(rank)
        rank.sync()

    job = Job(4, step, steps=13)
    for rank in job.ranks[1:]:
        rank.events = [e for e in rank.events if e["step"] >= 3]
    leads = advise(*job.save(tmp_path))["findings"]
    [found] = (
        f for lead in leads for f in (lead, *lead["alternatives"]) if f["id"] == "host_bound"
    )
    assert found["gain_us"] == pytest.approx(30_000, rel=0.01)
    assert "workers" not in found["assumption"]


def test_noisy_ends_and_lost_records_still_match(tmp_path):
    job = Job(8, plain({6: 3000}, jitter=2000), steps=40)
    noise = random.Random(1)
    for rank in job.ranks:
        for event in rank.events:
            event["dur"] -= noise.uniform(0, 30) * (event["name"] == ALL_REDUCE)
        rank.events = [
            e for e in rank.events if e["name"] != ALL_REDUCE or e["step"] != 3 * rank.number
        ]
        job.shift(rank.number, 20_000 * (rank.number // 4))
    advice = advise(*job.save(tmp_path))
    assert column(advice, "matched") == [39] * 8
    assert column(advice, "clock_shift_us") == pytest.approx([0] * 4 + [-20_000] * 4, abs=30)
    assert "is rank 6." in finding(advice, "straggler")["evidence"]


def test_unrelated_ranks_keep_their_clocks(tmp_path):
    def step(rank):
        rank.compute(random.Random(f"{rank.number // 2} {rank.step}").randrange(2000, 9000))
        yield from rank.collective(300, group=[rank.number, rank.number ^ 1])

    paths = Job(4, step, steps=60).save(tmp_path)
    assert column(advise(paths[0], paths[2]), "clock_shift_us") == [0, 0]


def test_a_recording_has_the_rank_in_the_name_of_its_process(tmp_path):
    job = Job(2, plain({1: 3000}))
    for rank in job.ranks:
        name = {"name": f"python, rank {rank.number + 40}", "process": 0}
        rank.events.append({"ph": "M", "name": "process_name", "pid": 1, "args": name})
    assert column(advise(*job.save(tmp_path, distributedInfo={})), "rank") == [40, 41]


def test_base_times_align_traces(tmp_path):
    job = Job(2, plain({1: 3000}), steps=2)
    job.shift(1, -2e6)
    first, second = job.save(tmp_path, baseTimeNanoseconds=10**18)
    second.write_text(second.read_text().replace(str(10**18), str(10**18 + 2 * 10**9)))
    advice = advise(first, second)
    assert (column(advice, "waiting_us"), column(advice, "clock_shift_us")) == ([6000, 0], [0, 0])


def test_session_starts_align_nsight_exports(tmp_path):
    for rank, session in zip(Job(2, plain({1: 3000}), steps=2).ranks, (0, 4000), strict=True):
        database = sqlite3.connect(tmp_path / f"node{rank.number}.sqlite")
        database.executescript(
            f"""create table StringIds(id, value);
            create table CUPTI_ACTIVITY_KIND_KERNEL(start, end, streamId, demangledName);
            create table TARGET_INFO_SESSION_START_TIME(utcEpochNs);
            insert into StringIds values (0, 'gemm'), (1, '{ALL_REDUCE}');
            insert into TARGET_INFO_SESSION_START_TIME values ({10**18 - 1000 * session});"""
        )
        for event in rank.events:
            start = 1000 * (event["ts"] + session)
            row = (start, start + 1000 * event["dur"], event["name"] == ALL_REDUCE)
            if event["cat"] == "kernel":
                database.execute("insert into CUPTI_ACTIVITY_KIND_KERNEL values (?, ?, 7, ?)", row)
        database.commit()
        database.close()
    advice = advise(*sorted(tmp_path.iterdir()))
    assert column(advice, "waiting_us") == [6000, 0]
    assert column(advice, "label") == ["node0.sqlite", "node1.sqlite"]


# ---- More ranks than fit in memory ----


def advise_in_little_memory(run, *arguments):
    result = run("interlace", "advise", "--json", *arguments, env={"INTERLACE_REPLAY_MIB": "0.07"})
    advice = json.loads(result.stdout)
    assert 2 <= sum(column(advice, "replayed")) <= 4
    return advice


@pytest.mark.parametrize("window", [[], ["--window", "0:50ms"]])
def test_figures_stay_exact_when_few_ranks_are_replayed(run, tmp_path, window):
    job = Job(24, stalling(lambda rank: rank.work(3000 * (rank.number == 13), "load")))
    job.shift(20, 900)
    paths = job.save(tmp_path)
    whole, part = advise(*window, *paths), advise_in_little_memory(run, *window, *paths)
    assert_replays(part)
    for key in ("kernels", "kernel_sum_us", "gpu_busy_us", "exposed_communication_us"):
        assert part["summary"][key] == pytest.approx(whole["summary"][key])
    assert column(part, "waiting_us") == pytest.approx(column(whole, "waiting_us"))
    found = finding(part, "straggler")
    assert found["gain_us"] == pytest.approx(finding(whole, "straggler")["gain_us"], rel=0.01)
    assert (found["places"][0]["rank"], found["places"][0]["text"][:4]) == (13, "load")
    assert any("INTERLACE_REPLAY_MIB" in note for note in part["warnings"])


def test_late_ranks_count_even_if_they_are_not_replayed(run, tmp_path):
    def stall(rank):
        rank.work(5000 * (rank.number == rank.step > 0), "gc")

    advice = advise_in_little_memory(run, *Job(12, stalling(stall)).save(tmp_path))
    assert finding(advice, "straggler")["gain_us"] == pytest.approx(45_000, rel=0.02)


def test_a_rank_with_an_error_is_replayed(run, tmp_path):
    job = Job(24, plain())
    job.ranks[9].add("cuda_runtime", "cudaDeviceSynchronize", job.length, job.length, result=700)
    assert advise_in_little_memory(run, *job.save(tmp_path))["first_error"]["code"] == 700


# ---- The launcher's rank ----


@pytest.mark.parametrize(
    ("variables", "rank"),
    [
        ({"RANK": "5"}, 5),
        ({"RANK": "5", "LOCAL_RANK": "1", "SLURM_PROCID": "2"}, 5),
        ({"RANK": "5", "OMPI_COMM_WORLD_RANK": "2"}, 2),
        ({"RANK": "major", "LOCAL_RANK": "1", "PMI_RANK": "3"}, 3),
    ],
)
def test_the_rank_in_a_file_name_is_torchruns(run, tmp_path, variables, rank):
    run("interlace", "run", "--report", tmp_path / "r%r.json", "--", "true", env=variables)
    assert [path.name for path in tmp_path.iterdir()] == [f"r{rank}.json"]
