/* Bad descriptions get a clear error before any work. */
#include <math.h>

#include "support/support.h"

static _Atomic int calls;
static uint32_t memory[1000];

static int count_call(const il_chunk *chunk, void *user) {
    (void)chunk, (void)user;
    calls++;
    return 0;
}

static void expect_refusal(const il_array *first, const il_array *second, size_t count,
                           const il_pipeline_options *options, il_status status, const char *text) {
    void *before = random_bytes(1, sizeof memory);
    memcpy(memory, before, sizeof memory);
    calls = 0;
    il_pipeline *p;
    assert_ok(il_pipeline_create(device, count_call, NULL, options, &p));
    assert_ok(il_pipeline_add(p, first));
    if (second)
        assert_ok(il_pipeline_add(p, second));
    assert_fails(il_pipeline_run(p, count), status, text);
    assert_fails(il_pipeline_start(p, count), status, text);
    assert_int_equal(plan_of(p).touched_items, 0);
    assert_ok(il_pipeline_run(p, 0));
    assert_ok(il_pipeline_destroy(p));
    assert_int_equal(calls, 0);
    assert_memory_equal(memory, before, sizeof memory);
    free(before);
}

static void expect_bad_arrays(const il_array *first, const il_array *second, size_t count,
                              const char *text) {
    expect_refusal(first, second, count, NULL, IL_ERR_ARGUMENT, text);
}

TEST(null_arrays) {
    expect_bad_arrays(IL_ARRAY(.in = NULL, .item_bytes = 4), NULL, 10,
                      "array 0: `in` and `out` are both NULL");
    expect_bad_arrays(IL_ARRAY(.out = memory, .item_bytes = 4), IL_ARRAY(.whole_bytes = 4), 10,
                      "array 1");
}

TEST(overlapping_arrays) {
    const il_array *out = IL_ARRAY(.out = memory + 100, .item_bytes = 4);
    expect_bad_arrays(out, IL_ARRAY(.in = memory + 1, .item_bytes = 4), 100, "partly overlaps");
    expect_bad_arrays(out, IL_ARRAY(.in = memory + 199, .item_bytes = 4), 100, "partly overlaps");
    expect_bad_arrays(out, IL_ARRAY(.in = memory + 100, .item_bytes = 8), 100, "partly overlaps");
    expect_bad_arrays(out, IL_ARRAY(.in = memory + 100, .whole_bytes = 8), 100, "partly overlaps");
    expect_bad_arrays(out, IL_ARRAY(.in = memory, .item_bytes = 4, .halo_after = 1, .padded = 1),
                      100, "partly overlaps");
    expect_bad_arrays(out, out, 100, "outputs of arrays 0 and 1 overlap");
    expect_bad_arrays(IL_ARRAY(.in = memory, .out = memory + 1, .item_bytes = 4), NULL, 100,
                      "partly overlaps");
    expect_bad_arrays(IL_ARRAY(.out = memory, .item_bytes = 8, .pitch = 16),
                      IL_ARRAY(.out = memory + 3, .item_bytes = 8, .pitch = 16), 100, "overlap");
}

TEST(sizes_that_overflow) {
    const il_array *plain = IL_ARRAY(.out = memory, .item_bytes = 4);
    expect_bad_arrays(plain, NULL, SIZE_MAX, "overflow");
    expect_bad_arrays(plain, NULL, SIZE_MAX / 4 + 2, "overflow");
    expect_bad_arrays(IL_ARRAY(.out = memory, .item_bytes = SIZE_MAX / 2 + 1), NULL, 2, "overflow");
    expect_bad_arrays(IL_ARRAY(.out = memory, .item_bytes = 4, .pitch = SIZE_MAX), NULL, 2,
                      "overflow");
    expect_bad_arrays(IL_ARRAY(.out = memory, .whole_bytes = SIZE_MAX), NULL, 2, "overflow");
    expect_bad_arrays(IL_ARRAY(.in = memory, .item_bytes = 4, .halo_before = SIZE_MAX, .padded = 1),
                      NULL, 2, "overflow");
    expect_refusal(plain, NULL, 2, IL_PIPELINE_OPTIONS(.granule = SIZE_MAX), IL_ERR_ARGUMENT,
                   "overflow");
}

TEST(bad_offsets) {
    static const uint32_t decreasing[] = {0, 4, 3, 9};
    static const uint64_t huge[] = {0, UINT64_MAX / 2};
    expect_bad_arrays(
        IL_ARRAY(.out = memory, .item_bytes = 4, .offsets = decreasing, .offset_bytes = 4), NULL, 3,
        "offsets[1] is 4 but offsets[2] is 3");
    expect_bad_arrays(IL_ARRAY(.out = memory, .item_bytes = 4, .offsets = huge, .offset_bytes = 8),
                      NULL, 1, "overflow");
}

