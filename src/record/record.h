/* The recorder is the library that the CUDA driver injects into a recorded program. It must not
 * change what the program does: it prints nothing, keeps no descriptor open, and preserves errno.
 *
 * start.c picks one of two modes. Normally calls.c, activity.c and nvtx.c write a timeline through
 * log.c, in the format of trace/log.h, with the call sites of stack.c and python.h. In the second
 * run of --counters, the files of counters.h profile a few launches instead. */
#ifndef IL_RECORD_RECORD_H
#define IL_RECORD_RECORD_H

#include <errno.h>
#include <pthread.h>
#include <stdbool.h>

#include <cupti.h>

#include "core/array.h"
#include "trace/log.h"

/* During cuInit, the driver calls this function in the library that CUDA_INJECTION64_PATH names. */
int InitializeInjection(void);

/* System calls in the program's threads must neither change errno nor act on a cancellation. */
typedef struct il_caller_state {
    int error;
    int cancel_state;
} il_caller_state;

static inline il_caller_state il_save_caller_state(void) {
    il_caller_state saved = {.error = errno};
    pthread_setcancelstate(PTHREAD_CANCEL_DISABLE, &saved.cancel_state);
    return saved;
}

static inline void il_restore_caller_state(il_caller_state saved) {
    pthread_setcancelstate(saved.cancel_state, NULL);
    errno = saved.error;
}

/* ---- log_file.c: the log is a mapped file, so that it outlasts a crash ---- */

typedef struct il_log_window {
    char *memory; /* It is NULL if the file could not grow. */
    size_t number;
} il_log_window;

/* Creates the file at the first call. Returns NULL if there is no file. */
il_log_header *il_log_file_header(void);

il_log_window il_log_map_window(void);

/* The header's window stays mapped. */
void il_log_unmap_window(il_log_window window);

/* ---- log.c ---- */

void il_log_write(il_log_kind kind, const void *body, size_t bytes);

/* The call's end time is taken after it is logged, so that the recorder's overhead counts as part
 * of the call and not as the program's own work. Returns that time. */
uint64_t il_log_write_call(const il_log_call *call, size_t bytes);

/* Returns the text's key, and logs the text if it is new. */
uint64_t il_log_name_of(const char *text);

/* These two are for CUPTI's activity records. */
void il_log_write_activity(il_log_kind kind, const void *body, size_t bytes);
uint64_t il_log_activity_name_of(const char *text);

/* Maps and touches the next window, so that the program's calls take no page faults. Only one
 * thread, which is the recorder's own, may call this. */
void il_log_prepare_window(void);

void il_log_set_state(il_log_state state, const char *reason);
void il_log_count_dropped(size_t records);
uint32_t il_log_thread(void);

/* Returns whether this thread is in a signal handler that has interrupted its own write to the log.
 * No other thread can write then. */
bool il_log_is_interrupted(void);

/* ---- cupti.c: loaded at run time, so that its absence can be reported ---- */

#define IL_CUPTI_FUNCTIONS(X)                                                                      \
    X(ActivityConfigureUnifiedMemoryCounter)                                                       \
    X(ActivityEnable)                                                                              \
    X(ActivityFlushAll)                                                                            \
    X(ActivityGetNextRecord)                                                                       \
    X(ActivityGetNumDroppedRecords)                                                                \
    X(ActivityRegisterCallbacks)                                                                   \
    X(ActivityRegisterTimestampCallback)                                                           \
    X(EnableCallback)                                                                              \
    X(GetCallbackName)                                                                             \
    X(GetResultString)                                                                             \
    X(GetVersion)                                                                                  \
    X(Subscribe)                                                                                   \
    X(Unsubscribe)

// NOLINTNEXTLINE(bugprone-macro-parentheses): a declarator
#define IL_DECLARE_CUPTI(name) __typeof__(cupti##name) *name;

enum { IL_MAX_CALLBACK_ID = 2048 };

typedef struct il_cupti_functions {
    IL_CUPTI_FUNCTIONS(IL_DECLARE_CUPTI)
} il_cupti_functions;

extern il_cupti_functions il_cupti;

/* Fills in il_cupti. Returns NULL, or the reason for a failure, which lasts until the next call. */
const char *il_cupti_load(const char *path);

/* Stores the symbol's address in a function pointer, and returns whether it was found. */
bool il_find_symbol(void *from, const char *name, void *function);

/* ---- cupti_search.c ---- */

typedef IL_LIST_OF(char *) il_path_list;

/* Returns paths and bare names to try in turn. They begin either with the CUPTI that the program
 * has loaded or that matches its CUDA, or with the newest that the driver supports. */
il_path_list il_cupti_copies(bool prefers_programs_own);
void il_path_list_free(il_path_list *list);

/* ---- calls.c ---- */

CUptiResult il_calls_subscribe(CUpti_SubscriberHandle *subscriber);

/* ---- activity.c: what the GPU did ---- */

CUptiResult il_activity_start(void);

/* This must be called after the driver has started and before the first context is created. */
void il_activity_watch_migrations(void);

/* Flushes CUPTI's buffers and sets the log's final state. It has a timeout, since the program may
 * be exiting from a signal handler that has interrupted CUPTI. */
void il_activity_finish(void);

/* ---- stack.c ---- */

/* Returns the key of the calling thread's stack, and logs the stack if it is new. `subject` tells
 * apart the many launches of one function, and is NULL for other calls. It returns 0 for a launch
 * if unwinding would slow down the launches noticeably. */
uint64_t il_log_stack_here(const void *subject);

/* ---- page_ins.c ---- */

/* Each thread has its own, which starts zeroed. */
typedef struct il_page_in_watch {
    uint64_t seen_at;
    uint64_t checked_at; /* The two counts below are from this time. */
    uint64_t faults;
    uint64_t cpu_nanoseconds;
} il_page_in_watch;

/* Logs the thread's waits for the disk since it last called either function. */
void il_log_page_ins(il_page_in_watch *watch, uint64_t now);

/* Passes over the waits in the recorder's own work, which count as its overhead. */
void il_skip_page_ins(il_page_in_watch *watch, uint64_t now);

/* ---- fingerprint.c ---- */

/* Returns 0 if the memory is small or mostly one value, or if the host cannot read it. */
uint64_t il_fingerprint_of(const void *memory, size_t bytes);

#endif
