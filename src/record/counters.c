/* Profiles the launches that the command has requested, and holds back all other launches while the
 * profiler is on. */
#include "record/counters.h"

#include <fcntl.h>
#include <pthread.h>
#include <stdatomic.h>
#include <stdio.h>
#include <sys/mman.h>
#include <unistd.h>

#include "core/numbers.h"
#include "core/text.h"

static il_counter_requests *requests;
static _Atomic uint32_t matching_launches[IL_MAX_COUNTER_REQUESTS];

/* Nothing is profiled during stream capture: a captured launch runs nothing, and the profiler's
 * synchronisation would invalidate the capture. */
static atomic_int open_captures;

/* Ordinary launches hold this lock for reading, and the profiled launch holds it for writing. */
static pthread_rwlock_t launch_lock = PTHREAD_RWLOCK_WRITER_NONRECURSIVE_INITIALIZER_NP;

static _Thread_local size_t depth;
static _Thread_local il_counter_request *profiled;

static void set_error(il_profiler_error error, const char *reason) {
    snprintf(requests->reason, sizeof requests->reason, "%s", reason);
    __atomic_store_n(&requests->error, error, __ATOMIC_RELEASE);
}

static il_profiler_error error_for(CUptiResult result) {
    return result == CUPTI_ERROR_INSUFFICIENT_PRIVILEGES ||
                   result == CUPTI_ERROR_VIRTUALIZED_DEVICE_INSUFFICIENT_PRIVILEGES
               ? IL_PROFILER_ERROR_DENIED
               : IL_PROFILER_ERROR_OTHER;
}

static void report_failure(il_profiler_failure failure, il_profiler_error error) {
    const char *result = "";
    char reason[sizeof requests->reason];
    il_cupti.GetResultString(failure.result, &result);
    snprintf(reason, sizeof reason, "%s: %s", failure.function, result);
    set_error(error, reason);
}

static bool try_lock_counters(void) {
    return __atomic_compare_exchange_n(&requests->reader, &(uint32_t){0}, (uint32_t)getpid(), false,
                                       __ATOMIC_ACQUIRE, __ATOMIC_RELAXED);
}

static void unlock_counters(void) {
    __atomic_store_n(&requests->reader, 0, __ATOMIC_RELEASE);
}

/* If another thread or process holds the counters, the request is left for a later launch, because
 * waiting could deadlock. */
static il_counter_request *claim_request(const il_launch_key *key) {
    il_counter_request *claimed = NULL;
    for (size_t i = 0; i < il_min(requests->count, IL_MAX_COUNTER_REQUESTS); i++) {
        il_counter_request *request = &requests->items[i];
        if (memcmp(&request->key, key, sizeof *key) != 0 ||
            matching_launches[i]++ < request->launches_before || claimed ||
            __atomic_load_n(&request->state, __ATOMIC_RELAXED) != IL_COUNTERS_PENDING ||
            !try_lock_counters())
            continue;
        if (request->state == IL_COUNTERS_PENDING && requests->error == IL_PROFILER_ERROR_NONE)
            claimed = request;
        else
            unlock_counters();
    }
    return claimed;
}

static void finish_request(il_counter_request *request, il_counter_request_state state) {
    __atomic_store_n(&request->state, state, __ATOMIC_RELEASE);
    unlock_counters();
}

static void before_launch(const CUpti_CallbackData *call) {
    const il_recorded_launch launch = il_recorded_launch_of(call);
    il_counter_request *request = open_captures == 0 ? claim_request(&launch.key) : NULL;
    if (request && !requests->finds_lines)
        il_find_buffers(&launch, &request->metrics);
    if (request && request->metrics.has_host_memory) {
        finish_request(request, IL_COUNTERS_FAILED);
        request = NULL;
    }
    if (!request) {
        pthread_rwlock_rdlock(&launch_lock);
        return;
    }
    il_find_launcher(&request->metrics);
    __atomic_store_n(&request->state, IL_COUNTERS_STARTED, __ATOMIC_RELAXED);
    pthread_rwlock_wrlock(&launch_lock);
    const il_profiler_failure failure =
        requests->finds_lines ? il_lines_begin(call->context) : il_profiler_begin(call->context);
    if (failure.result == CUPTI_SUCCESS) {
        profiled = request;
        return;
    }
    report_failure(failure, error_for(failure.result));
    finish_request(request, IL_COUNTERS_FAILED);
}

