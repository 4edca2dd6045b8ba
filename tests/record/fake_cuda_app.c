/* This fake CUDA program performs the actions that its arguments name, against the mock of CUPTI.
 * An action prefixed with "1:" or "2:" happens only in the first or the second run of
 * --counters. */
#include <fcntl.h>
#include <poll.h>
#include <pthread.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/time.h>
#include <sys/wait.h>
#include <unistd.h>

#include <nvtx3/nvToolsExt.h>

#include "mock_cupti.h"
#include "trace/counter_requests.h"
#include "trace/log.h"

enum { WORDS = 1 << 18, THREADS = 4, LAUNCHES = 10000 };

static void upload_variants(void) {
    static unsigned words[WORDS];
    fake_upload(words, sizeof words); /* zeros */
    for (unsigned round = 0; round < 3; round++) {
        for (unsigned i = 0; i < WORDS; i++)
            words[i] = i * 2654435761U + round / 2;
        fake_upload(words, sizeof words); /* first site */
        fake_upload(words, sizeof words); /* second site */
    }
    fake_upload(mmap(NULL, sizeof words, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0),
                sizeof words);
}

static void *launch_many(void *unused) {
    for (int i = 0; i < LAUNCHES; i++)
        fake_launch();
    return unused;
}

static void launch_on_threads(void) {
    pthread_t threads[THREADS];
    for (size_t i = 0; i < THREADS; i++)
        pthread_create(&threads[i], NULL, launch_many, NULL);
    for (size_t i = 0; i < THREADS; i++)
        pthread_join(threads[i], NULL);
}

static void poll_until_done(void) {
    for (int i = 0; i <= 100; i++) {
        fake_query(i == 100);
        for (const uint64_t until = il_log_now() + 20000; il_log_now() < until;) {
        }
    }
}

static void exit_at_once(int number) {
    (void)number;
    exit(0); // NOLINT(bugprone-signal-handler): as many programs do
}

static void exit_from_a_handler(void) {
    signal(SIGALRM, exit_at_once);
    ualarm(5000, 0);
    for (;;)
        nvtxRangePop();
}

/* Makes the log grow while a cancellation of the thread is pending. */
static void *mark_though_cancelled(void *unused) {
    pthread_cancel(pthread_self());
    for (int i = 0; i < 100000; i++)
        nvtxRangePop();
    return unused;
}

static void cancel_a_thread(void) {
    pthread_t thread;
    nvtxRangePop();
    pthread_create(&thread, NULL, mark_though_cancelled, NULL);
    pthread_join(thread, NULL);
    nvtxRangePop();
}

static void mark_ranges(void) {
    nvtxDomainHandle_t domain = nvtxDomainCreateA("library");
    const nvtxEventAttributes_t attributes = {.version = NVTX_VERSION,
                                              .size = NVTX_EVENT_ATTRIB_STRUCT_SIZE,
                                              .messageType = NVTX_MESSAGE_TYPE_REGISTERED,
                                              .message.registered =
                                                  nvtxDomainRegisterStringA(domain, "second")};
    nvtxRangePushA("first");
    nvtxDomainRangePushEx(domain, &attributes);
    const nvtxRangeId_t third = nvtxRangeStartW(L"third");
    nvtxRangePop();
    nvtxDomainRangePop(domain);
    nvtxRangeEnd(third);
    nvtxRangePushA("unclosed");
}

static void fork_a_child(void) {
    if (fork() == 0) {
        nvtxRangePushA("child");
        exit(0);
    }
    wait(NULL);
}

static void sleep_briefly(void) {
    usleep(300000);
}

static void crash(void) {
    raise(SIGSEGV);
}

/* A capture stands in for the launch of a kernel that crashes, since it too leaves no record. */
static void launch_without_record(void) {
    fake_capture(true);
    fake_launch(); /* the launch that crashes */
    fake_capture(false);
}

static void notice_a_fault(void) {
    fake_fail(700);
    fake_query(false); /* the first to fail */
    fake_launch();
    fake_synchronise();
}

/* A loop that waits for success goes on for ever after a fault. */
static void poll_after_a_fault(void) {
    fake_fail(700);
    for (int i = 0; i < LAUNCHES; i++)
        fake_query(true);
}

static void exit_without_handlers(void) {
    _exit(3);
}

static void drop(void) {
    fake_drop(17);
}

static void await_signal(void) {
    puts("waiting");
    fflush(stdout);
    alarm(60);
    pause();
}

static void run_for(const char *name, unsigned microseconds, uint64_t argument) {
    fake_run((fake_kernel){name, UINT64_C(1000) * microseconds, argument});
    usleep(microseconds);
}

/* Launches 3 to 5 hold over half of the time. */
static void work(void) {
    for (int i = 0; i < 10; i++)
        run_for("_Z4workPf", i >= 3 && i <= 5 ? 3000 : 1000, DEVICE_POINTER);
}

static void load_with_lines(void) {
    fake_load("other .debug_line");
    fake_load(IMAGE_WITH_LINES);
}

static void load_without_lines(void) {
    fake_load("kernels");
}

static void work_longer(void) {
    for (int i = 0; i < 10; i++)
        run_for("_Z4workPf", 20000, DEVICE_POINTER);
}

static void work_in_a_range(void) {
    nvtxRangePushA("chosen");
    run_for("_Z5otherPf", 1000, DEVICE_POINTER);
    nvtxRangePop();
}

