/* These tests cover how transports are chosen, and what each must promise. */
#include <dirent.h>
#include <signal.h>
#include <stdio.h>
#include <sys/resource.h>
#include <unistd.h>

#include "ranks/ranks.h"

#ifdef WITH_MOCK
#include "mock_driver/mock_driver.h"
#endif

enum { MAX_RANKS = 16 };

static il_halo_transport transport_to(il_halo *halo, int other) {
    il_halo_transport transport;
    assert_ok(il_halo_read_transport(halo, other, &transport));
    return transport;
}

static int next_rank(void) {
    return (rank + 1) % ranks;
}

/* Returns the next rank's value. */
static int from_next_rank(int value) {
    int values[MAX_RANKS];
    assert_true(ranks <= MAX_RANKS);
    MPI_Allgather(&value, 1, MPI_INT, values, 1, MPI_INT, MPI_COMM_WORLD);
    return values[next_rank()];
}

/* Three exchanges use both slots of a direct link, and one of them twice. */
static void assert_works(ring *r) {
    for (uint64_t step = 1; step <= 3; step++) {
        stamp_ring(r, step);
        assert_ok(il_halo_exchange(r->halo, r->fields, stream));
        assert_ring_filled(r, step);
    }
    assert_int_equal(transport_to(r->halo, next_rank()),
                     from_next_rank((int)transport_to(r->halo, (rank + ranks - 1) % ranks)));
}

static void assert_ring_takes(il_halo_transport named, il_halo_transport expected) {
    ring_transport = named;
    ring r = open_ring((il_halo_options){.strategy = IL_HALO_NOTIFIED});
    if (transport_to(r.halo, next_rank()) != expected)
        fail_msg("expected transport %d to rank %d, but got %s", (int)expected, next_rank(),
                 il_halo_explain(r.halo));
    assert_true(halo_plan_of(r.halo).neighbours[expected] > 0);
    assert_works(&r);
    close_ring(&r);
}

static bool holds_here_and_next(bool condition) {
    return from_next_rank(condition) && condition;
}

TEST(a_named_transport_is_used_where_it_joins_two_ranks_and_host_mpi_elsewhere) {
    const bool gpus = holds_here_and_next(device_info.kind == IL_DEVICE_CUDA);
    const bool aware =
        holds_here_and_next(device_info.kind != IL_DEVICE_HOST && MPIX_Query_cuda_support());
    assert_ring_takes(IL_HALO_HOST_MPI, IL_HALO_HOST_MPI);
    assert_ring_takes(IL_HALO_NODE, IL_HALO_NODE);
    assert_ring_takes(IL_HALO_PEER, gpus ? IL_HALO_PEER : IL_HALO_HOST_MPI);
    assert_ring_takes(IL_HALO_DEVICE_MPI, aware ? IL_HALO_DEVICE_MPI : IL_HALO_HOST_MPI);
#ifdef WITH_MOCK
    assert_int_equal(requests_in_device_memory() > 0, on_mock_driver);
#endif
}

TEST(one_end_can_name_the_transport_and_ends_that_differ_take_host_mpi) {
    if (ranks == 1)
        skip();
    const bool touches_first = rank == 0 || next_rank() == 0;
    assert_ring_takes(rank == 0 ? IL_HALO_AUTO_TRANSPORT : IL_HALO_NODE, IL_HALO_NODE);
    assert_ring_takes(rank == 0 ? IL_HALO_PEER : IL_HALO_NODE,
                      touches_first ? IL_HALO_HOST_MPI : IL_HALO_NODE);
}

TEST(commit_times_the_transports_that_could_serve) {
    ring_transport = IL_HALO_AUTO_TRANSPORT;
    ring r = open_ring((il_halo_options){0});
    const il_halo_plan plan = halo_plan_of(r.halo);
    /* A rank that sends to itself has asked for MPI. */
    assert_int_equal(plan.transport_measured_seconds[IL_HALO_NODE] > 0, ranks > 1);
    assert_int_equal(strstr(il_halo_explain(r.halo), "adding node: predicted") != NULL, ranks > 1);
    for (il_halo_transport t = IL_HALO_DEVICE_MPI; t <= IL_HALO_PEER; t++) {
        const double seconds = plan.transport_measured_seconds[t];
        assert_int_equal(plan.transport_predicted_seconds[t] > 0, seconds > 0);
        assert_true(plan.neighbours[t] == 0 || seconds > 0);
        assert_true(seconds == 0 || plan.transport_measured_seconds[IL_HALO_HOST_MPI] > 0);
    }
    assert_works(&r);
    close_ring(&r);
}

