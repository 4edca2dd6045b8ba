#include "mock_cupti.h"

#include <dlfcn.h>
#include <pthread.h>
#include <stdlib.h>
#include <string.h>

#include <cupti.h>

enum {
    MEMCPY = 1,
    LAUNCH,
    SYNCHRONISE,
    QUERY,
    MALLOC,
    NESTED_LAUNCH,
    BEGIN_CAPTURE,
    END_CAPTURE,
    IDS
};
enum { STREAM = 7 };

static const char *const names[IDS] = {NULL,
                                       "cudaMemcpy_v3020",
                                       "cudaLaunchKernel_v7000",
                                       "cudaStreamSynchronize_v3020",
                                       "cudaEventQuery_v3020",
                                       "cudaMalloc_v3020",
                                       "cuLaunchKernel",
                                       "cuStreamBeginCapture_v2",
                                       "cuStreamEndCapture"};

typedef union record {
    CUpti_ActivityKernel9 kernel;
    CUpti_ActivityMemcpy5 copy;
    CUpti_ActivitySynchronization2 sync;
    CUpti_ActivityContext3 context;
} record;

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static CUpti_CallbackFunc callback;
static CUpti_TimestampCallbackFunc now;
static CUpti_BuffersCallbackRequestFunc request;
static CUpti_BuffersCallbackCompleteFunc complete;
static bool enabled[IDS];
static bool reports_modules;
static bool is_capturing;
static int failure;
static _Thread_local fake_kernel launched;
static bool has_other_profiler;
static uint8_t *buffer;
static size_t capacity;
static size_t used;
static size_t dropped;
static _Atomic uint32_t correlations;

/* A copy of the mock in a directory called "refusing" acts as on a driver that it does not support.
 */
static bool is_refusing_copy(void) {
    Dl_info own;
    return dladdr(&lock, &own) && strstr(own.dli_fname, "/refusing/");
}

/* A forked child lacks the recorder's thread, which may be holding the lock. */
static void reset_after_fork(void) {
    lock = (pthread_mutex_t)PTHREAD_MUTEX_INITIALIZER;
    buffer = NULL;
    used = capacity = 0;
}

__attribute__((constructor)) static void prepare(void) {
    pthread_atfork(NULL, NULL, reset_after_fork);
}

/* ---- What the recorder calls ---- */

// NOLINTBEGIN(readability-inconsistent-declaration-parameter-name)

CUptiResult cuptiSubscribe(CUpti_SubscriberHandle *handle, CUpti_CallbackFunc function,
                           void *user) {
    (void)handle, (void)user;
    if (has_other_profiler)
        return CUPTI_ERROR_MULTIPLE_SUBSCRIBERS_NOT_SUPPORTED;
    if (is_refusing_copy())
        return CUPTI_ERROR_NOT_INITIALIZED;
    callback = function;
    return CUPTI_SUCCESS;
}

CUptiResult cuptiGetVersion(uint32_t *version) {
    const char *chosen = getenv("MOCK_CUPTI_VERSION");
    *version = chosen ? (uint32_t)strtoul(chosen, NULL, 10) : CUPTI_API_VERSION;
    return CUPTI_SUCCESS;
}

CUptiResult cuptiUnsubscribe(CUpti_SubscriberHandle handle) {
    return (void)handle, CUPTI_SUCCESS;
}

CUptiResult cuptiEnableCallback(uint32_t on, CUpti_SubscriberHandle handle,
                                CUpti_CallbackDomain domain, CUpti_CallbackId id) {
    *(domain == CUPTI_CB_DOMAIN_RESOURCE ? &reports_modules : &enabled[id]) = on;
    return (void)handle, CUPTI_SUCCESS;
}

CUptiResult cuptiGetCallbackName(CUpti_CallbackDomain domain, uint32_t id, const char **name) {
    (void)domain;
    *name = id < IDS ? names[id] : NULL;
    return *name ? CUPTI_SUCCESS : CUPTI_ERROR_INVALID_PARAMETER;
}

CUptiResult cuptiGetResultString(CUptiResult result, const char **text) {
    *text = "mock CUPTI error";
    return (void)result, CUPTI_SUCCESS;
}