static void capture_work(void) {
    fake_capture(true);
    work();
    fake_capture(false);
}

static void reduce_across_gpus(void) {
    run_for("ncclDevKernel_AllReduce", 1000, DEVICE_POINTER);
}

static void poll_host_memory(void) {
    run_for("_Z5watchPf", 1000, HOST_POINTER);
}

/* Launches a kernel that keeps running while others start and end. */
static void run_persistent_kernel(void) {
    fake_run((fake_kernel){"_Z6residePf", 300000000, DEVICE_POINTER});
    for (int i = 0; i < 10; i++)
        run_for("_Z6besidePf", 1000, DEVICE_POINTER);
    sleep_briefly();
}

static void compute(void) {
    const uint64_t until = il_log_now() + 30000000;
    for (volatile unsigned sum = 0; sum % 4096 != 0 || il_log_now() < until;)
        sum += 1;
}

/* Any signal with a handler would end the poll early, whatever its flags. */
static void wait_for_input(void) {
    if (poll(NULL, 0, 30) != 0) /* the wait for input */
        exit(9);
}

static void starve_with(void (*host_work)(void)) {
    for (int i = 0; i < 20; i++) {
        host_work();
        fake_launch(); /* the starved launch */
    }
}

static void starve_by_computing(void) {
    starve_with(compute);
}

static void starve_by_waiting(void) {
    starve_with(wait_for_input);
}

static volatile sig_atomic_t ticks;

static void count_tick(int number) {
    ticks += number == SIGPROF;
}

/* Profiles itself as gprof does, and fails if its timer or its handler has been taken over. */
static void compute_under_a_profiler(void) {
    sigaction(SIGPROF, &(struct sigaction){.sa_handler = count_tick}, NULL);
    setitimer(ITIMER_PROF, &(struct itimerval){{0, 1000}, {0, 1000}}, NULL);
    starve_by_computing();
    for (ticks = 0, alarm(60); ticks < 10;) {
    }
}

/* The new program is sampled in the same thread, and none of its modules is known. */
static void execute_a_busy_program(void) {
    execlp("sh", "sh", "-c", "i=0; while [ $i -lt 500000 ]; do i=$((i + 1)); done; echo done",
           (char *)NULL);
}

static void fail_with_message(void) {
    fputs("first line\nthe file exists\n", stderr);
    exit(4);
}

/* Reads the file "mapped" through a memory map, after evicting it from the page cache. */
static void read_from_disk(void) {
    const int file = open("mapped", O_RDONLY);
    if (file < 0)
        exit(9);
    const size_t bytes = (size_t)lseek(file, 0, SEEK_END);
    fdatasync(file);
    posix_fadvise(file, 0, 0, POSIX_FADV_DONTNEED);
    char *mapped = mmap(NULL, bytes, PROT_READ, MAP_PRIVATE, file, 0);
    madvise(mapped, bytes, MADV_RANDOM);
    for (size_t at = 0; at < bytes; at += 4096)
        (void)((const volatile char *)mapped)[at];
    struct rusage usage;
    getrusage(RUSAGE_SELF, &usage);
    printf("%ld major faults\n", usage.ru_majflt);
    munmap(mapped, bytes);
    close(file);
}

static void hang(void) {
    signal(SIGTERM, SIG_IGN);
    sleep(60);
}

int main(int argc, char **argv) {
    static const struct {
        const char *word;
        void (*action)(void);
    } actions[] = {{"start", fake_start},
                   {"launch", fake_launch},
                   {"sync", fake_synchronise},
                   {"upload", upload_variants},
                   {"threads", launch_on_threads},
                   {"poll", poll_until_done},
                   {"ranges", mark_ranges},
                   {"fork", fork_a_child},
                   {"sleep", sleep_briefly},
                   {"crash", crash},
                   {"unrecorded", launch_without_record},
                   {"fault", notice_a_fault},
                   {"poll_fault", poll_after_a_fault},
                   {"_exit", exit_without_handlers},
                   {"drop", drop},
                   {"allocate", fake_allocate},
                   {"interrupt", exit_from_a_handler},
                   {"cancel", cancel_a_thread},
                   {"await", await_signal},
                   {"work", work},
                   {"lines", load_with_lines},
                   {"no_lines", load_without_lines},
                   {"longer", work_longer},
                   {"other", work_in_a_range},
                   {"capture", capture_work},
                   {"nccl", reduce_across_gpus},
                   {"watch", poll_host_memory},
                   {"persistent", run_persistent_kernel},
                   {"compute", starve_by_computing},
                   {"input", starve_by_waiting},
                   {"profile", compute_under_a_profiler},
                   {"exec", execute_a_busy_program},
                   {"page_in", read_from_disk},
                   {"fail", fail_with_message},
                   {"hang", hang},
                   {"other_profiler", fake_other_profiler}};
    const char *this_run = getenv(IL_COUNTER_REQUESTS_VARIABLE) ? "2:" : "1:";
    for (int i = 1; i < argc; i++) {
        const char *word = argv[i] + (strncmp(argv[i], this_run, 2) == 0 ? 2 : 0);
        for (size_t j = 0; j < sizeof actions / sizeof *actions; j++) {
            if (strcmp(word, actions[j].word) == 0)
                actions[j].action();
        }
    }
    puts("done");
    return 0;
}