TEST(a_budget_below_one_item) {
    expect_refusal(IL_ARRAY(.in = memory, .out = memory, .item_bytes = 512, .halo_before = 2), NULL,
                   7, IL_PIPELINE_OPTIONS(.device_budget = 2000), IL_ERR_MEMORY,
                   "a chunk of 1 item needs 2560 bytes");
    if (device_info.kind != IL_DEVICE_HOST)
        expect_refusal(IL_ARRAY(.out = memory, .item_bytes = 4), NULL, 7,
                       IL_PIPELINE_OPTIONS(.pinned_budget = 100), IL_ERR_MEMORY,
                       "raise pinned_budget");
    expect_refusal(IL_ARRAY(.item_bytes = (size_t)1 << 50, .temporary = 1), NULL, 7, NULL,
                   IL_ERR_MEMORY, "the free memory is");
}

TEST(an_array_longer_than_its_allocation) {
    void *on_device = place(device, IL_MEMORY_DEVICE, memory, sizeof memory);
    expect_bad_arrays(IL_ARRAY(.in = on_device, .item_bytes = 4), NULL, 4 * MIB, "only partly");
    assert_ok(il_free(device, on_device));
}

TEST(descriptions_that_contradict_themselves) {
    const il_array *const wrong[] = {
        IL_ARRAY(.in = memory),
        IL_ARRAY(.in = memory, .item_bytes = 8, .pitch = 4),
        IL_ARRAY(.in = memory, .item_bytes = 4, .whole_bytes = 4),
        IL_ARRAY(.in = memory, .item_bytes = 4, .temporary = 1),
        IL_ARRAY(.in = memory, .item_bytes = 4, .offsets = memory),
        IL_ARRAY(.in = memory, .item_bytes = 4, .offset_bytes = 4),
        IL_ARRAY(.in = memory, .item_bytes = 4, .offsets = (char *)memory + 1, .offset_bytes = 4),
        IL_ARRAY(.in = memory, .item_bytes = 4, .offsets = memory, .offset_bytes = 4, .padded = 1)};
    il_pipeline *p;
    assert_ok(il_pipeline_create(device, count_call, NULL, NULL, &p));
    for (size_t i = 0; i < COUNT_OF(wrong); i++)
        assert_fails(il_pipeline_add(p, wrong[i]), IL_ERR_ARGUMENT, "array 0");
    for (size_t i = 0; i < IL_MAX_ARRAYS; i++)
        assert_ok(il_pipeline_add(p, IL_ARRAY(.in = memory, .item_bytes = 4)));
    assert_fails(il_pipeline_add(p, IL_ARRAY(.in = memory, .item_bytes = 4)), IL_ERR_ARGUMENT,
                 "at most");
    assert_fails(il_pipeline_bind(p, IL_MAX_ARRAYS, NULL, memory), IL_ERR_ARGUMENT, "no array 32");
    assert_fails(il_pipeline_bind(p, 0, memory, NULL), IL_ERR_ARGUMENT, "il_pipeline_replace");
    assert_fails(il_pipeline_write_trace(p, "unwritten.json"), IL_ERR_ARGUMENT, ".timeline = 1");
    assert_ok(il_pipeline_run(p, COUNT_OF(memory)));
    assert_ok(il_pipeline_destroy(p));
}

TEST(options_that_contradict_themselves) {
    const il_pipeline_options *const wrong[] = {
        IL_PIPELINE_OPTIONS(.granule = 4, .chunk_items = 6),
        IL_PIPELINE_OPTIONS(.granule = 4, .max_chunk_items = 3),
        IL_PIPELINE_OPTIONS(.chunk_items = 4, .split = IL_SPLIT_PROPORTIONAL),
        IL_PIPELINE_OPTIONS(.lanes = 2, .in_order = 1),
        IL_PIPELINE_OPTIONS(.lanes = SIZE_MAX),
        IL_PIPELINE_OPTIONS(.timeout_seconds = -1),
        IL_PIPELINE_OPTIONS(.timeout_seconds = NAN),
        &(il_pipeline_options){.granule = 4}};
    il_pipeline *p;
    for (size_t i = 0; i < COUNT_OF(wrong); i++) {
        assert_fails(il_pipeline_create(device, count_call, NULL, wrong[i], &p), IL_ERR_ARGUMENT,
                     NULL);
        assert_null(p);
    }
    assert_fails(il_pipeline_create(device, NULL, NULL, NULL, &p), IL_ERR_ARGUMENT,
                 "`callback` is NULL");
}

TEST_MAIN(cmocka_unit_test(null_arrays), cmocka_unit_test(overlapping_arrays),
          cmocka_unit_test(sizes_that_overflow), cmocka_unit_test(bad_offsets),
          cmocka_unit_test(a_budget_below_one_item),
          cmocka_unit_test(an_array_longer_than_its_allocation),
          cmocka_unit_test(descriptions_that_contradict_themselves),
          cmocka_unit_test(options_that_contradict_themselves))
