/* Logs the program's CUDA calls through CUPTI's callbacks. Only the calls that the replay needs are
 * hooked, and a nested call counts as part of the outer one. */
#include <stdatomic.h>
#include <stdio.h>
#include <string.h>

#include "core/numbers.h"
#include "record/python.h"
#include "trace/roles.h"

/* Queries of unfinished work at most this far apart, with no other call between them, are one
 * polling loop, which may sleep. */
static const uint64_t POLL_INTERVAL_NANOSECONDS = 2000000;

/* A layout says what a call's first arguments are. */
typedef enum layout { OTHER, TO_FROM_BYTES, RESULT_BYTES, ADDRESS_BYTES, ADDRESS } layout;

typedef struct hook {
    const char *text; /* This is the call's name, which CUPTI keeps. */
    uint64_t name;
    il_call_role role;
    layout arguments;
    bool makes_context;
    bool manages_memory;
} hook;

typedef struct caller {
    size_t depth;
    il_log_call call;
    uint64_t polling_since;
    uint64_t last_poll;
    uint64_t query_result; /* It is 0 unless the thread's last call was a query. */
    il_page_in_watch page_ins;
} caller;

/* Row 0 is for the driver API and row 1 for the runtime API. */
static hook hooks[2][IL_MAX_CALLBACK_ID];
static _Thread_local caller this_thread;

/* Fingerprints stop once the program has managed memory, because reading that would migrate it. */
static atomic_bool has_managed_memory;

/* The calls' names were logged at the start, which a forked child's log lacks. */
static bool is_forked;

static layout layout_of(const char *name, il_call_role role) {
    static const struct {
        const char *names;
        layout arguments;
    } known[] = {
        {" cudaMemcpy cudaMemcpyAsync cuMemcpy cuMemcpyAsync cuMemcpyHtoD cuMemcpyHtoDAsync"
         " cuMemcpyDtoH cuMemcpyDtoHAsync cuMemcpyDtoD cuMemcpyDtoDAsync ",
         TO_FROM_BYTES},
        {" cudaMalloc cudaMallocHost cudaMallocManaged cudaMallocAsync cudaHostAlloc cuMemAlloc"
         " cuMemAllocHost cuMemAllocManaged cuMemAllocAsync cuMemHostAlloc ",
         RESULT_BYTES},
        {" cudaHostRegister cuMemHostRegister ", ADDRESS_BYTES},
        {" cudaFreeAsync cuMemFreeAsync ", ADDRESS}};
    char word[128];
    snprintf(word, sizeof word, " %.*s ", (int)il_plain_name_length(name), name);
    for (size_t i = 0; i < IL_COUNT_OF(known); i++) {
        if (strstr(known[i].names, word))
            return known[i].arguments;
    }
    return il_role_frees(role) ? ADDRESS : OTHER;
}

static void read_operands(layout arguments, const void *parameters, il_call_operands *operands) {
    const uint64_t *words = parameters;
    if (arguments == TO_FROM_BYTES)
        *operands = (il_call_operands){.to = words[0], .from = words[1], .bytes = words[2]};
    else if (arguments == RESULT_BYTES)
        *operands =
            (il_call_operands){.to = **(const uint64_t *const *)parameters, .bytes = words[1]};
    else if (arguments == ADDRESS_BYTES)
        *operands = (il_call_operands){.to = words[0], .bytes = words[1]};
    else if (arguments == ADDRESS)
        *operands = (il_call_operands){.from = words[0]};
}

static uint64_t fingerprint_of(const il_call_operands *copy) {
    if (has_managed_memory)
        return 0;
    // NOLINTBEGIN(performance-no-int-to-ptr): CUDA's addresses are numbers
    const uint64_t of_source = il_fingerprint_of((const void *)copy->from, copy->bytes);
    return of_source ? of_source : il_fingerprint_of((const void *)copy->to, copy->bytes);
    // NOLINTEND(performance-no-int-to-ptr)
}

/* A polling loop is logged as one call, which ends with the query that succeeds or fails. Returns
 * whether this query ended the loop. A loop that waits for success repeats a failing query without
 * end, which would fill the disk, so only the first of those counts. */
static bool track_polling(caller *self) {
    const bool fails_again = self->call.result != 0 && self->call.result == self->query_result;
    const bool ended =
        self->call.result != CUDA_ERROR_NOT_READY; /* The runtime has the same code. */
    if (self->call.start - self->last_poll > POLL_INTERVAL_NANOSECONDS)
        self->polling_since = self->call.start;
    self->last_poll = ended ? 0 : self->call.returned;
    self->call.start = self->polling_since;
    return ended && !fails_again;
}

