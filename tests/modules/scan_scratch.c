/* States of a GPU scanner's scratch that a program would take hours, or luck, to reach. */
#include <stdio.h>

#include "scan/cuda/launch.h"
#include "scan/scanner.h"
#include "support/check.h"

enum { COUNT = 1 << 20, FEW = 20000 };

static il_device *device;
static il_scanner *scanner;
static uint32_t *values;

static il_status sum_copies_of(uint32_t value, size_t count) {
    for (size_t i = 0; i < count; i++)
        values[i] = value;
    assert_ok(il_scan(scanner, values, values, count, IL_U32, NULL));
    const il_status status = il_scan_wait(scanner, NULL);
    for (size_t i = 0; i < count && status == IL_OK; i++)
        assert_int_equal(values[i], (uint32_t)(value * (i + 1)));
    return status;
}

static il_scratch *scratch(void) {
    return scanner->launcher.scratches[scanner->launcher.scratch_count - 1];
}

static void set_tickets(unsigned long long tickets) {
    assert_ok(il_copy(device, &scratch()->tickets, &tickets, sizeof tickets, NULL));
}

TEST(words_of_long_ago_are_gone_when_their_tag_comes_round_again) {
    assert_ok(sum_copies_of(1, COUNT));
    set_tickets(((1ULL << IL_TAG_BITS) - 2) << IL_TICKET_BITS);
    assert_ok(sum_copies_of(2, FEW));
    assert_ok(sum_copies_of(3, FEW));
    uint64_t late_word;
    assert_ok(
        il_copy(device, &late_word, (uint64_t *)(scratch() + 1) + 100, sizeof late_word, NULL));
    assert_int_equal(late_word, 0);
    assert_ok(sum_copies_of(4, COUNT));
    assert_ok(
        il_copy(device, &late_word, (uint64_t *)(scratch() + 1) + 100, sizeof late_word, NULL));
    assert_int_equal(late_word >> 32, 1);
}

TEST(tickets_that_another_launch_took_are_an_error_and_no_hang) {
    assert_ok(sum_copies_of(1, COUNT));
    set_tickets(1000ULL << IL_TICKET_BITS | 3);
    assert_fails(sum_copies_of(2, COUNT), IL_ERR_BUSY, "its own scanner");
    assert_ok(sum_copies_of(3, COUNT));
}

int main(void) {
    if (il_device_open("cuda", NULL, &device) != IL_OK) {
        printf("skipped: %s\n", il_last_error());
        return 77;
    }
    assert_ok(il_scanner_create(device, NULL, &scanner));
    assert_ok(il_alloc(device, IL_MEMORY_MANAGED, COUNT * sizeof *values, (void **)&values));
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(words_of_long_ago_are_gone_when_their_tag_comes_round_again),
        cmocka_unit_test(tickets_that_another_launch_took_are_an_error_and_no_hang)};
    const int failures = cmocka_run_group_tests(tests, NULL, NULL);
    il_scanner_destroy(scanner);
    il_device_close(device);
    return failures != 0;
}
