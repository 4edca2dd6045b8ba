/* Tests how kernels that are launched whole are tuned, and how short ones are launched and timed,
 * on `sim` with a simulated clock. */
#include <math.h>
#include <pthread.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>

#include "batch/launch.h"
#include "device/device.h"
#include "modules/scratch.h"
#include "support/batches.h"
#include "support/simulated_clock.h"

/* `sim` has an SM for every two threads. */
enum { THREADS = 32, SMS = THREADS / 2, BLOCKS = 8 * THREADS };

typedef struct kernel_model {
    double block_seconds;
    size_t buses; /* If this is not 0, only so many blocks make progress at a time. */
} kernel_model;

static pthread_mutex_t buses[THREADS];
static atomic_size_t next_bus;

static int run_model(const void *arguments, size_t first, size_t count) {
    (void)first;
    const kernel_model *model = arguments;
    for (size_t i = 0; i < count; i++) {
        pthread_mutex_t *bus = model->buses ? &buses[next_bus++ % model->buses] : NULL;
        if (bus)
            pthread_mutex_lock(bus);
        sleep_seconds(model->block_seconds);
        if (bus)
            pthread_mutex_unlock(bus);
    }
    return 0;
}

typedef struct tuning_log {
    double serial_seconds;
    double longest_run_seconds;
    double longest_trial_seconds; /* This leaves out the runs that classify a kernel. */
    size_t runs_with_partitions;
    size_t runs_with_free_primary;
} tuning_log;

typedef struct model_pair {
    il_device *device;
    il_batch *batch;
    il_job *jobs[2];
} model_pair;

static void add_model(il_job *job, const char *name, const kernel_model *model, size_t blocks) {
    assert_ok(il_job_add_step(job, IL_STEP(.name = name, .function = run_model, .arguments = model,
                                           .argument_bytes = sizeof *model, .grid = {blocks})));
}

/* One block of `delay_seconds` precedes the kernel, unless that is 0. */
static void describe_job(const model_pair *pair, size_t index, const kernel_model *model,
                         double delay_seconds) {
    il_job *job = pair->jobs[index];
    assert_ok(il_job_clear(job));
    add_model(job, "delay", &(kernel_model){delay_seconds, 0}, delay_seconds > 0);
    add_model(job, index ? "copies" : "sums", model, BLOCKS);
}

static il_step_report kernel_report(const model_pair *pair, size_t index) {
    return report_of(pair->jobs[index], 1);
}

static model_pair new_pair_with(const il_batch_options *options, const kernel_model models[2]) {
    model_pair pair;
    for (size_t i = 0; i < THREADS; i++)
        pthread_mutex_init(&buses[i], NULL);
    assert_ok(il_device_open("sim", IL_DEVICE_OPTIONS(.threads = THREADS), &pair.device));
    assert_ok(il_batch_create(pair.device, options, &pair.batch));
    for (size_t i = 0; i < 2; i++) {
        pair.jobs[i] = new_job(pair.batch, NULL);
        describe_job(&pair, i, &models[i], 0);
    }
    return pair;
}

static model_pair new_pair(const kernel_model models[2]) {
    return new_pair_with(IL_BATCH_OPTIONS(.forgetful = 1), models);
}

static void free_pair(const model_pair *pair) {
    assert_ok(il_batch_destroy(pair->batch));
    assert_ok(il_device_close(pair->device));
}

