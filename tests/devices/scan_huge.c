/* Arrays too large for the other suites. A test is skipped on a device with too little memory. */
#include "support/scan_trial.h"

static const size_t COUNT = ((size_t)1 << 32) + 1;
static const size_t PIECE_BYTES = 64 * MIB;

static void write_element(char *array, size_t index, il_type type, uint64_t value) {
    const size_t bytes = il_type_bytes(type);
    assert_ok(il_copy(device, array + index * bytes, &value, bytes, NULL));
}

static uint64_t reduced(const char *array, size_t first, size_t count, il_type type, il_op op) {
    uint64_t total = 0;
    assert_ok(il_reduce(shared_scanner, &total, array + first * il_type_bytes(type), count, type,
                        IL_SCAN_OPTIONS(.op = op)));
    return total;
}

/* Zeros, with ones at index 1 and at the end, become 0, 1, ..., 1, 2. */
static void check_in_place(il_type type) {
    const size_t bytes = il_type_bytes(type);
    if (device_info.memory_bytes / 2 < COUNT * bytes)
        skip();
    char *array;
    assert_ok(il_alloc(device, IL_MEMORY_DEVICE, COUNT * bytes, (void **)&array));
    void *zeros = calloc(PIECE_BYTES, 1);
    assert_ok(il_copy(device, array, zeros, PIECE_BYTES, NULL));
    for (size_t filled = PIECE_BYTES; filled < (COUNT - 1) * bytes; filled *= 2)
        assert_ok(il_copy(device, array + filled, array, filled, NULL));
    write_element(array, 1, type, 1);
    write_element(array, COUNT - 1, type, 1);

    assert_int_equal(reduced(array, 0, COUNT, type, IL_SUM), 2);
    assert_ok(il_scan(shared_scanner, array, array, COUNT, type, NULL));
    assert_holds(device, array, &(uint64_t){0}, bytes);
    assert_holds(device, array + (COUNT - 2) * bytes, &(uint64_t){1}, bytes);
    assert_holds(device, array + (COUNT - 1) * bytes, &(uint64_t){2}, bytes);
    assert_int_equal(reduced(array, 1, COUNT - 2, type, IL_MIN), 1);
    assert_int_equal(reduced(array, 1, COUNT - 2, type, IL_MAX), 1);
    assert_true(scan_plan_of(shared_scanner).scratch_bytes < COUNT * bytes / 100);

    assert_ok(il_scan(shared_scanner, array, array, COUNT, type,
                      IL_SCAN_OPTIONS(.op = IL_MAX, .reverse = 1)));
    assert_int_equal(reduced(array, 0, COUNT, type, IL_MIN), 2);
    assert_ok(il_free(device, array));
    free(zeros);
}

TEST(more_than_2_to_the_32_bytes) {
    check_in_place(IL_U8);
}

TEST(more_than_2_to_the_32_wide_integers) {
    check_in_place(IL_I64);
}

/* The CPU's threads work in rounds of 128 MiB. */
TEST(float_sums_keep_their_bits_from_round_to_round) {
    check_trial(shared_scanner,
                (trial){.type = IL_F64, .count = 130 * MIB / sizeof(double) + 1, .in_place = true});
}

SCAN_TEST_MAIN(cmocka_unit_test(float_sums_keep_their_bits_from_round_to_round),
               cmocka_unit_test(more_than_2_to_the_32_bytes),
               cmocka_unit_test(more_than_2_to_the_32_wide_integers))
