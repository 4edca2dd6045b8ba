/* Tests how il_copy_many refuses, fails and stops. */
#include <signal.h>
#include <sys/resource.h>

#include "support/support.h"
#include "support/temporary_file.h"

static const size_t BYTES = 2 * MIB;

static char *contents;
static char *memory; /* This is on the device. */

static int set_up(void **state) {
    (void)state;
    contents = random_bytes(1, BYTES);
    memory = place(device, IL_MEMORY_DEVICE, contents, BYTES);
    return 0;
}

static int tear_down(void **state) {
    (void)state;
    free(contents);
    return il_free(device, memory) != IL_OK;
}

/* ---- Refusals ---- */

/* A valid piece comes first, to show that a refusal copies nothing at all. */
static void check_refused(il_copy_piece piece, const char *text) {
    char untouched = 'a';
    const il_copy_piece pieces[] = {IL_COPY_PIECE(.to = &untouched, .from = "b", .bytes = 1),
                                    piece};
    assert_fails(il_copy_many(device, pieces, 2, NULL), IL_ERR_ARGUMENT, text);
    assert_non_null(strstr(il_last_error(), "piece 1"));
    il_copies *copies;
    assert_fails(il_copy_many_start(device, pieces, 2, NULL, &copies), IL_ERR_ARGUMENT, text);
    assert_null(copies);
    assert_int_equal(untouched, 'a');
}

#define REFUSED(text, ...) check_refused(IL_COPY_PIECE(__VA_ARGS__), text)

TEST(malformed_pieces_are_refused) {
    char host[8];
    const int file = temporary_file("12345678", 8);
    REFUSED("`to` and `to_file`", .from = host, .bytes = 1);
    REFUSED("`to` and `to_file`", .to = host, .from = "", .bytes = 1, .to_file = &file);
    REFUSED("`from` and `from_file`", .to = host, .bytes = 1);
    REFUSED("both its sides", .bytes = 1, .to_file = &file, .from_file = &file);
    REFUSED("no file", .to = host, .from = "", .bytes = 1, .file_offset = 1);
    REFUSED("need `from_file`", .to = host, .from = "", .bytes = 1, .row_bytes = 1);
    REFUSED("whole rows", .to = host, .bytes = 3, .from_file = &file, .row_bytes = 2,
            .file_pitch = 2);
    REFUSED("whole rows", .to = host, .bytes = 4, .from_file = &file, .row_bytes = 2);
    REFUSED("overflow", .to = host, .from = "", .bytes = SIZE_MAX);
    REFUSED("overflow", .from = host, .bytes = 2, .to_file = &file, .file_offset = SIZE_MAX);
    check_refused((il_copy_piece){.to = host, .from = "", .bytes = 1}, "IL_COPY_PIECE");
    assert_fails(il_copy_many(device, NULL, 1, NULL), IL_ERR_ARGUMENT, "`pieces` is NULL");
    assert_ok(il_copy_many(device, NULL, 0, NULL));
    assert_ok(il_copies_destroy(NULL));
    close(file);
}

TEST(unfit_files_are_refused) {
    char host[8] = "";
    const int file = temporary_file("12345678", 8);
    const int others[] = {reopen(file, O_RDONLY), reopen(file, O_WRONLY),
                          reopen(file, O_WRONLY | O_APPEND), open("/", O_RDONLY)};
    REFUSED("up to byte 9", .to = host, .bytes = 2, .from_file = &file, .file_offset = 7);
    REFUSED("up to byte 9", .to = host, .bytes = 4, .from_file = &file, .row_bytes = 2,
            .file_pitch = 7);
    REFUSED("not open for writing", .from = host, .bytes = 1, .to_file = &others[0]);
    REFUSED("not open for reading", .to = host, .bytes = 1, .from_file = &others[1]);
    REFUSED("O_APPEND", .from = host, .bytes = 1, .to_file = &others[2]);
    REFUSED("not a regular file", .to = host, .bytes = 1, .from_file = &others[3]);
    REFUSED("-1 is not open", .to = host, .bytes = 1, .from_file = &(int){-1});
    assert_file_holds(file, "12345678", 8);
    for (size_t i = 0; i < COUNT_OF(others); i++)
        close(others[i]);
    close(file);
}