static tuning_log tune_pair(const model_pair *pair) {
    il_batch *batch = pair->batch;
    /* The first run times each kernel alone. */
    tuning_log log = {.serial_seconds = run_batch(batch).measured_seconds};
    for (size_t runs = 1;; runs++) {
        assert_in_range(runs, 1, MAX_RUNS);
        const il_batch_plan plan = run_batch(batch);
        const il_step_report steps[] = {kernel_report(pair, 0), kernel_report(pair, 1)};
        assert_true(steps[0].launches == 1 && steps[1].launches == 1);
        log.longest_run_seconds = fmax(log.longest_run_seconds, plan.measured_seconds);
        if (plan.pairs > 0)
            log.longest_trial_seconds = fmax(log.longest_trial_seconds, plan.measured_seconds);
        if (steps[1].policy == IL_POLICY_PARTITIONS) {
            assert_in_range(steps[1].processors, 1, SMS / 2);
            assert_true(steps[0].processors == 0 ||
                        steps[0].processors == SMS - steps[1].processors);
            log.runs_with_partitions++;
            log.runs_with_free_primary += steps[0].processors == 0;
        }
        if (plan.settled)
            break;
    }
    assert_int_equal(kernel_report(pair, 0).bound, IL_BOUND_COMPUTE);
    assert_int_equal(kernel_report(pair, 1).bound, IL_BOUND_MEMORY);
    return log;
}

static tuning_log tune(const kernel_model models[2]) {
    const model_pair pair = new_pair(models);
    const tuning_log log = tune_pair(&pair);
    free_pair(&pair);
    return log;
}

TEST(partitions_are_tried_with_the_primary_confined_and_free) {
    const tuning_log log = tune((kernel_model[]){{4e-3, 0}, {1e-3, THREADS / 4}});
    assert_in_range(log.runs_with_free_primary, 1, log.runs_with_partitions - 1);
}

/* The secondary needs half of the SMs, and would take 2.7 times as long on the fewest. */
TEST(no_partition_is_tried_that_could_take_much_longer_than_running_in_turn) {
    const tuning_log log = tune((kernel_model[]){{1e-3, 0}, {4e-3, THREADS / 2}});
    assert_true(log.runs_with_partitions > 0);
    assert_between(log.longest_trial_seconds / log.serial_seconds, 0, 1.35);
}

/* On half of the SMs, the first takes twice as long and the second 1.5 times. */
TEST(the_slow_samples_of_two_kernels_fall_in_different_runs) {
    const tuning_log log = tune((kernel_model[]){{4e-3, 0}, {3e-3, THREADS * 3 / 4}});
    assert_between(log.longest_run_seconds / log.serial_seconds, 1, 1.3);
}

/* On half of the SMs, the first alone would make a run 1.6 times as long. */
TEST(a_long_compute_bound_kernel_is_classified_without_running_on_half_of_the_sms) {
    const model_pair pair = new_pair((kernel_model[]){{4e-3, 0}, {0.6e-3, THREADS / 4}});
    const double serial_seconds = run_batch(pair.batch).measured_seconds;
    assert_between(run_batch(pair.batch).measured_seconds / serial_seconds, 1, 1.35);
    assert_int_equal(kernel_report(&pair, 0).bound, IL_BOUND_COMPUTE);
    free_pair(&pair);
}

/* ---- Partitions that are slow to create, or refused ---- */

/* The first takes 32 ms alone, and the second 16 ms. */
static const kernel_model unlike_models[] = {{4e-3, 0}, {0.5e-3, THREADS / 4}};

static const il_backend *usual_backend;
static double creation_seconds; /* If this is negative, partitions are refused. */
static atomic_size_t partitions_created;

static il_status create_slowly(il_device *on, size_t processors, il_sm_partition *partition) {
    if (creation_seconds < 0)
        return IL_FAIL(IL_ERR_DEVICE, "refused by the test");
    sleep_seconds(creation_seconds);
    partitions_created++;
    return usual_backend->partition_create(on, processors, partition);
}

static model_pair new_slow_pair(const il_batch_options *options, double seconds) {
    static il_backend slow_backend;
    const model_pair pair = new_pair_with(options, unlike_models);
    usual_backend = pair.device->backend;
    slow_backend = *usual_backend;
    slow_backend.partition_create = create_slowly;
    pair.device->backend = &slow_backend;
    creation_seconds = seconds;
    partitions_created = 0;
    return pair;
}