/* Gives a mesh in which the last rank sends `count` words to rank 0, and nothing comes back. */
static il_halo *commit_one_way(il_device *on, size_t count, il_halo_options options) {
    il_halo *halo;
    size_t *list = calloc(2 * count, sizeof *list);
    assert_non_null(list);
    for (size_t i = 0; i < 2 * count; i++)
        list[i] = i;
    options.size = sizeof options;
    options.cells[0] = 2 * count;
    options.timeout_seconds = 60;
    options.self_through_mpi = 1;
    assert_ok(il_halo_create_mesh(on, MPI_COMM_WORLD, &options, &halo));
    assert_ok(il_halo_add_field(halo, IL_FIELD(.element_bytes = sizeof(uint64_t))));
    if (rank == ranks - 1)
        assert_ok(il_halo_add_neighbour(halo, IL_NEIGHBOUR(.send = list, .send_count = count)));
    if (rank == 0)
        assert_ok(
            il_halo_add_neighbour(halo, IL_NEIGHBOUR(.receive = list + count,
                                                     .receive_count = count, .rank = ranks - 1)));
    assert_ok(il_halo_commit(halo));
    free(list);
    return halo;
}

/* At this device's rate, the model has the other strategies displace a kernel for 27 s. */
TEST(a_halo_that_overlaps_kernels_takes_the_strategy_that_leaves_them_the_gpu) {
    il_device *slow_bus;
    assert_ok(il_sim_open(IL_SIM_OPTIONS(.download_bytes_per_second = 300), &slow_bus));
    il_halo *halo = commit_one_way(
        slow_bus, 1024, (il_halo_options){.start_at_once = 1, .transport = IL_HALO_HOST_MPI});
    assert_int_equal(halo_plan_of(halo).strategy, IL_HALO_NOTIFIED);
    assert_ok(il_halo_destroy(halo));
    assert_ok(il_device_close(slow_bus));
}

enum { STEPS = 5 };

/* Rank 0 holds back the unpacking of the first exchange. Each exchange has a field of its own. */
static void outrun_the_receiver(il_halo_transport transport) {
    il_halo *halo = commit_one_way(
        device, 1,
        (il_halo_options){.strategy = IL_HALO_FUSED, .start_at_once = 1, .transport = transport});
    const bool direct = transport_to(halo, rank == 0 ? ranks - 1 : 0) == transport;
    uint64_t (*fields)[2];
    assert_ok(il_alloc(device, IL_MEMORY_PINNED, STEPS * sizeof *fields, (void **)&fields));
    for (uint64_t step = 0; step < STEPS; step++)
        fields[step][0] = 100 + step, fields[step][1] = 0;
    gate g = {0};
    if (rank == 0)
        assert_ok(il_stream_enqueue(device, stream, wait_at_gate, &g));
    for (size_t step = 0; step < STEPS; step++) {
        assert_ok(il_halo_start(halo, (void *[]){fields[step]}, stream));
        for (int tries = 0, done = 0; step == 1 && direct && tries < 30; tries++) {
            assert_ok(il_halo_test(halo, &done));
            assert_false(done);
            sleep_seconds(1e-3);
        }
        if (step == 1) {
            sleeping_barrier();
            g.open = true;
        }
        assert_ok(il_halo_wait(halo));
    }
    assert_ok(il_stream_wait(device, stream, 60));
    for (uint64_t step = 0; rank == 0 && step < STEPS; step++)
        assert_int_equal(fields[step][1], 100 + step);
    assert_ok(il_halo_destroy(halo));
    assert_ok(il_free(device, fields));
}

TEST(a_fast_sender_overwrites_nothing_that_is_not_unpacked) {
    if (ranks == 1 || getenv("CUDA_LAUNCH_BLOCKING") || under_compute_sanitizer())
        skip();
    outrun_the_receiver(IL_HALO_NODE);
    outrun_the_receiver(IL_HALO_PEER);
}

TEST(shared_memory_that_is_too_small_means_host_mpi) {
    if (on_mock_driver) /* Its device memory is in files too. */
        skip();
    /* CUDA and MPI may grow files of their own meanwhile. */
    signal(SIGXFSZ, SIG_IGN);
    struct rlimit limit;
    assert_int_equal(getrlimit(RLIMIT_FSIZE, &limit), 0);
    if (rank == 0)
        assert_int_equal(setrlimit(RLIMIT_FSIZE, &(struct rlimit){KIB, limit.rlim_max}), 0);
    ring r = open_ring((il_halo_options){.strategy = IL_HALO_FUSED, .transport = IL_HALO_NODE});
    assert_int_equal(setrlimit(RLIMIT_FSIZE, &limit), 0);
    const bool touches_first = rank == 0 || next_rank() == 0;
    assert_int_equal(transport_to(r.halo, next_rank()),
                     touches_first ? IL_HALO_HOST_MPI : IL_HALO_NODE);
    if (touches_first)
        assert_non_null(strstr(il_halo_explain(r.halo), "node: not used with rank"));
    assert_works(&r);
    close_ring(&r);
}

/* Counts this process's mappings of segments. None may have a name in a file system. */
static size_t mapped_segments(void) {
    FILE *maps = fopen("/proc/self/maps", "r");
    assert_non_null(maps);
    size_t count = 0;
    for (char line[512]; fgets(line, sizeof line, maps);) {
        if (!strstr(line, "interlace-halo-"))
            continue;
        assert_non_null(strstr(line, "(deleted)"));
        count++;
    }
    fclose(maps);
    return count;
}

