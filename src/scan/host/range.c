#include "scan/host/range.h"

#include <stdalign.h>

#include "core/numbers.h"

static unsigned lowest_bit(uint64_t bits) {
    return (unsigned)__builtin_ctzll(bits);
}

static unsigned highest_bit(uint64_t bits) {
    return IL_INDEX_BITS - 1 - (unsigned)__builtin_clzll(bits);
}

/* ---- Progress ---- */

void il_progress_add(const il_host_job *job, il_progress *progress, il_value total,
                     unsigned level) {
    unsigned merged = level;
    for (; progress->count >> merged & 1; merged++)
        total = job->algebra->combine(progress->blocks[merged], total);
    progress->blocks[merged] = total;
    progress->count += (uint64_t)1 << level;
}

void il_progress_copy(il_progress *to, const il_progress *from) {
    to->count = from->count;
    for (uint64_t bits = from->count; bits; bits &= bits - 1)
        to->blocks[lowest_bit(bits)] = from->blocks[lowest_bit(bits)];
}

static il_value prefix_of(const il_host_job *job, const il_progress *progress) {
    il_value prefix = job->request->identity;
    for (uint64_t bits = progress->count; bits; bits ^= (uint64_t)1 << highest_bit(bits))
        prefix = job->algebra->combine(prefix, progress->blocks[highest_bit(bits)]);
    return prefix;
}

void il_progress_write_total(const il_host_job *job, const il_progress *progress, void *total) {
    const il_request *r = job->request;
    const il_value result = progress->count > 0
                                ? job->algebra->combine(r->initial, prefix_of(job, progress))
                                : r->empty;
    job->kernels->store[r->accumulator][r->out_type](total, &result, 1);
}

/* ---- Blocks ---- */

typedef struct block {
    unsigned levels;
    size_t count;
    size_t place; /* in the arrays */
} block;

/* The largest that starts here, is aligned among all elements seen, and fits the range. */
static block next_block(const il_host_job *job, const il_progress *progress, size_t first,
                        size_t end) {
    const unsigned aligned = lowest_bit(progress->count | IL_BLOCK_BYTES / job->algebra->bytes);
    const unsigned levels = (unsigned)il_min(aligned, highest_bit(end - first));
    const size_t count = (size_t)1 << levels;
    return (block){levels, count, il_place_of(job->request, first, count)};
}

/* Each step on a block reads one buffer and writes the other. */
typedef struct workspace {
    alignas(IL_WIDEST_VECTOR_BYTES) char tree[IL_TREE_BYTES];
    char buffers[2][IL_WIDEST_VECTOR_BYTES + IL_BLOCK_BYTES];
} workspace;

/* There is room for one item before it. */
static char *buffer_apart_from(workspace *space, const char *used) {
    const bool first_is_used =
        (uintptr_t)used - (uintptr_t)space->buffers[0] < sizeof space->buffers[0];
    return space->buffers[first_is_used] + IL_WIDEST_VECTOR_BYTES;
}

static bool is_accumulator(const il_host_job *job, size_t element_bytes) {
    return element_bytes == job->algebra->bytes && job->request->accumulator < IL_SCALED32;
}

static bool is_small(const il_host_job *job, block b) {
    return b.count * job->algebra->bytes < IL_TOUCHED_BYTES;
}

/* The block as accumulators, in the scan's order. */
static const char *load_block(const il_host_job *job, workspace *space, block b) {
    const il_request *r = job->request;
    const char *items = (const char *)r->in + b.place * r->in_bytes;
    if (!is_accumulator(job, r->in_bytes) || is_small(job, b)) {
        char *converted = buffer_apart_from(space, items);
        job->kernels->load[r->accumulator][r->type](converted, items, b.count);
        items = converted;
    }
    if (r->reverse) {
        char *reversed = buffer_apart_from(space, items);
        job->algebra->reverse(reversed, items, b.count);
        items = reversed;
    }
    return items;
}

static void store_block(const il_host_job *job, workspace *space, block b, const char *results,
                        const char *upcoming) {
    const il_request *r = job->request;
    char *out = (char *)r->out + b.place * r->out_bytes;
    const bool converts = !is_accumulator(job, r->out_bytes);
    if (r->reverse) {
        char *to = converts || job->streams ? buffer_apart_from(space, results) : out;
        job->algebra->reverse(to, results, b.count);
        results = to;
    }
    if (converts) {
        char *to = job->streams ? buffer_apart_from(space, results) : out;
        job->kernels->store[r->accumulator][r->out_type](to, results, b.count);
        results = to;
    }
    if (job->streams)
        job->kernels->stream(out, results, b.count * r->out_bytes, upcoming);
    else if (results != out)
        memcpy(out, results, b.count * r->out_bytes);
}

static bool descends_into_output(const il_host_job *job, block b) {
    const il_request *r = job->request;
    return is_accumulator(job, r->out_bytes) && !is_small(job, b) && !r->exclusive && !r->reverse &&
           !job->streams;
}

/* Returns the prefix through the block. */
static il_value scan_block(const il_host_job *job, workspace *space, il_progress *progress, block b,
                           il_value before, const char *upcoming) {
    const il_request *r = job->request;
    const il_block_kernels *algebra = job->algebra;
    const bool is_first = progress->count == 0;
    const char *items = load_block(job, space, b);
    il_progress_add(job, progress, algebra->build(space->tree, items, b.levels), b.levels);
    const il_value through = prefix_of(job, progress);

    char *results = descends_into_output(job, b) ? (char *)r->out + b.place * r->out_bytes
                                                 : buffer_apart_from(space, items);
    algebra->descend(results, space->tree, items, b.levels, before, through);
    if (r->exclusive) {
        results -= algebra->bytes;
        memcpy(results, &before, algebra->bytes);
    }
    if (r->has_initial)
        algebra->finish(results, b.count, r->initial);
    if (r->exclusive && is_first)
        memcpy(results, &r->empty, algebra->bytes);
    store_block(job, space, b, results, upcoming);
    return through;
}

void il_reduce_range(const il_host_job *job, il_progress *progress, size_t first, size_t count) {
    workspace space;
    for (const size_t end = first + count; first < end;) {
        const block b = next_block(job, progress, first, end);
        const char *items = load_block(job, &space, b);
        il_progress_add(job, progress, job->algebra->build(space.tree, items, b.levels), b.levels);
        first += b.count;
    }
}

void il_scan_range(const il_host_job *job, il_progress *progress, size_t first, size_t count,
                   size_t upcoming) {
    const il_request *r = job->request;
    workspace space;
    il_value prefix = prefix_of(job, progress);
    for (const size_t end = first + count; first < end;) {
        const block b = next_block(job, progress, first, end);
        const size_t place = il_place_of(r, il_min(upcoming, r->count - b.count), b.count);
        prefix =
            scan_block(job, &space, progress, b, prefix, (const char *)r->in + place * r->in_bytes);
        first += b.count;
        upcoming += b.count;
    }
}