/* Creating a partition takes over ten times as long as the two kernels in turn. */
TEST(partitions_are_created_while_kernels_run) {
    const model_pair pair = new_slow_pair(IL_BATCH_OPTIONS(.forgetful = 1), 0.6);
    il_batch_plan plan = run_batch(pair.batch);
    const double serial_seconds = plan.measured_seconds;
    for (size_t runs = 0; !plan.settled; runs++) {
        assert_in_range(runs, 0, 150);
        plan = run_batch(pair.batch);
        assert_true(plan.pairs == 0 || plan.measured_seconds < 1.3 * serial_seconds);
    }
    assert_int_equal(partitions_created, 6);
    assert_int_equal(kernel_report(&pair, 1).policy, IL_POLICY_PARTITIONS);
    free_pair(&pair);
}

TEST(destroying_a_batch_does_not_wait_for_ever_for_a_partition) {
    const model_pair pair =
        new_slow_pair(IL_BATCH_OPTIONS(.forgetful = 1, .timeout_seconds = 1), 10);
    for (size_t runs = 0; runs < 8; runs++)
        run_batch(pair.batch);
    assert_int_equal(il_batch_destroy(pair.batch), IL_ERR_TIMEOUT);
    assert_non_null(strstr(il_last_error(), "SM partition"));
    sleep_seconds(10);
    free_pair(&pair);
}

TEST(a_refusal_of_partitions_is_reported_each_time_and_not_saved) {
    setenv("INTERLACE_CACHE", "cache", 1);
    for (size_t turn = 0; turn < 3; turn++) {
        const bool is_refused = turn < 2;
        const model_pair pair = new_slow_pair(NULL, is_refused ? -1 : 0);
        for (size_t runs = 0; runs < MAX_RUNS; runs++)
            run_batch(pair.batch);
        assert_int_equal(strstr(il_batch_explain(pair.batch), "refused by the test") != NULL,
                         is_refused);
        assert_int_equal(kernel_report(&pair, 1).policy == IL_POLICY_PARTITIONS, !is_refused);
        free_pair(&pair);
    }
}

/* ---- Partners that come late ---- */

TEST(two_queued_jobs_wait_to_get_their_partition) {
    const model_pair pair = new_pair(unlike_models);
    il_job *later[2];
    for (size_t i = 0; i < 2; i++) {
        later[i] = new_job(pair.batch, NULL);
        add_model(later[i], i ? "later copies" : "later sums",
                  &(kernel_model){i ? 0.25e-3 : 2e-3, unlike_models[i].buses}, BLOCKS);
    }
    for (size_t runs = 0; runs < 2 * (size_t)MAX_RUNS; runs++)
        run_batch(pair.batch);
    assert_true(run_batch(pair.batch).settled);
    assert_int_equal(kernel_report(&pair, 1).policy, IL_POLICY_PARTITIONS);
    assert_int_equal(report_of(later[1], 0).policy, IL_POLICY_PARTITIONS);
    assert_string_equal(report_of(later[1], 0).partner, "later sums");
    free_pair(&pair);
}

TEST(a_whole_launch_waits_a_moment_for_its_partner) {
    const model_pair pair = new_pair(unlike_models);
    describe_job(&pair, 1, &unlike_models[1], 100e-6);
    assert_true(tune_pair(&pair).runs_with_partitions > 0);
    describe_job(&pair, 1, &unlike_models[1], 20e-3);
    run_batch(pair.batch);
    assert_between(kernel_report(&pair, 0).start_seconds, 0, 1e-3);
    free_pair(&pair);
}

/* Returns the SMs of the late kernel's partition, or 0 if it had none. */
static size_t sms_when_late(const model_pair *pair, size_t late, double delay_seconds) {
    for (size_t i = 0; i < 2; i++)
        describe_job(pair, i, &unlike_models[i], i == late ? delay_seconds : 0);
    assert_int_equal(run_batch(pair->batch).pairs, 1);
    assert_int_equal(kernel_report(pair, 1 - late).processors, 0);
    return kernel_report(pair, late).processors;
}