static size_t open_segments(void) {
    DIR *folder = opendir("/proc/self/fd");
    assert_non_null(folder);
    size_t count = 0;
    for (const struct dirent *entry; (entry = readdir(folder));) {
        char path[512];
        char target[256] = "";
        snprintf(path, sizeof path, "/proc/self/fd/%s", entry->d_name);
        count += readlink(path, target, sizeof target - 1) > 0 && strstr(target, "interlace-halo-");
    }
    closedir(folder);
    return count;
}

/* Rank 0 destroys its halo while the others can still write to its memory, which must last until
 * they have destroyed theirs. */
TEST(segments_have_no_name_and_end_with_the_halos) {
    for (il_halo_transport t = IL_HALO_NODE; t <= IL_HALO_PEER; t++) {
        ring r = open_ring((il_halo_options){.strategy = IL_HALO_FUSED, .transport = t});
        assert_true(mapped_segments() > 0 || transport_to(r.halo, next_rank()) != t);
        assert_int_equal(open_segments(), 0);
        if (rank == 0)
            close_ring(&r);
        sleeping_barrier();
        if (rank != 0)
            close_ring(&r);
        r = open_ring((il_halo_options){.strategy = IL_HALO_FUSED, .transport = IL_HALO_HOST_MPI});
        close_ring(&r);
        assert_int_equal(mapped_segments(), 0);
    }
}

/* The next rank starts its exchange only after rank 0's MPI has matched its message. */
TEST(the_programs_messages_advance_during_a_wait_that_needs_no_mpi) {
    if (ranks == 1)
        skip();
    ring r = open_ring((il_halo_options){.strategy = IL_HALO_FUSED, .transport = IL_HALO_NODE});
    int word = 0;
    MPI_Request request;
    MPI_Irecv(&word, 1, MPI_INT, rank == 0 ? 1 : MPI_PROC_NULL, 0, MPI_COMM_WORLD, &request);
    if (rank == 1) {
        sleep_seconds(0.02);
        MPI_Ssend(&rank, 1, MPI_INT, 0, 0, MPI_COMM_WORLD);
    }
    assert_works(&r);
    MPI_Wait(&request, MPI_STATUS_IGNORE);
    close_ring(&r);
}

/* All ranks must be on the mock. */
TEST(a_driver_that_refuses_a_transport_at_one_end_means_host_mpi_at_both) {
#ifdef WITH_MOCK
    static const struct {
        const char *function;
        il_halo_transport transport;
    } faults[] = {{"cuMemHostRegister", IL_HALO_NODE},
                  {"cuMemAlloc", IL_HALO_PEER},
                  {"cuIpcGetMemHandle", IL_HALO_PEER},
                  {"cuIpcOpenMemHandle", IL_HALO_PEER},
                  {"cuMemAlloc", IL_HALO_DEVICE_MPI}};
    if (!on_mock_driver)
        skip();
    void (*inject)(const char *name, size_t skipped, CUresult error, bool sticky);
    bool (*end_injection)(void);
    mock_usage (*read_usage)(void);
    find_in_mock("mock_inject", (void *)&inject);
    find_in_mock("mock_end_injection", (void *)&end_injection);
    find_in_mock("mock_read_usage", (void *)&read_usage);
    for (size_t i = 0; i < COUNT_OF(faults); i++) {
        /* The ring's field is registered first. */
        if (rank == 0)
            inject(faults[i].function, i == 0, CUDA_ERROR_NOT_SUPPORTED, false);
        assert_ring_takes(faults[i].transport, IL_HALO_HOST_MPI);
        assert_int_equal(end_injection(), rank == 0);
    }
    const mock_usage usage = read_usage();
    assert_int_equal(usage.device_bytes + usage.pinned_bytes, 0);
#else
    skip();
#endif
}

RANKS_MAIN(
    cmocka_unit_test(a_named_transport_is_used_where_it_joins_two_ranks_and_host_mpi_elsewhere),
    cmocka_unit_test(one_end_can_name_the_transport_and_ends_that_differ_take_host_mpi),
    cmocka_unit_test(commit_times_the_transports_that_could_serve),
    cmocka_unit_test(a_halo_that_overlaps_kernels_takes_the_strategy_that_leaves_them_the_gpu),
    cmocka_unit_test(a_fast_sender_overwrites_nothing_that_is_not_unpacked),
    cmocka_unit_test(shared_memory_that_is_too_small_means_host_mpi),
    cmocka_unit_test(segments_have_no_name_and_end_with_the_halos),
    cmocka_unit_test(the_programs_messages_advance_during_a_wait_that_needs_no_mpi),
    cmocka_unit_test(a_driver_that_refuses_a_transport_at_one_end_means_host_mpi_at_both))
