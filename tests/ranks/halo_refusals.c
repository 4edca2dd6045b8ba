/* These tests check that all ranks learn of one rank's bad arguments. The last rank is the one at
 * fault. */
#include <stdio.h>

#include "ranks/ranks.h"

#define GOOD_GRID .cells = {4, 6}, .timeout_seconds = 60
#define WORD IL_FIELD(.element_bytes = 8)

static bool is_faulty_rank(void) {
    return rank == ranks - 1;
}

static il_halo *begin_grid(il_device *on, const il_halo_options *faulty_options, MPI_Comm *grid) {
    il_halo *halo;
    MPI_Cart_create(MPI_COMM_WORLD, 2, (int[]){ranks, 1}, (int[]){1, 1}, 0, grid);
    assert_ok(il_halo_create_grid(is_faulty_rank() ? on : device, *grid,
                                  is_faulty_rank() ? faulty_options : IL_HALO_OPTIONS(GOOD_GRID),
                                  &halo));
    return halo;
}

static void assert_refused_everywhere(il_halo *halo, const char *text) {
    assert_fails(il_halo_commit(halo), IL_ERR_ARGUMENT, text);
    char first[512];
    snprintf(first, sizeof first, "%s", il_last_error());
    MPI_Bcast(first, sizeof first, MPI_CHAR, 0, MPI_COMM_WORLD);
    assert_string_equal(first, il_last_error());
    assert_fails(il_halo_start(halo, (void *[]){first}, stream), IL_ERR_ARGUMENT,
                 "commit has failed");
    assert_non_null(strstr(il_halo_explain(halo), "no plan"));
    assert_ok(il_halo_destroy(halo));
}

static void refuse_grid(il_device *on, const il_halo_options *options, const il_field *field,
                        const char *text) {
    MPI_Comm grid;
    il_halo *halo = begin_grid(on, options, &grid);
    assert_ok(il_halo_add_field(halo, is_faulty_rank() ? field : WORD));
    assert_refused_everywhere(halo, text);
    MPI_Comm_free(&grid);
}

TEST(one_ranks_bad_arguments_are_refused_on_all) {
    char who[32];
    snprintf(who, sizeof who, "on rank %d: ", ranks - 1);
    refuse_grid(NULL, IL_HALO_OPTIONS(GOOD_GRID), WORD, who);
    refuse_grid(device, IL_HALO_OPTIONS(GOOD_GRID, .blocks = 1000000), WORD, "cannot be resident");
    // NOLINTNEXTLINE(clang-analyzer-optin.core.EnumCastOutOfRange)
    refuse_grid(device, IL_HALO_OPTIONS(GOOD_GRID, .strategy = 9), WORD, "no strategy");
    // NOLINTNEXTLINE(clang-analyzer-optin.core.EnumCastOutOfRange)
    refuse_grid(device, IL_HALO_OPTIONS(GOOD_GRID, .transport = 5), WORD, "no transport");
    const il_halo_options *reversible = IL_HALO_OPTIONS(GOOD_GRID, .reversible = 1);
    refuse_grid(device, reversible, WORD, "needs a `type`");
    refuse_grid(device, reversible, IL_FIELD(.element_bytes = 8, .type = IL_F16), "needs a `type`");
    refuse_grid(device, reversible, IL_FIELD(.element_bytes = 12, .type = IL_F64),
                "multiples of 8");
    refuse_grid(device, reversible, IL_FIELD(.element_bytes = 8, .row_pitch = 66, .type = IL_I32),
                "multiples of 4");
    refuse_grid(device, IL_HALO_OPTIONS(.cells = {4, 6}, .timeout_seconds = -1), WORD,
                "timeout_seconds");
    refuse_grid(device, IL_HALO_OPTIONS(.cells = {4, 6, 1}), WORD, "only 2 dimensions");
    refuse_grid(device, IL_HALO_OPTIONS(.cells = {SIZE_MAX, 6}), WORD, "more than memory");
    refuse_grid(device, IL_HALO_OPTIONS(GOOD_GRID, .ghosts = {.widths = {1, 1}}), WORD,
                "with il_ghost_width");
    /* C accepts `.ghosts = w` as this initialiser. It is refused, because otherwise a w of 0 would
     * silently mean the default. */
    for (size_t width = 1; width <= 2; width++)
        refuse_grid(device, IL_HALO_OPTIONS(GOOD_GRID, .ghosts = {width, {0}}), WORD,
                    "with il_ghost_width");
    refuse_grid(device, IL_HALO_OPTIONS(GOOD_GRID, .ghosts = il_ghost_widths(1, 1, 1)), WORD,
                "only 2 dimensions");
    refuse_grid(device, IL_HALO_OPTIONS(GOOD_GRID, .ghosts = il_ghost_width(SIZE_MAX)), WORD,
                "more than memory");
    refuse_grid(device, IL_HALO_OPTIONS(GOOD_GRID), NULL, "no element_bytes");
    refuse_grid(device, IL_HALO_OPTIONS(GOOD_GRID), IL_FIELD(.element_bytes = 8, .row_pitch = 48),
                "needs 64");
    refuse_grid(device, IL_HALO_OPTIONS(GOOD_GRID), IL_FIELD(.element_bytes = SIZE_MAX / 4),
                "overflow");
    if (ranks > 1)
        return;
    refuse_grid(device, NULL, WORD, "0 on every rank");
    refuse_grid(device,
                IL_HALO_OPTIONS(.cells = {1, 1}, .ghosts = il_ghost_width(1000), .corners = 1),
                WORD, "narrow the ghosts");
    refuse_grid(device, IL_HALO_OPTIONS(.cells = {1, 1 << 30}), WORD, "over 2 GiB");
}