/* This refuses the kind that CUPTI 12 refuses. */
CUptiResult cuptiActivityEnable(CUpti_ActivityKind kind) {
    return kind == CUPTI_ACTIVITY_KIND_CUDA_EVENT ? CUPTI_ERROR_INVALID_KIND : CUPTI_SUCCESS;
}

CUptiResult
cuptiActivityConfigureUnifiedMemoryCounter(CUpti_ActivityUnifiedMemoryCounterConfig *counters,
                                           uint32_t count) {
    return (void)counters, (void)count, CUPTI_ERROR_UM_PROFILING_NOT_SUPPORTED;
}

CUptiResult cuptiActivityRegisterTimestampCallback(CUpti_TimestampCallbackFunc function) {
    now = function;
    return CUPTI_SUCCESS;
}

CUptiResult cuptiActivityRegisterCallbacks(CUpti_BuffersCallbackRequestFunc requested,
                                           CUpti_BuffersCallbackCompleteFunc completed) {
    request = requested;
    complete = completed;
    return CUPTI_SUCCESS;
}

CUptiResult cuptiActivityGetNextRecord(uint8_t *records, size_t bytes, CUpti_Activity **next) {
    uint8_t *at = *next ? (uint8_t *)*next + sizeof(record) : records;
    *next = (CUpti_Activity *)at;
    return at < records + bytes ? CUPTI_SUCCESS : CUPTI_ERROR_MAX_LIMIT_REACHED;
}

CUptiResult cuptiActivityGetNumDroppedRecords(CUcontext context, uint32_t stream, size_t *count) {
    *count = dropped;
    dropped = 0;
    return (void)context, (void)stream, CUPTI_SUCCESS;
}

static void complete_buffer(void) {
    if (buffer && !has_other_profiler)
        complete(NULL, 0, buffer, capacity, used);
    buffer = NULL;
    used = 0;
}

CUptiResult cuptiActivityFlushAll(uint32_t flags) {
    pthread_mutex_lock(&lock);
    complete_buffer();
    pthread_mutex_unlock(&lock);
    return (void)flags, CUPTI_SUCCESS;
}

// NOLINTEND(readability-inconsistent-declaration-parameter-name)

/* ---- What the program calls ---- */

static void add(const record *r) {
    if (!request)
        return;
    pthread_mutex_lock(&lock);
    if (used + sizeof *r > capacity)
        complete_buffer();
    if (!buffer)
        request(&buffer, &capacity, &(size_t){0});
    memcpy(buffer + used, r, sizeof *r);
    used += sizeof *r;
    pthread_mutex_unlock(&lock);
}

static void report(uint32_t id, CUpti_ApiCallbackSite site, uint32_t correlation,
                   const void *parameters, int result) {
    const CUpti_CallbackData data = {.callbackSite = site,
                                     .correlationId = correlation,
                                     .functionName = names[id],
                                     .symbolName = launched.name,
                                     .functionParams = parameters,
                                     .functionReturnValue = &result};
    if (enabled[id])
        callback(NULL,
                 id >= NESTED_LAUNCH ? CUPTI_CB_DOMAIN_DRIVER_API : CUPTI_CB_DOMAIN_RUNTIME_API, id,
                 &data);
}

static void launch(uint32_t correlation, uint64_t start) {
    const cuLaunchKernel_params parameters = {.gridDimX = 3,
                                              .gridDimY = 2,
                                              .gridDimZ = 1,
                                              .kernelParams = (void *[]){&launched.argument}};
    report(NESTED_LAUNCH, CUPTI_API_ENTER, correlation, &parameters, 0);
    if (!is_capturing) {
        profile_launch(launched.nanoseconds);
        add(&(record){.kernel = {.kind = CUPTI_ACTIVITY_KIND_CONCURRENT_KERNEL,
                                 .start = start,
                                 .end = start + launched.nanoseconds,
                                 .streamId = STREAM,
                                 .correlationId = correlation,
                                 .name = launched.name,
                                 .gridX = 3,
                                 .gridY = 2,
                                 .gridZ = 1}});
    }
    report(NESTED_LAUNCH, CUPTI_API_EXIT, correlation, &parameters, 0);
}

