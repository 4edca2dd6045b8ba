/* The library that the driver loads into a recorded program. It must not change what the program
 * does: it prints nothing, keeps no descriptor open, and leaves errno alone. */
#ifndef IL_RECORD_RECORD_H
#define IL_RECORD_RECORD_H

#include <stdbool.h>

#include <cupti.h>

#include "trace/log.h"

/* The driver calls it in cuInit, in the library that CUDA_INJECTION64_PATH names. */
int InitializeInjection(void);

/* ---- log.c: entries go into a mapped file, so that they outlast a crash ---- */

void il_log_write(il_log_kind kind, const void *body, size_t bytes);

/* The call ends once it is logged, so that the recorder's time does not pass for the program's. */
void il_log_write_call(const il_log_call *call, size_t bytes);

/* Returns the key, having written the text if it is new. */
uint64_t il_log_name_of(const char *text);

void il_log_set_state(il_log_state state, const char *reason);
void il_log_count_dropped(size_t records);
uint32_t il_log_thread(void);

/* Whether this thread is in a signal handler that has interrupted its write. No other can write
 * then. */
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
    X(Subscribe)                                                                                   \
    X(Unsubscribe)

// NOLINTNEXTLINE(bugprone-macro-parentheses): a declarator
#define IL_DECLARE_CUPTI(name) __typeof__(cupti##name) *name;

enum { IL_MAX_CALLBACK_ID = 2048 };

typedef struct il_cupti_functions {
    IL_CUPTI_FUNCTIONS(IL_DECLARE_CUPTI)
} il_cupti_functions;

extern il_cupti_functions il_cupti;

/* Returns NULL, or why it failed. */
const char *il_cupti_load(void);

/* ---- calls.c ---- */

CUptiResult il_calls_subscribe(CUpti_SubscriberHandle *subscriber);

/* ---- activity.c: what the GPU did ---- */

CUptiResult il_activity_start(void);

/* Has to come after the driver's start and before the first context. */
void il_activity_watch_migrations(void);

/* Flushes, and sets the log's last state. It gives up in time, since the program may be exiting
 * from a signal handler that has interrupted CUPTI. */
void il_activity_finish(void);

/* ---- stack.c ---- */

/* Returns the key of the calling thread's stack, having written it if it is new. */
uint64_t il_log_stack_here(void);

/* ---- fingerprint.c ---- */

/* 0 if the memory is small or mostly one value, or if the host cannot read it. */
uint64_t il_fingerprint_of(const void *memory, size_t bytes);

#endif