static void after_launch(void) {
    if (profiled) {
        const il_profiler_failure failure = requests->finds_lines
                                                ? il_lines_end(profiled->metrics.wasteful_lines)
                                                : il_profiler_end(profiled->metrics.counters);
        if (failure.result != CUPTI_SUCCESS)
            report_failure(failure, IL_PROFILER_ERROR_NONE);
        finish_request(profiled,
                       failure.result == CUPTI_SUCCESS ? IL_COUNTERS_READ : IL_COUNTERS_FAILED);
        profiled = NULL;
    }
    pthread_rwlock_unlock(&launch_lock);
}

static bool launches_kernel(const char *name) {
    return il_starts_with(name, "cuLaunchKernel") ||
           (il_starts_with(name, "cuLaunchCooperativeKernel") && !strstr(name, "MultiDevice"));
}

static bool begins_capture(const char *name) {
    return il_starts_with(name, "cuStreamBeginCapture");
}

static bool ends_capture(const char *name) {
    return il_starts_with(name, "cuStreamEndCapture");
}

static void enter(const CUpti_CallbackData *call) {
    if (launches_kernel(call->functionName))
        before_launch(call);
    else
        pthread_rwlock_rdlock(&launch_lock);
}

static void leave(const CUpti_CallbackData *call) {
    if (begins_capture(call->functionName) && *(const int *)call->functionReturnValue == 0)
        open_captures++;
    else if (ends_capture(call->functionName) && open_captures > 0)
        open_captures--;
    after_launch();
}

static void on_module(const CUpti_ResourceData *resource) {
    const CUpti_ModuleResourceData *module = resource->resourceDescriptor;
    if (!il_has_line_table(module))
        return;
    __atomic_store_n(&requests->has_line_tables, true, __ATOMIC_RELAXED);
    if (requests->finds_lines)
        il_keep_cubin(module);
}

static void on_call(const CUpti_CallbackData *call) {
    if (call->callbackSite == CUPTI_API_ENTER) {
        if (depth++ == 0)
            enter(call);
    } else if (depth > 0) {
        if (depth == 1)
            leave(call);
        depth--;
    }
}

static void on_callback(void *unused, CUpti_CallbackDomain domain, CUpti_CallbackId id,
                        const void *data) {
    (void)unused, (void)id;
    if (domain == CUPTI_CB_DOMAIN_RESOURCE)
        on_module(data);
    else
        on_call(data);
}

static il_counter_requests *map_requests(const char *path) {
    const int descriptor = open(path, O_RDWR | O_CLOEXEC);
    if (descriptor < 0)
        return NULL;
    void *memory =
        mmap(NULL, sizeof(il_counter_requests), PROT_READ | PROT_WRITE, MAP_SHARED, descriptor, 0);
    close(descriptor);
    return memory == MAP_FAILED ? NULL : memory;
}

/* Only the driver API is hooked, because the runtime's launches go through it. */
static void hook_launches(CUpti_SubscriberHandle subscriber) {
    for (CUpti_CallbackId id = 1; id < IL_MAX_CALLBACK_ID; id++) {
        const char *name = NULL;
        if (il_cupti.GetCallbackName(CUPTI_CB_DOMAIN_DRIVER_API, id, &name) == CUPTI_SUCCESS &&
            name &&
            (launches_kernel(name) || begins_capture(name) || ends_capture(name) ||
             il_starts_with(name, "cuGraphLaunch")))
            il_cupti.EnableCallback(1, subscriber, CUPTI_CB_DOMAIN_DRIVER_API, id);
    }
}

void il_record_counters_start(const char *requests_path) {
    requests = map_requests(requests_path);
    if (!requests)
        return;
    const char *missing = il_profiling_load();
    if (missing) {
        set_error(IL_PROFILER_ERROR_OTHER, missing);
        return;
    }
    CUpti_SubscriberHandle subscriber;
    const CUptiResult result = il_cupti.Subscribe(&subscriber, on_callback, NULL);
    if (result != CUPTI_SUCCESS) {
        report_failure((il_profiler_failure){result, "cuptiSubscribe"}, IL_PROFILER_ERROR_OTHER);
        return;
    }
    hook_launches(subscriber);
    il_cupti.EnableCallback(1, subscriber, CUPTI_CB_DOMAIN_RESOURCE,
                            CUPTI_CBID_RESOURCE_MODULE_LOADED);
}