static int call(uint32_t id, const uint64_t *parameters, int result) {
    if (!callback)
        return result;
    const uint32_t correlation = ++correlations;
    report(id, CUPTI_API_ENTER, correlation, parameters, 0);
    const uint64_t start = now ? now() : 0;
    if (failure != 0) {
        result = failure;
    } else if (id == LAUNCH) {
        launch(correlation, start);
    } else if (id == SYNCHRONISE) {
        add(&(record){.sync = {.kind = CUPTI_ACTIVITY_KIND_SYNCHRONIZATION,
                               .correlationId = correlation,
                               .streamId = STREAM,
                               .cudaEventId = CUPTI_SYNCHRONIZATION_INVALID_VALUE}});
    } else if (id == MALLOC) {
        add(&(record){.context = {.kind = CUPTI_ACTIVITY_KIND_CONTEXT, .nullStreamId = STREAM}});
    } else if (id == MEMCPY) {
        add(&(record){.copy = {.kind = CUPTI_ACTIVITY_KIND_MEMCPY,
                               .start = start,
                               .end = start + 100,
                               .streamId = STREAM,
                               .correlationId = correlation,
                               .bytes = parameters[2],
                               .copyKind = CUPTI_ACTIVITY_MEMCPY_KIND_HTOD,
                               .srcKind = CUPTI_ACTIVITY_MEMORY_KIND_PAGEABLE,
                               .dstKind = CUPTI_ACTIVITY_MEMORY_KIND_DEVICE}});
    }
    report(id, CUPTI_API_EXIT, correlation, parameters, result);
    return result;
}

void fake_start(void) {
    const char *path = getenv("CUDA_INJECTION64_PATH");
    // NOLINTNEXTLINE(clang-analyzer-optin.taint.GenericTaint): as the driver does
    void *recorder = path ? dlopen(path, RTLD_NOW) : NULL;
    void *address = recorder ? dlsym(recorder, "InitializeInjection") : NULL;
    int (*initialise)(void);
    memcpy((void *)&initialise, (void *)&address, sizeof address);
    if (initialise)
        initialise();
}

void fake_load(const char *image) {
    CUpti_ModuleResourceData module = {.pCubin = image, .cubinSize = strlen(image) + 1};
    if (reports_modules)
        callback(NULL, CUPTI_CB_DOMAIN_RESOURCE, CUPTI_CBID_RESOURCE_MODULE_LOADED,
                 &(CUpti_ResourceData){.resourceDescriptor = &module});
}

void fake_upload(const void *from, size_t bytes) {
    call(MEMCPY, (const uint64_t[]){0x1000, (uintptr_t)from, bytes}, 0);
}

void fake_allocate(void) {
    const uint64_t address = 0x5000;
    call(MALLOC, (const uint64_t[3]){(uintptr_t)&address, 64}, 0);
}

void fake_run(fake_kernel kernel) {
    launched = kernel;
    call(LAUNCH, (const uint64_t[3]){(uintptr_t)kernel.name}, 0);
}

void fake_launch(void) {
    fake_run((fake_kernel){"_Z5scalePfi", 100, DEVICE_POINTER});
}

void fake_capture(bool begins) {
    is_capturing = begins;
    call(begins ? BEGIN_CAPTURE : END_CAPTURE, (const uint64_t[3]){0}, 0);
}

void fake_synchronise(void) {
    call(SYNCHRONISE, (const uint64_t[3]){0}, 0);
}

void fake_query(bool succeeds) {
    call(QUERY, (const uint64_t[3]){0}, succeeds ? 0 : 600);
}

void fake_fail(int code) {
    failure = code;
}

void fake_drop(size_t records) {
    pthread_mutex_lock(&lock);
    dropped = records;
    pthread_mutex_unlock(&lock);
}

void fake_other_profiler(void) {
    pthread_mutex_lock(&lock);
    has_other_profiler = true;
    pthread_mutex_unlock(&lock);
}