static il_status copy_two(il_copy_piece first, il_copy_piece second) {
    return il_copy_many(device, (il_copy_piece[]){first, second}, 2, NULL);
}

TEST(only_sources_may_overlap) {
    char host[] = "abcdefgh";
    const int file = temporary_file("12345678", 8);
    const int again = reopen(file, O_RDWR);
    const il_copy_piece first = IL_COPY_PIECE(.to = host + 4, .from = host, .bytes = 2);
    REFUSED("overlaps the source of piece 1", .to = host + 1, .from = host, .bytes = 2);
    assert_fails(copy_two(first, IL_COPY_PIECE(.to = host + 5, .from = "x", .bytes = 1)),
                 IL_ERR_ARGUMENT, "piece 0 overlaps the destination of piece 1");
    assert_fails(copy_two(first, IL_COPY_PIECE(.to = host + 1, .from = "x", .bytes = 1)),
                 IL_ERR_ARGUMENT, "piece 1 overlaps the source of piece 0");
    assert_fails(
        copy_two(IL_COPY_PIECE(.to = host, .bytes = 2, .from_file = &file),
                 IL_COPY_PIECE(.from = "x", .bytes = 1, .to_file = &again, .file_offset = 1)),
        IL_ERR_ARGUMENT, "piece 1 overlaps the source of piece 0");
    assert_ok(copy_two(first, IL_COPY_PIECE(.to = host + 6, .from = host + 1, .bytes = 2)));
    assert_string_equal(host, "abcdabbc");
    close(again);
    close(file);
}

/* ---- Files that fail ---- */

typedef struct shrinking {
    int file;
    size_t bytes;
} shrinking;

static int shrink(size_t copied_bytes, size_t total_bytes, void *user) {
    (void)copied_bytes;
    (void)total_bytes;
    const shrinking *s = user;
    return ftruncate(s->file, (off_t)s->bytes);
}

static void check_device_still_copies(void) {
    const il_copy_piece piece = IL_COPY_PIECE(.to = memory, .from = contents, .bytes = BYTES);
    assert_ok(il_copy_many(device, &piece, 1, NULL));
    assert_holds(device, memory, contents, BYTES);
}

TEST(a_file_that_shrinks_is_an_error) {
    const size_t sizes[] = {0, BYTES / 2 + 1, BYTES - 1};
    for (size_t i = 0; i < COUNT_OF(sizes); i++) {
        shrinking s = {temporary_file(contents, BYTES), sizes[i]};
        const il_copy_piece piece =
            IL_COPY_PIECE(.to = memory, .bytes = BYTES, .from_file = &s.file);
        assert_fails(
            il_copy_many(device, &piece, 1, IL_COPY_MANY_OPTIONS(.progress = shrink, .user = &s)),
            IL_ERR_SYSTEM, "shrank");
        close(s.file);
    }
    check_device_still_copies();
}

/* Whenever the file is cut, the copy either fails or has the right data. */
TEST(a_file_may_shrink_at_any_moment) {
    for (int round = 0; round < 20; round++) {
        const int file = temporary_file(contents, BYTES);
        const il_copy_piece piece = IL_COPY_PIECE(.to = memory, .bytes = BYTES, .from_file = &file);
        il_copies *copies;
        assert_ok(il_copy_many_start(device, &piece, 1, NULL, &copies));
        sleep_seconds(round * 30e-6);
        assert_int_equal(ftruncate(file, 0), 0);
        if (il_copies_wait(copies) == IL_OK)
            assert_holds(device, memory, contents, BYTES);
        else
            assert_fails(il_copies_wait(copies), IL_ERR_SYSTEM, "shrank");
        assert_ok(il_copies_destroy(copies));
        close(file);
    }
}

