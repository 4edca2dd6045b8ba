/* Tests how `interlace run --compare` tells a gain from noise, with made-up times. */
#include "cli/run/comparison.h"
#include "support/check.h"

static il_compare_verdict judge(const double *plain, const double *accelerated, size_t rounds) {
    il_comparison comparison = {.rounds = rounds};
    for (size_t round = 0; round < rounds; round++) {
        comparison.runs[round][IL_COMPARE_PLAIN].seconds = plain[round];
        comparison.runs[round][IL_COMPARE_ACCELERATED].seconds = accelerated[round];
    }
    return il_compare_judge(&comparison);
}

static const double SLOW[] = {10, 12, 11, 9, 13};
static const double FAST[] = {5, 6, 5.5, 4, 7};

TEST(a_clear_gain_and_a_clear_loss) {
    const il_compare_verdict verdict = judge(SLOW, FAST, 5);
    assert_int_equal(verdict.times.speed, IL_SPEED_FASTER);
    assert_between(verdict.times.speedup, 2, 2);
    assert_between(verdict.times.gain_seconds.middle, 5.5, 5.5);
    /* These are the third least and the third largest of the 25 differences. */
    assert_between(verdict.times.gain_seconds.least, 3, 3);
    assert_between(verdict.times.gain_seconds.most, 8, 8);
    assert_int_equal(judge(FAST, SLOW, 5).times.speed, IL_SPEED_SLOWER);
}

TEST(three_rounds_get_no_verdict) {
    assert_int_equal(judge(SLOW, FAST, 2).times.speed, IL_SPEED_UNKNOWN);
    assert_int_equal(judge(SLOW, FAST, 3).times.speed, IL_SPEED_UNKNOWN);
    assert_int_equal(judge(SLOW, FAST, 4).times.speed, IL_SPEED_FASTER);
}

TEST(a_change_under_one_percent_is_no_clear_difference) {
    static const double plain[] = {1000, 1001, 1002, 1003};
    assert_int_equal(judge(plain, (double[]){991, 992, 993, 994}, 4).times.speed, IL_SPEED_SAME);
    assert_int_equal(judge(plain, (double[]){989, 990, 991, 992}, 4).times.speed, IL_SPEED_FASTER);
}

TEST(a_cold_first_run_is_no_gain) {
    const il_compare_verdict verdict = judge((double[]){100, 12, 11, 9, 10}, SLOW, 5);
    assert_int_equal(verdict.times.speed, IL_SPEED_SAME);
    assert_between(verdict.times.gain_seconds.middle, 0, 0);
}

static double random_seconds(uint64_t *seed) {
    *seed = *seed * 6364136223846793005U + 1442695040888963407U;
    return 1 + (double)(*seed >> 11) / 0x1p53;
}

TEST(noise_is_called_a_difference_about_one_time_in_twenty) {
    static const size_t rounds[] = {4, 5, 10, 30};
    uint64_t seed = 1;
    for (size_t i = 0; i < COUNT_OF(rounds); i++) {
        double wrong = 0;
        for (size_t trial = 0; trial < 2000; trial++) {
            double seconds[60];
            for (size_t run = 0; run < 2 * rounds[i]; run++)
                seconds[run] = random_seconds(&seed);
            wrong += judge(seconds, seconds + rounds[i], rounds[i]).times.speed != IL_SPEED_SAME;
        }
        assert_between(wrong / 2000, 0.015, 0.065);
    }
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_clear_gain_and_a_clear_loss),
        cmocka_unit_test(three_rounds_get_no_verdict),
        cmocka_unit_test(a_change_under_one_percent_is_no_clear_difference),
        cmocka_unit_test(a_cold_first_run_is_no_gain),
        cmocka_unit_test(noise_is_called_a_difference_about_one_time_in_twenty)};
    return cmocka_run_group_tests(tests, NULL, NULL) != 0;
}