TEST(a_late_partner_is_confined_only_if_the_primary_will_outlast_it) {
    const model_pair pair = new_pair(unlike_models);
    tune_pair(&pair);
    assert_int_equal(kernel_report(&pair, 1).policy, IL_POLICY_PARTITIONS);
    assert_in_range(sms_when_late(&pair, 1, 4e-3), 1, SMS / 2);
    assert_int_equal(sms_when_late(&pair, 1, 24e-3), 0);
    assert_int_equal(sms_when_late(&pair, 0, 4e-3), 0);
    free_pair(&pair);
}

/* ---- Short kernels ---- */

enum { SHORT_STEPS = 100, FAILING_CODE = 7 };
static const double SHORT_SECONDS = 20e-6;

typedef struct short_step {
    size_t *next; /* The step with this number must run next. */
    size_t number;
    const size_t *failing;
} short_step;

/* Only the first block takes time. */
static int run_short(const void *arguments, size_t first, size_t count) {
    (void)count;
    const short_step *step = arguments;
    if (first > 0)
        return 0;
    sleep_seconds(SHORT_SECONDS);
    return step->number == *step->failing ? FAILING_CODE : (*step->next)++ != step->number;
}

typedef struct short_jobs {
    il_device *device;
    clock_costs usual_costs;
    il_batch *batch;
    il_job *jobs[2];
    size_t next[2];
    size_t failing[2];
} short_jobs;

/* A launch needs no other thread, and the clock's cost stands for the latency of its events. */
static void add_short_jobs(short_jobs *s) {
    *s = (short_jobs){.usual_costs = simulated_costs, .failing = {SIZE_MAX, SIZE_MAX}};
    sleep_seconds(0.1); /* Pool threads that still spin would add their clock reads to a sample. */
    simulated_costs = (clock_costs){.read_nanoseconds = 2000, .yield_nanoseconds = 100};
    assert_ok(il_device_open("sim", IL_DEVICE_OPTIONS(.threads = 1), &s->device));
    assert_ok(il_batch_create(s->device, IL_BATCH_OPTIONS(.forgetful = 1), &s->batch));
    for (size_t i = 0; i < 2; i++) {
        s->jobs[i] = new_job(s->batch, NULL);
        for (size_t number = 0; number < SHORT_STEPS; number++)
            assert_ok(il_job_add_step(
                s->jobs[i], IL_STEP(.name = i ? "second" : "first", .function = run_short,
                                    .arguments = &(short_step){&s->next[i], number, &s->failing[i]},
                                    .argument_bytes = sizeof(short_step), .grid = {BLOCKS})));
    }
}

static void free_short_jobs(const short_jobs *s) {
    assert_ok(il_batch_destroy(s->batch));
    assert_ok(il_device_close(s->device));
    simulated_costs = s->usual_costs;
}

static il_batch_plan run_short_jobs(short_jobs *s) {
    s->next[0] = s->next[1] = 0;
    const il_batch_plan plan = run_batch(s->batch);
    assert_true(s->next[0] == SHORT_STEPS && s->next[1] == SHORT_STEPS);
    return plan;
}

TEST(short_kernels_share_their_events_and_are_still_reported_one_by_one) {
    short_jobs s;
    add_short_jobs(&s);
    run_short_jobs(&s);
    const size_t calls_before = counters_of(s.device).calls;
    const il_batch_plan plan = run_short_jobs(&s);
    assert_true(plan.settled);
    assert_int_equal(plan.launches, 2 * SHORT_STEPS);
    assert_in_range(counters_of(s.device).calls - calls_before, 1, SHORT_STEPS);
    for (size_t i = 1; i < SHORT_STEPS; i++) {
        const il_step_report step = report_of(s.jobs[0], i);
        assert_between(step.start_seconds, report_of(s.jobs[0], i - 1).end_seconds - 1e-9, 1);
        assert_between((step.end_seconds - step.start_seconds) / SHORT_SECONDS, 1, 1.5);
    }
    free_short_jobs(&s);
}