static int make_unreadable(size_t copied_bytes, size_t total_bytes, void *user) {
    (void)copied_bytes;
    (void)total_bytes;
    const int file = *(int *)user;
    const int write_only = reopen(file, O_WRONLY);
    return write_only < 0 || dup2(write_only, file) < 0 || close(write_only) != 0;
}

TEST(a_failed_read_names_the_file_and_the_cause) {
    int file = temporary_file(contents, BYTES);
    const il_copy_piece piece = IL_COPY_PIECE(.to = memory, .bytes = BYTES, .from_file = &file);
    assert_fails(il_copy_many(device, &piece, 1,
                              IL_COPY_MANY_OPTIONS(.progress = make_unreadable, .user = &file)),
                 IL_ERR_SYSTEM, "cannot read /tmp/interlace-copies-");
    assert_non_null(strstr(il_last_error(), "Bad file descriptor"));
    close(file);
    check_device_still_copies();
}

/* A limit on the size of files stands in for a full disk. */
TEST(a_failed_write_is_an_error) {
    const int file = temporary_file("", 0);
    const il_copy_piece piece = IL_COPY_PIECE(.from = memory, .bytes = BYTES, .to_file = &file);
    struct rlimit before;
    getrlimit(RLIMIT_FSIZE, &before);
    signal(SIGXFSZ, SIG_IGN);
    setrlimit(RLIMIT_FSIZE, &(struct rlimit){BYTES - 1, before.rlim_max});
    const il_status status = il_copy_many(device, &piece, 1, NULL);
    setrlimit(RLIMIT_FSIZE, &before);
    assert_fails(status, IL_ERR_SYSTEM, "File too large");
    close(file);
    check_device_still_copies();
}

/* ---- Stopping ---- */

static int refuse_to_go_on(size_t copied_bytes, size_t total_bytes, void *user) {
    (void)copied_bytes;
    (void)total_bytes;
    (void)user;
    return 3;
}

TEST(copies_stop_at_a_deadline_a_cancellation_or_a_callbacks_request) {
    void *stream;
    gate held = {0};
    il_copies *copies;
    const il_copy_piece piece = IL_COPY_PIECE(.to = memory, .from = "stopped", .bytes = 8);
    check_device_still_copies();
    assert_ok(il_stream_create(device, &stream));
    assert_ok(il_stream_enqueue(device, stream, wait_at_gate, &held));
    assert_fails(il_copy_many(device, &piece, 1,
                              IL_COPY_MANY_OPTIONS(.stream = stream, .timeout_seconds = 0.01)),
                 IL_ERR_TIMEOUT, "nothing was copied");
    assert_fails(il_copy_many(device, &piece, 1, IL_COPY_MANY_OPTIONS(.progress = refuse_to_go_on)),
                 IL_ERR_CANCELLED, "returned 3");
    const il_copy_many_options *behind_gate = IL_COPY_MANY_OPTIONS(.stream = stream);
    assert_ok(il_copy_many_start(device, &piece, 1, behind_gate, &copies));
    il_copies_cancel(copies);
    assert_fails(il_copies_wait(copies), IL_ERR_CANCELLED, "cancelled");
    assert_ok(il_copies_destroy(copies));
    assert_ok(il_copy_many_start(device, &piece, 1, behind_gate, &copies));
    assert_ok(il_copies_destroy(copies));
    held.open = true;
    assert_ok(il_stream_wait(device, stream, 0));
    assert_ok(il_stream_destroy(device, stream));
    assert_holds(device, memory, contents, BYTES);
}

/* ---- The simulated device ---- */

static il_device *open_sim(double bytes_per_second) {
    il_device *sim;
    if (device_info.kind != IL_DEVICE_SIM)
        skip();
    assert_ok(il_sim_open(IL_SIM_OPTIONS(.threads = 3, .upload_bytes_per_second = bytes_per_second),
                          &sim));
    return sim;
}

