/* Logs how long a thread waited for the disk to page in a mapped file. The first process to use a
 * library such as cuBLAS waits so for its code, and later ones find it in the page cache. */
#include <sys/resource.h>

#include "core/numbers.h"
#include "record/record.h"

/* A check makes two system calls, so a thread makes at most one in this time. */
static const uint64_t CHECK_INTERVAL_NANOSECONDS = 1000000;

/* A solid-state or network disk serves a fault within this time, with its read-ahead. Any more time
 * off the CPU is taken to have another cause, such as a sleep. */
static const uint64_t SLOWEST_FAULT_NANOSECONDS = 2000000;

/* Returns the time off the CPU since the last check, if the thread had major faults in it. */
static uint64_t check(il_page_in_watch *watch, uint64_t now) {
    struct rusage usage;
    struct timespec cpu;
    const il_page_in_watch last = *watch;
    watch->seen_at = now;
    if (now - last.checked_at < CHECK_INTERVAL_NANOSECONDS ||
        getrusage(RUSAGE_THREAD, &usage) != 0 || clock_gettime(CLOCK_THREAD_CPUTIME_ID, &cpu) != 0)
        return 0;
    watch->checked_at = now;
    watch->faults = (uint64_t)usage.ru_majflt;
    watch->cpu_nanoseconds = (uint64_t)cpu.tv_sec * 1000000000 + (uint64_t)cpu.tv_nsec;
    const uint64_t on_cpu = watch->cpu_nanoseconds - last.cpu_nanoseconds;
    /* A forked child's counts start again from zero. */
    if (last.checked_at == 0 || watch->faults <= last.faults || on_cpu >= now - last.checked_at)
        return 0;
    return il_min(now - last.checked_at - on_cpu,
                  (watch->faults - last.faults) * SLOWEST_FAULT_NANOSECONDS);
}

void il_log_page_ins(il_page_in_watch *watch, uint64_t now) {
    const uint64_t unseen = now - watch->seen_at;
    const uint64_t waited = il_min(check(watch, now), unseen);
    if (waited > 0)
        il_log_write(IL_LOG_PAGE_IN, &(il_log_page_in){now - waited, now, il_log_thread()},
                     sizeof(il_log_page_in));
}

void il_skip_page_ins(il_page_in_watch *watch, uint64_t now) {
    check(watch, now);
}