TEST(ranks_that_disagree_are_refused_on_all) {
    if (ranks == 1)
        skip();
    refuse_grid(device, IL_HALO_OPTIONS(GOOD_GRID, .ghosts = il_ghost_width(2)), WORD,
                "ghost width: 1 and 2");
    refuse_grid(device, IL_HALO_OPTIONS(GOOD_GRID, .corners = 1), WORD, "corners");
    refuse_grid(device, IL_HALO_OPTIONS(GOOD_GRID, .strategy = IL_HALO_FUSED), WORD, "strategy");
    refuse_grid(device, IL_HALO_OPTIONS(GOOD_GRID, .piece_bytes = 1), WORD, "piece_bytes");
    refuse_grid(device, IL_HALO_OPTIONS(.cells = {4, 7}), WORD, "same cells[1], not 6 and 7");
    refuse_grid(device, IL_HALO_OPTIONS(GOOD_GRID), IL_FIELD(.element_bytes = 4), "8 and 4");
    refuse_grid(device, IL_HALO_OPTIONS(GOOD_GRID, .reversible = 1),
                IL_FIELD(.element_bytes = 8, .type = IL_F64), "reversible: 0 and 1");

    MPI_Comm grid;
    il_halo *halo = begin_grid(device, IL_HALO_OPTIONS(GOOD_GRID), &grid);
    assert_ok(il_halo_add_field(halo, IL_FIELD(.element_bytes = is_faulty_rank() ? 4 : 8)));
    assert_ok(il_halo_add_field(halo, IL_FIELD(.element_bytes = is_faulty_rank() ? 8 : 4)));
    assert_refused_everywhere(halo, "the fields' element_bytes");
    assert_ok(
        il_halo_create_grid(device, grid, IL_HALO_OPTIONS(GOOD_GRID, .reversible = 1), &halo));
    assert_ok(il_halo_add_field(
        halo, IL_FIELD(.element_bytes = 8, .type = is_faulty_rank() ? IL_I64 : IL_F64)));
    assert_refused_everywhere(halo, "the fields' types");
    MPI_Comm_free(&grid);
}

static void refuse_lists(const il_neighbour *one, const il_neighbour *another, const char *text) {
    il_halo *halo;
    assert_ok(il_halo_create_mesh(device, MPI_COMM_WORLD, IL_HALO_OPTIONS(.cells = {10}), &halo));
    assert_ok(il_halo_add_field(halo, WORD));
    if (is_faulty_rank()) {
        assert_ok(il_halo_add_neighbour(halo, one));
        assert_ok(il_halo_add_neighbour(halo, another));
    }
    assert_refused_everywhere(halo, text);
}

TEST(bad_lists_are_refused_on_all) {
    const size_t list[] = {1, 1, 10};
    const il_neighbour *sends = IL_NEIGHBOUR(.send = list, .send_count = 2);
    const il_neighbour *receives = IL_NEIGHBOUR(.receive = list, .receive_count = 1);
    refuse_lists(sends, NULL, "is 0, but that rank's send_count is 2");
    refuse_lists(receives, NULL, "is 1, but that rank's send_count is 0");
    refuse_lists(sends, sends, "twice");
    refuse_lists(sends, receives, "element 1 is received, and also sent to rank 0");
    refuse_lists(IL_NEIGHBOUR(.receive = list, .receive_count = 2), NULL, "also received");
    refuse_lists(IL_NEIGHBOUR(.send = list, .send_count = 3), NULL, "send[2] for rank 0 is 10");
    refuse_lists(IL_NEIGHBOUR(.send_count = 3), NULL, "NULL");
    refuse_lists(IL_NEIGHBOUR(.rank = ranks), NULL, "none of the communicator's");
}