/* The first parameter of every kind of launch is a pointer, to the kernel, its configuration or the
 * graph. */
static const void *subject_of(const hook *h, const CUpti_CallbackData *data) {
    const bool launched = il_role_launches(h->role) && data->functionParams;
    return launched ? *(const void *const *)data->functionParams : NULL;
}

static void write_call(caller *self, const hook *h, const CUpti_CallbackData *data) {
    il_log_call *call = &self->call;
    const bool has_site = il_role_launches(h->role) || il_role_copies(h->role) ||
                          il_role_synchronises(h->role) || il_role_manages_memory(h->role) ||
                          h->arguments != OTHER || call->result != 0;
    if (il_role_copies(h->role))
        call->operands.fingerprint = fingerprint_of(&call->operands);
    if (has_site) {
        call->stack = il_log_stack_here(call->result == 0 ? subject_of(h, data) : NULL);
        call->python = il_python_place_here(call);
    }
    const bool has_operands = call->operands.from || call->operands.to;
    const size_t bytes = has_operands ? sizeof *call : offsetof(il_log_call, operands);
    const uint64_t end = il_log_write_call(call, has_site ? bytes : offsetof(il_log_call, stack));
    il_skip_page_ins(&self->page_ins, end);
}

static void enter(caller *self, const hook *h, uint32_t correlation) {
    if (self->depth++ == 0) {
        self->call = (il_log_call){.start = il_log_now(),
                                   .name = is_forked ? il_log_name_of(h->text) : h->name,
                                   .thread = il_log_thread(),
                                   .correlation = correlation};
        il_log_page_ins(&self->page_ins, self->call.start);
    }
    if (h->makes_context)
        il_activity_watch_migrations();
    if (h->manages_memory)
        has_managed_memory = true;
}

static void leave(caller *self, const hook *h, const CUpti_CallbackData *data) {
    const unsigned result = *(const unsigned *)data->functionReturnValue;
    /* For a copy to or from a symbol, only the nested driver call has the address. */
    if (result == 0 && (self->depth == 1 || h->arguments == TO_FROM_BYTES))
        read_operands(h->arguments, data->functionParams, &self->call.operands);
    if (self->depth == 1) {
        self->call.returned = il_log_now();
        self->call.result = result;
        il_log_page_ins(&self->page_ins, self->call.returned);
        if (h->role != IL_CALL_QUERY)
            self->last_poll = 0;
        if (h->role != IL_CALL_QUERY || track_polling(self))
            write_call(self, h, data);
        self->query_result = h->role == IL_CALL_QUERY ? result : 0;
    }
    self->depth--; /* This comes last, so that a signal handler's calls count as nested ones. */
}

static void on_call(void *unused, CUpti_CallbackDomain domain, CUpti_CallbackId id,
                    const void *call) {
    (void)unused;
    const CUpti_CallbackData *data = call;
    const hook *h = &hooks[domain == CUPTI_CB_DOMAIN_RUNTIME_API][id];
    caller *self = &this_thread;
    if (data->callbackSite == CUPTI_API_ENTER)
        enter(self, h, data->correlationId);
    /* The call that loaded the recorder exits without having been seen to enter. */
    else if (self->depth > 0)
        leave(self, h, data);
}

static void hook_domain(CUpti_SubscriberHandle subscriber, CUpti_CallbackDomain domain) {
    for (CUpti_CallbackId id = 1; id < IL_MAX_CALLBACK_ID; id++) {
        const char *name = NULL;
        if (il_cupti.GetCallbackName(domain, id, &name) != CUPTI_SUCCESS || !name)
            continue;
        const il_call_role role = il_role_of(name);
        if (role == IL_CALL_OTHER)
            continue;
        hooks[domain == CUPTI_CB_DOMAIN_RUNTIME_API][id] =
            (hook){.text = name,
                   .name = il_log_name_of(name),
                   .role = role,
                   .arguments = layout_of(name, role),
                   .makes_context = role == IL_CALL_SETUP && strstr(name, "Ctx"),
                   .manages_memory = strstr(name, "Managed") != NULL};
        il_cupti.EnableCallback(1, subscriber, domain, id);
    }
}

static void note_fork(void) {
    is_forked = true;
}

CUptiResult il_calls_subscribe(CUpti_SubscriberHandle *subscriber) {
    const CUptiResult result = il_cupti.Subscribe(subscriber, on_call, NULL);
    if (result == CUPTI_SUCCESS) {
        pthread_atfork(NULL, NULL, note_fork);
        hook_domain(*subscriber, CUPTI_CB_DOMAIN_DRIVER_API);
        hook_domain(*subscriber, CUPTI_CB_DOMAIN_RUNTIME_API);
    }
    return result;
}
