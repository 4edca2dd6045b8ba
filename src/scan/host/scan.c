/* Threads take chunks that their own caches hold. Each reduces its chunk, passes the progress on in
 * turn, and scans the chunk from the cache, so memory is read and written once. */
#include "scan/host/scan.h"

#include <sched.h>
#include <stdalign.h>

#include "core/clock.h"
#include "core/numbers.h"
#include "scan/host/float_mode.h"
#include "scan/host/range.h"

/* Of input. A core holds two at a time; see host/scan/large in interlace-bench. */
static const size_t CHUNK_BYTES = 128 * IL_KIB;

/* Less than this is done before another thread has woken up. */
static const size_t BYTES_PER_THREAD = 512 * IL_KIB;

/* A lone thread prefetches this far ahead. */
static const size_t READ_AHEAD_BYTES = 2 * IL_BLOCK_BYTES;

typedef struct relay {
    il_host_job job;
    size_t first; /* element of the first chunk */
    size_t chunks;
    unsigned chunk_level;
    alignas(IL_CACHE_LINE_BYTES) atomic_size_t taken;
    alignas(IL_CACHE_LINE_BYTES) atomic_size_t turn; /* the chunk that may use `progress` */
    il_progress progress;
} relay;

/* The chunks before this one are in the hands of running threads, which wait for no later one. */
static void await_turn(relay *r, size_t chunk) {
    enum { SPINS_PER_YIELD = 1024 };
    for (unsigned spins = 1; atomic_load_explicit(&r->turn, memory_order_acquire) != chunk;
         spins++) {
        if (spins % SPINS_PER_YIELD == 0)
            sched_yield();
        il_relax();
    }
}

static void run_leg(void *context, size_t thread) {
    (void)thread;
    relay *r = context;
    const il_host_job *job = &r->job;
    const size_t count = (size_t)1 << r->chunk_level;
    const il_float_mode mode = il_float_mode_enter();
    for (size_t chunk = atomic_fetch_add(&r->taken, 1); chunk < r->chunks;) {
        const size_t first = r->first + chunk * count;
        il_progress own;
        own.count = 0;
        il_reduce_range(job, &own, first, count);
        const il_value total = own.blocks[r->chunk_level];

        await_turn(r, chunk);
        if (job->request->out)
            il_progress_copy(&own, &r->progress);
        il_progress_add(job, &r->progress, total, r->chunk_level);
        atomic_store_explicit(&r->turn, chunk + 1, memory_order_release);

        /* Taken now, so that reading it overlaps writing this one. */
        chunk = atomic_fetch_add(&r->taken, 1);
        if (job->request->out)
            il_scan_range(job, &own, first, count, r->first + chunk * count);
    }
    job->kernels->publish();
    il_float_mode_leave(mode);
}

static void run_alone(relay *r, size_t first, size_t end) {
    const il_request *request = r->job.request;
    if (request->out)
        il_scan_range(&r->job, &r->progress, first, end - first,
                      first + READ_AHEAD_BYTES / request->in_bytes);
    else
        il_reduce_range(&r->job, &r->progress, first, end - first);
}

/* Chunks are aligned among all elements seen, which leaves a short run at each end. */
static void run_together(relay *r, il_pool *pool, size_t threads) {
    const il_request *request = r->job.request;
    const size_t count = CHUNK_BYTES / request->in_bytes;
    r->chunk_level = (unsigned)__builtin_ctzll(count);
    r->first = -r->progress.count % count;
    r->chunks = (request->count - r->first) / count;
    atomic_init(&r->taken, 0);
    atomic_init(&r->turn, 0);
    run_alone(r, 0, r->first);
    il_pool_for(pool, threads, threads, run_leg, r);
    run_alone(r, r->first + r->chunks * count, request->count);
}

static il_host_job job_for(const il_device *device, const il_request *request) {
    const il_host_kernels *kernels = &il_generic_kernels;
#if defined(__x86_64__)
    if (device->instructions.cpu != IL_VECTORS_GENERIC)
        kernels =
            device->instructions.cpu == IL_VECTORS_AVX512 ? &il_avx512_kernels : &il_avx2_kernels;
#else
    (void)device;
#endif
    return (il_host_job){request, kernels, &kernels->algebras[request->algebra],
                         request->count * request->out_bytes >= IL_STREAMING_FROM_BYTES};
}

/* Equal scans leave equal bytes. */
static void write_carry(const il_request *request, const il_progress *progress) {
    il_progress carry = {.signature = il_signature_of(request)};
    il_progress_copy(&carry, progress);
    memcpy(request->carry, &carry, sizeof carry);
}

size_t il_host_scan_threads(const il_device *device, const il_request *request) {
    const size_t worthwhile = request->count * request->in_bytes / BYTES_PER_THREAD;
    return il_max(il_min(device->info.threads, worthwhile), 1);
}

il_status il_host_scan(il_device *device, const il_request *request) {
    relay r;
    r.job = job_for(device, request);
    r.progress.count = 0;
    if (request->carry) {
        memcpy(&r.progress, request->carry, sizeof r.progress);
        if (!il_can_continue(request, r.progress.count, r.progress.signature))
            return il_refuse_carry();
    }

    const il_float_mode mode = il_float_mode_enter();
    const size_t threads = il_host_scan_threads(device, request);
    if (threads > 1)
        run_together(&r, device->pool, threads);
    else
        run_alone(&r, 0, request->count);
    if (r.job.streams)
        r.job.kernels->publish();
    if (request->total)
        il_progress_write_total(&r.job, &r.progress, request->total);
    il_float_mode_leave(mode);
    if (request->carry)
        write_carry(request, &r.progress);
    return IL_OK;
}
