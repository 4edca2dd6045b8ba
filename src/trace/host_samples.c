#include "trace/host_samples.h"

#include <dirent.h>
#include <fcntl.h>
#include <pthread.h>
#include <signal.h>
#include <unistd.h>

#include "core/clock.h"
#include "core/wait.h"

/* The period is no round number, so that it does not keep step with a program's timers. */
static const double PERIOD_SECONDS = 9.7e-3;

/* Sampling slows down so that it takes at most this share of one core, after a first allowance for
 * reading the unwind tables. The pause is limited, so that one slow read does not end it. */
static const double MOST_CPU_SHARE = 0.005;
static const double ALLOWANCE_SECONDS = 0.02;
static const double LONGEST_PAUSE_SECONDS = 0.25;

/* A Python stack takes a system call for each object, and PyTorch's unwind tables are large. */
static const double MOST_CPU_SHARE_WITH_PYTHON = 0.03;

/* The period doubles whenever the samples have grown by this many, to keep a long trace small. */
enum { SAMPLES_PER_DOUBLING = 20000 };

/* This bounds the open files, of which a process needs one for each module in its stacks. */
enum { MOST_PROCESSES = 16 };

/* New processes and threads are looked for less often than samples are taken. */
enum { TURNS_PER_SEARCH = 2 };

typedef struct process {
    int log;
    int32_t pid;
    il_unwinder *unwinder;
    il_python_sampler *python;
    uint64_t known_callers;
    IL_LIST_OF(il_watched_thread) threads;
} process;

struct il_host_sampler {
    DIR *directory;
    pthread_t thread;
    il_eventcount finished;
    il_intern_table seen_logs;
    IL_LIST_OF(process) processes;
    bool has_seen_python;
    il_snapshot snapshot;
    il_host_samples samples;
};

/* A process has no callers until it has logged its first call. */
static il_log_header header_of(int log) {
    il_log_header header;
    const bool is_valid =
        pread(log, &header, sizeof header, 0) == sizeof header && header.magic == IL_LOG_MAGIC;
    return is_valid ? header : (il_log_header){0};
}

static void drop_process(il_host_sampler *sampler, process *p) {
    IL_EACH(il_watched_thread, thread, p->threads)
        il_unwatch_thread(thread);
    free(p->threads.items);
    il_unwinder_close(p->unwinder);
    il_python_sampler_close(p->python);
    close(p->log);
    *p = sampler->processes.items[--sampler->processes.count];
}

static void add_process(il_host_sampler *sampler, const char *log_name) {
    const int directory = dirfd(sampler->directory);
    process p = {.log = directory < 0 ? -1 : openat(directory, log_name, O_RDONLY | O_CLOEXEC)};
    if (p.log < 0)
        return;
    const il_log_header header = header_of(p.log);
    p.pid = header.pid;
    if (header.caller_count > 0) {
        il_intern(&sampler->seen_logs, log_name, strlen(log_name));
        p.unwinder = il_unwinder_open(p.pid, log_name);
    }
    if (!p.unwinder) {
        close(p.log);
        return;
    }
    /* A process that has executed another program begins a new log. */
    for (size_t i = sampler->processes.count; i-- > 0;) {
        if (sampler->processes.items[i].pid == p.pid)
            drop_process(sampler, &sampler->processes.items[i]);
    }
    p.python = il_python_sampler_open(&header.python, &sampler->samples);
    sampler->has_seen_python |= p.python != NULL;
    IL_PUSH(sampler->processes, p);
}

static void add_threads(process *p) {
    const il_log_header header = header_of(p->log);
    il_python_sampler_update(p->python, &header.python);
    if (header.caller_count - p->known_callers > IL_LOG_CALLERS)
        p->known_callers = header.caller_count - il_min(header.caller_count, IL_LOG_CALLERS);
    for (; p->known_callers < header.caller_count; p->known_callers++) {
        if (p->threads.count < IL_LOG_CALLERS)
            IL_PUSH(p->threads,
                    il_watch_thread(p->pid, header.callers[p->known_callers % IL_LOG_CALLERS],
                                    PERIOD_SECONDS));
    }
}

static void search(il_host_sampler *sampler) {
    rewinddir(sampler->directory);
    for (const struct dirent *entry; (entry = readdir(sampler->directory));) {
        const char *name = entry->d_name;
        if (*name != '.' && sampler->processes.count < MOST_PROCESSES &&
            il_intern_find(&sampler->seen_logs, name, strlen(name)) == IL_NONE)
            add_process(sampler, name);
    }
    for (size_t i = sampler->processes.count; i-- > 0;) {
        process *p = &sampler->processes.items[i];
        add_threads(p);
        char path[32];
        snprintf(path, sizeof path, "/proc/%d", (int)p->pid);
        if (p->threads.count == 0 && access(path, F_OK) != 0)
            drop_process(sampler, p);
    }
}