/* The whole upload would take 20 s. */
TEST(copies_in_flight_can_be_cancelled) {
    il_device *sim = open_sim(1e5);
    void *to;
    il_copies *copies;
    assert_ok(il_alloc(sim, IL_MEMORY_DEVICE, BYTES, &to));
    const il_copy_piece piece = IL_COPY_PIECE(.to = to, .from = contents, .bytes = BYTES);
    assert_ok(il_copy_many_start(sim, &piece, 1, IL_COPY_MANY_OPTIONS(.pinned_budget = 8 * KIB),
                                 &copies));
    while (counters_of(sim).uploaded_bytes == 0)
        sleep_seconds(1e-3);
    il_copies_cancel(copies);
    assert_fails(il_copies_wait(copies), IL_ERR_CANCELLED, "cancelled");
    assert_true(counters_of(sim).uploaded_bytes < BYTES);
    assert_true(counters_of(sim).peak_pinned_bytes <= 8 * KIB);
    assert_ok(il_device_close(sim)); /* The handle keeps the device alive. */
    assert_ok(il_copies_destroy(copies));
}

/* Returns whether the list made as many as `nth` calls. */
static bool try_failing_call(size_t nth, int source, int target) {
    const size_t bytes = 20 * KIB;
    il_device *sim = open_sim(0);
    char *on_device = place(sim, IL_MEMORY_DEVICE, contents + 1, 3 * bytes);
    char *pinned = place(sim, IL_MEMORY_PINNED, contents + bytes, bytes);
    const il_copy_piece pieces[] = {
        IL_COPY_PIECE(.to = on_device, .bytes = bytes, .from_file = &source),
        IL_COPY_PIECE(.to = on_device + bytes, .from = pinned, .bytes = bytes),
        IL_COPY_PIECE(.from = on_device + 2 * bytes, .bytes = bytes, .to_file = &target)};
    const il_copy_many_options *options = IL_COPY_MANY_OPTIONS(.pinned_budget = 64 * KIB);
    assert_int_equal(ftruncate(target, 0), 0);
    assert_ok(il_sim_fail_call(sim, nth));
    const il_status status = il_copy_many(sim, pieces, COUNT_OF(pieces), options);
    const bool failed = counters_of(sim).faults > 0;
    assert_ok(il_sim_fail_call(sim, 0));
    assert_true(failed || status == IL_OK);
    if (status != IL_OK)
        assert_ok(il_copy_many(sim, pieces, COUNT_OF(pieces), options));
    assert_holds(sim, on_device, contents, 2 * bytes);
    assert_file_holds(target, contents + 1 + 2 * bytes, bytes);
    assert_ok(il_device_close(sim));
    return failed;
}

TEST(every_call_to_the_device_may_fail) {
    if (device_info.kind != IL_DEVICE_SIM)
        skip();
    const int source = temporary_file(contents, BYTES);
    const int target = temporary_file("", 0);
    size_t nth = 1;
    while (try_failing_call(nth, source, target))
        nth++;
    assert_true(nth > 30);
    close(source);
    close(target);
}

TEST_MAIN_WITH(set_up, tear_down, cmocka_unit_test(malformed_pieces_are_refused),
               cmocka_unit_test(unfit_files_are_refused),
               cmocka_unit_test(only_sources_may_overlap),
               cmocka_unit_test(a_file_that_shrinks_is_an_error),
               cmocka_unit_test(a_file_may_shrink_at_any_moment),
               cmocka_unit_test(a_failed_read_names_the_file_and_the_cause),
               cmocka_unit_test(a_failed_write_is_an_error),
               cmocka_unit_test(copies_stop_at_a_deadline_a_cancellation_or_a_callbacks_request),
               cmocka_unit_test(copies_in_flight_can_be_cancelled),
               cmocka_unit_test(every_call_to_the_device_may_fail))