TEST(the_time_in_turn_leaves_out_the_latency_of_a_single_launch) {
    short_jobs s;
    add_short_jobs(&s);
    run_short_jobs(&s);
    assert_between(run_short_jobs(&s).serial_seconds / (2 * SHORT_STEPS * SHORT_SECONDS), 1, 1.05);
    free_short_jobs(&s);
}

/* On `sim`, the two jobs' kernels overlap wholly. */
TEST(the_prediction_follows_how_much_short_kernels_overlapped_in_the_run_before) {
    short_jobs s;
    add_short_jobs(&s);
    run_short_jobs(&s);
    run_short_jobs(&s);
    const il_batch_plan plan = run_short_jobs(&s);
    assert_between(plan.measured_seconds / plan.serial_seconds, 0.5, 0.75);
    assert_between(plan.predicted_seconds / plan.measured_seconds, 0.9, 1.1);
    free_short_jobs(&s);
}

static size_t bursts_seen;
static size_t first_bursts[2];

static il_status note_burst(il_device *on, void *stream, void (*function)(void *), void *launch) {
    const il_batch_launch *burst = launch;
    if (bursts_seen < COUNT_OF(first_bursts) && burst->step == 0)
        first_bursts[bursts_seen] = burst->further_steps + 1;
    bursts_seen++;
    return usual_backend->launch_host_func(on, stream, function, launch);
}

TEST(every_job_gets_a_few_short_kernels_before_any_gets_more) {
    short_jobs s;
    add_short_jobs(&s);
    run_short_jobs(&s);
    usual_backend = s.device->backend;
    il_backend watched_backend = *usual_backend;
    watched_backend.launch_host_func = note_burst;
    s.device->backend = &watched_backend;
    run_short_jobs(&s);
    assert_true(first_bursts[0] == 4 && first_bursts[1] == 4);
    assert_int_equal(bursts_seen, 2 * 7);
    free_short_jobs(&s);
}

TEST(a_short_kernel_that_fails_is_named_and_stops_only_its_own_job) {
    short_jobs s;
    add_short_jobs(&s);
    run_short_jobs(&s);
    s.next[0] = s.next[1] = 0;
    s.failing[0] = 21;
    assert_fails(il_batch_run(s.batch), IL_ERR_CALLBACK,
                 "job 1 failed in step 21, first: its function returned 7");
    assert_true(s.next[0] == 21 && s.next[1] == SHORT_STEPS);
    free_short_jobs(&s);
}

TEST_MAIN_WITH(
    enter_scratch, leave_scratch,
    cmocka_unit_test(partitions_are_tried_with_the_primary_confined_and_free),
    cmocka_unit_test(no_partition_is_tried_that_could_take_much_longer_than_running_in_turn),
    cmocka_unit_test(the_slow_samples_of_two_kernels_fall_in_different_runs),
    cmocka_unit_test(a_long_compute_bound_kernel_is_classified_without_running_on_half_of_the_sms),
    cmocka_unit_test(partitions_are_created_while_kernels_run),
    cmocka_unit_test(destroying_a_batch_does_not_wait_for_ever_for_a_partition),
    cmocka_unit_test(a_refusal_of_partitions_is_reported_each_time_and_not_saved),
    cmocka_unit_test(two_queued_jobs_wait_to_get_their_partition),
    cmocka_unit_test(a_whole_launch_waits_a_moment_for_its_partner),
    cmocka_unit_test(a_late_partner_is_confined_only_if_the_primary_will_outlast_it),
    cmocka_unit_test(short_kernels_share_their_events_and_are_still_reported_one_by_one),
    cmocka_unit_test(the_time_in_turn_leaves_out_the_latency_of_a_single_launch),
    cmocka_unit_test(the_prediction_follows_how_much_short_kernels_overlapped_in_the_run_before),
    cmocka_unit_test(every_job_gets_a_few_short_kernels_before_any_gets_more),
    cmocka_unit_test(a_short_kernel_that_fails_is_named_and_stops_only_its_own_job))