/* The snapshot of a running thread is from some time since its sample before. So it belongs with a
 * Python line only if that sample had the same line. */
static il_host_sample sample_of(il_host_sampler *sampler, process *p, il_watched_thread *thread,
                                bool has_snapshot) {
    const uint64_t now = il_log_now();
    const il_id place = il_sample_python(p->python, thread);
    const bool unwinds = has_snapshot && (place == IL_NONE || place == thread->python_place);
    thread->python_place = place;
    return (il_host_sample){
        place == IL_NONE ? sampler->snapshot.time : now, p->pid, thread->number,
        unwinds ? il_unwind(p->unwinder, &sampler->snapshot, &sampler->samples) : IL_NONE, place};
}

/* A missed sample is kept too, so that the others are not taken for more of the time than they
 * stand for. */
static void sample(il_host_sampler *sampler, process *p) {
    for (size_t i = p->threads.count; i-- > 0;) {
        il_watched_thread *thread = &p->threads.items[i];
        const il_snapshot_result result = il_take_snapshot(thread, &sampler->snapshot);
        if (result == IL_SNAPSHOT_THREAD_ENDED || (thread->state < 0 && !p->python)) {
            il_unwatch_thread(thread);
            *thread = p->threads.items[--p->threads.count];
            continue;
        }
        const il_host_sample taken = sample_of(sampler, p, thread, result == IL_SNAPSHOT_TAKEN);
        IL_PUSH(sampler->samples.all, taken);
    }
}

static double own_cpu_seconds(void) {
    struct timespec used;
    clock_gettime(CLOCK_THREAD_CPUTIME_ID, &used);
    return (double)used.tv_sec + (double)used.tv_nsec / 1e9;
}

static void *sampler_main(void *argument) {
    il_host_sampler *sampler = argument;
    const double start = il_now();
    for (size_t turn = 0;; turn++) {
        const size_t doublings = il_min(sampler->samples.all.count / SAMPLES_PER_DOUBLING, 16);
        const double share = sampler->has_seen_python ? MOST_CPU_SHARE_WITH_PYTHON : MOST_CPU_SHARE;
        const double repaid = start + (own_cpu_seconds() - ALLOWANCE_SECONDS) / share;
        il_eventcount_wait(&sampler->finished, 0,
                           il_fmax(PERIOD_SECONDS * (double)(1 << doublings),
                                   il_fmin(repaid - il_now(), LONGEST_PAUSE_SECONDS)));
        if (sampler->finished.notifications > 0)
            return NULL;
        if (turn % TURNS_PER_SEARCH == 0)
            search(sampler);
        IL_EACH(process, p, sampler->processes)
            sample(sampler, p);
    }
}

il_host_sampler *il_host_sampler_start(const char *directory) {
    il_host_sampler *sampler = IL_NEW(il_host_sampler, 1);
    sampler->directory = opendir(directory);
    /* Every signal is left to the main thread, which passes it on to the command. */
    sigset_t all;
    sigset_t callers;
    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &callers);
    const bool started =
        sampler->directory && pthread_create(&sampler->thread, NULL, sampler_main, sampler) == 0;
    pthread_sigmask(SIG_SETMASK, &callers, NULL);
    if (started)
        return sampler;
    if (sampler->directory)
        closedir(sampler->directory);
    free(sampler);
    return NULL;
}

il_host_samples il_host_sampler_finish(il_host_sampler *sampler) {
    if (!sampler)
        return (il_host_samples){0};
    il_eventcount_notify(&sampler->finished);
    pthread_join(sampler->thread, NULL);
    while (sampler->processes.count > 0)
        drop_process(sampler, sampler->processes.items);
    const il_host_samples samples = sampler->samples;
    free(sampler->processes.items);
    il_intern_table_free(&sampler->seen_logs);
    closedir(sampler->directory);
    free(sampler);
    return samples;
}

void il_host_samples_free(il_host_samples *samples) {
    free(samples->all.items);
    il_intern_table_free(&samples->stacks);
    il_intern_table_free(&samples->modules);
    il_intern_table_free(&samples->python_places);
    il_intern_table_free(&samples->python_codes);
}
