/* Appends entries to the log. There are two writers, each with windows and a lock of its own: one
 * for the program's threads, and one for CUPTI's activity records. So a call never waits while a
 * buffer of records is logged. Each writer logs the names that its own entries use. */
#include <signal.h>
#include <stdio.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "record/record.h"

enum { CACHED_NAMES = 1 << 13, SMALLEST_PAGE_BYTES = 4096 };

typedef struct writer {
    _Alignas(IL_CACHE_LINE_BYTES) pthread_mutex_t lock;
    il_log_header *header; /* It is NULL if there is no file. */
    il_log_window window;  /* Its memory is NULL once the file cannot grow. */
    size_t used;
    bool started;
    bool has_asked_for_spare;
    il_log_window spare;   /* This is the next window, if it has been mapped in advance. */
    il_log_window retired; /* This window is full, and has yet to be unmapped. */
    il_log_name name;
    uint64_t names[CACHED_NAMES];
} writer;

static writer of_program;
static writer of_activity;

static _Thread_local struct {
    uint32_t number;
    bool has_called;
    volatile sig_atomic_t is_writing;
} thread;

static void reset(writer *w) {
    if (w->started)
        memset(w, 0, sizeof *w);
    pthread_mutex_init(&w->lock, NULL);
}

static void reset_writers(void) {
    reset(&of_program);
    reset(&of_activity);
    thread.number = 0;
    thread.has_called = false;
}

__attribute__((constructor)) static void prepare(void) {
    reset_writers();
    pthread_atfork(NULL, NULL, reset_writers);
}

/* The program's writer begins in the header's window. */
static void start(writer *w) {
    w->started = true;
    w->header = il_log_file_header();
    if (w == &of_program) {
        w->window.memory = (char *)w->header;
        w->used = sizeof *w->header;
    } else if (w->header) {
        w->window = il_log_map_window();
    }
}

/* Returns false, without locking, in a signal handler that has interrupted a write. */
static bool lock(writer *w) {
    if (thread.is_writing)
        return false;
    thread.is_writing = true;
    pthread_mutex_lock(&w->lock);
    if (!w->started)
        start(w);
    return true;
}

static void unlock(writer *w) {
    pthread_mutex_unlock(&w->lock);
    thread.is_writing = false;
}

bool il_log_is_interrupted(void) {
    return thread.is_writing;
}

static void begin_next_window(writer *w) {
    il_log_unmap_window(w->retired);
    w->retired = w->window;
    w->window = w->spare.memory ? w->spare : il_log_map_window();
    w->spare = (il_log_window){0};
    w->has_asked_for_spare = false;
    w->used = 0;
}

/* Returns the address of the body in the log, or NULL if the entry was dropped. */
static void *append(writer *w, il_log_kind kind, const void *body, size_t bytes) {
    const size_t room = sizeof(il_log_entry) + il_round_up(bytes, sizeof(uint64_t));
    if (w->window.memory && w->used + room > IL_LOG_WINDOW_BYTES)
        begin_next_window(w);
    if (!w->window.memory) {
        /* Names and stacks are not records of their own. */
        if (w->header && kind != IL_LOG_NAME && kind != IL_LOG_STACK)
            __atomic_fetch_add(&w->header->dropped, 1, __ATOMIC_RELAXED);
        return NULL;
    }
    il_log_entry *entry = (il_log_entry *)(w->window.memory + w->used);
    w->used += room;
    entry->bytes = (uint32_t)bytes;
    memcpy(entry + 1, body, bytes);
    __atomic_store_n(&entry->kind, kind, __ATOMIC_RELEASE);
    return entry + 1;
}

static void write_with(writer *w, il_log_kind kind, const void *body, size_t bytes) {
    if (!lock(w))
        return;
    append(w, kind, body, bytes);
    unlock(w);
}

void il_log_write(il_log_kind kind, const void *body, size_t bytes) {
    write_with(&of_program, kind, body, bytes);
}

void il_log_write_activity(il_log_kind kind, const void *body, size_t bytes) {
    write_with(&of_activity, kind, body, bytes);
}

static void announce_caller(il_log_header *header, uint32_t number) {
    thread.has_called = true;
    if (!header)
        return;
    header->callers[header->caller_count % IL_LOG_CALLERS] = number;
    __atomic_store_n(&header->caller_count, header->caller_count + 1, __ATOMIC_RELEASE);
}

uint64_t il_log_write_call(const il_log_call *call, size_t bytes) {
    writer *w = &of_program;
    if (!lock(w))
        return il_log_now();
    if (!thread.has_called)
        announce_caller(w->header, call->thread);
    char *logged = append(w, IL_LOG_CALL, call, bytes);
    const uint64_t end = il_log_now();
    if (logged)
        memcpy(logged + offsetof(il_log_call, end), &end, sizeof end);
    unlock(w);
    return end;
}

static uint64_t name_with(writer *w, const char *text) {
    const uint64_t key = il_log_key_of(text);
    if (!lock(w))
        return key;
    uint64_t *cached = &w->names[key % CACHED_NAMES];
    if (*cached != key) {
        *cached = w->name.key = key;
        snprintf(w->name.text, sizeof w->name.text, "%s", text ? text : "");
        append(w, IL_LOG_NAME, &w->name, sizeof w->name.key + strlen(w->name.text) + 1);
    }
    unlock(w);
    return key;
}

uint64_t il_log_name_of(const char *text) {
    return name_with(&of_program, text);
}

uint64_t il_log_activity_name_of(const char *text) {
    return name_with(&of_activity, text);
}

/* A program that logs little never gets a second window. */
static bool needs_spare(const writer *w) {
    return w->window.memory && !w->has_asked_for_spare &&
           (w->window.number > 0 || w->used > IL_LOG_WINDOW_BYTES / 4);
}

void il_log_prepare_window(void) {
    writer *w = &of_program;
    if (!lock(w))
        return;
    const il_log_window retired = w->retired;
    const bool maps = needs_spare(w);
    w->retired = (il_log_window){0};
    w->has_asked_for_spare |= maps;
    unlock(w);
    il_log_unmap_window(retired);
    const il_log_window spare = maps ? il_log_map_window() : (il_log_window){0};
    if (!spare.memory)
        return;
    for (size_t at = 0; at < IL_LOG_WINDOW_BYTES; at += SMALLEST_PAGE_BYTES)
        ((volatile char *)spare.memory)[at] = 0;
    lock(w);
    /* A writer's windows must be in the file's order, since a name comes before its uses. */
    const bool is_in_order = spare.number > w->window.number;
    if (is_in_order)
        w->spare = spare;
    unlock(w);
    if (!is_in_order)
        il_log_unmap_window(spare);
}

void il_log_set_state(il_log_state state, const char *reason) {
    writer *w = &of_program;
    if (!lock(w))
        return;
    if (w->header) {
        w->header->state = state;
        snprintf(w->header->reason, sizeof w->header->reason, "%s", reason);
    }
    unlock(w);
}

void il_log_count_dropped(size_t records) {
    writer *w = &of_activity;
    if (records == 0 || !lock(w))
        return;
    if (w->header)
        __atomic_fetch_add(&w->header->dropped, records, __ATOMIC_RELAXED);
    unlock(w);
}

uint32_t il_log_thread(void) {
    if (thread.number == 0)
        thread.number = (uint32_t)syscall(SYS_gettid); /* glibc 2.28 has no gettid. */
    return thread.number;
}