TEST(communicators_must_suit) {
    il_halo *halo;
    assert_fails(il_halo_create_grid(device, MPI_COMM_NULL, NULL, &halo), IL_ERR_ARGUMENT,
                 "MPI_COMM_NULL");
    assert_ok(il_halo_create_grid(device, MPI_COMM_WORLD, NULL, &halo));
    assert_fails(il_halo_wait(halo), IL_ERR_ARGUMENT, "il_halo_commit first");
    assert_refused_everywhere(halo, "MPI_Cart_create");
}

TEST(bad_fields_are_refused_and_the_halo_stays_usable) {
    ring r = open_ring((il_halo_options){.strategy = IL_HALO_FUSED, .reversible = 1});
    uint64_t pageable[RING_CELLS + 2];
    void *small;
    assert_ok(il_alloc(device, IL_MEMORY_DEVICE, sizeof(uint64_t[RING_CELLS]), &small));
    assert_fails(il_halo_add_field(r.halo, WORD), IL_ERR_ARGUMENT, "already");
    assert_fails(il_halo_start(r.halo, (void *[]){NULL}, stream), IL_ERR_ARGUMENT,
                 "field 0 is NULL");
    assert_fails(il_halo_start(r.halo, &small, stream), IL_ERR_ARGUMENT, "ghosts included");
    if (device_info.kind != IL_DEVICE_HOST)
        assert_fails(il_halo_start(r.halo, (void *[]){pageable}, stream), IL_ERR_ARGUMENT,
                     "pageable");
    assert_fails(il_halo_start_reverse(r.halo, r.fields, IL_PROD, stream), IL_ERR_ARGUMENT,
                 "IL_SUM, IL_MIN or IL_MAX");
    assert_fails(il_halo_start_reverse(r.halo, (void *[]){(char *)r.cells + 4}, IL_SUM, stream),
                 IL_ERR_ARGUMENT, "not aligned for u64");
    assert_fails(il_halo_read_transport(r.halo, ranks, &(il_halo_transport){0}), IL_ERR_ARGUMENT,
                 "none of the communicator's");
    assert_ok(il_halo_exchange(r.halo, r.fields, stream));
    assert_ring_filled(&r, 0);
    assert_ok(il_free(device, small));
    close_ring(&r);
    r = open_ring((il_halo_options){.strategy = IL_HALO_FUSED});
    assert_fails(il_halo_exchange_reverse(r.halo, r.fields, IL_SUM, stream), IL_ERR_ARGUMENT,
                 "the option `reversible`");
    close_ring(&r);
}

/* The fault is injected at every call of the set-up and of the first round of autotuning, and then
 * at ever wider intervals. */
TEST(a_device_that_fails_at_any_call_of_commit_fails_it_on_all) {
    size_t nth = 1;
    for (il_status status = IL_ERR_DEVICE; status != IL_OK; nth += 1 + nth / 70 * (nth / 20)) {
        il_device *sim;
        MPI_Comm grid;
        il_halo *halo;
        assert_ok(il_sim_open(IL_SIM_OPTIONS(.threads = 1), &sim));
        assert_ok(il_sim_fail_call(sim, is_faulty_rank() ? nth : 0));
        MPI_Cart_create(MPI_COMM_WORLD, 1, &ranks, (int[]){1}, 0, &grid);
        assert_ok(il_halo_create_grid(
            sim, grid, IL_HALO_OPTIONS(.cells = {3}, .timeout_seconds = 30, .self_through_mpi = 1),
            &halo));
        assert_ok(il_halo_add_field(halo, WORD));
        status = il_halo_commit(halo);
        assert_true(status == IL_OK || strstr(il_last_error(), "injected fault"));
        assert_ok(il_sim_fail_call(sim, 0));
        assert_ok(il_halo_destroy(halo));
        const il_sim_counters left = counters_of(sim);
        assert_int_equal(left.streams + left.events + left.device_bytes + left.pinned_bytes, 0);
        assert_ok(il_device_close(sim));
        MPI_Comm_free(&grid);
    }
    assert_true(nth > 70);
}

RANKS_MAIN(cmocka_unit_test(one_ranks_bad_arguments_are_refused_on_all),
           cmocka_unit_test(ranks_that_disagree_are_refused_on_all),
           cmocka_unit_test(bad_lists_are_refused_on_all),
           cmocka_unit_test(communicators_must_suit),
           cmocka_unit_test(bad_fields_are_refused_and_the_halo_stays_usable),
           cmocka_unit_test(a_device_that_fails_at_any_call_of_commit_fails_it_on_all))
