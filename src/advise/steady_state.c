/* Finds the steady state between a run's start-up and its end.
 *
 * Two recordings of one program must agree on it, so no call's duration is ever held against a
 * threshold to place its start. The start follows from the order of the calls, and from counts of
 * launches and bytes. Whatever loading comes after the start is subtracted, so that a call which
 * takes a little longer changes the result only by a little. The one exception is a first iteration
 * of the main loop that is many times as long as the others, which noise cannot cause. */
#include "advise/page_ins.h"
#include "advise/strategy.h"
#include "trace/totals.h"

/* The warm-up holds at most this fraction of the launches, and of the bytes that are copied. */
static const double MOST_WARM_UP = 0.25;

/* A call that loads a kernel of the program's own takes less than this. Libraries take far more. */
static const double USUAL_LOAD_SECONDS = 1e-3;

/* A cold framework spends at least a second in loading for this many seconds of its warm-up. */
static const double WARM_UP_PER_LOADING = 20;

/* A first iteration that compiles, tunes or starts workers takes this many times as long as the
 * later ones, and this much longer. */
static const double SLOW_ITERATION = 3;
static const double SLOW_ITERATION_SECONDS = 50e-3;

/* Even a short loop may need this many iterations to warm up: a compiler runs in the first, and a
 * graph is captured in the second or third. */
enum { USUAL_WARM_UP = 3 };

enum { OFTEN = 2 };

/* This describes what a call queued, and whether it is the first use of something. */
typedef struct call_work {
    size_t launches;
    double bytes;
    double kernel_seconds;
    double end;
    bool loads; /* It creates a context, loads a module, or launches a kernel for the first time. */
    bool is_rare_setup;
} call_work;

static bool is_loader(const char *name) {
    return strstr(name, "Load") || strstr(name, "Ctx");
}

/* A set-up call is rare unless it recurs during the second half of the GPU's work. */
static call_work *work_of_calls(const il_trace *trace) {
    call_work *work = IL_NEW(call_work, trace->calls.count);
    size_t *uses = IL_NEW(size_t, trace->names.keys.count);
    size_t last = 0;
    size_t working = 0;
    IL_EACH(const il_gpu_op, op, trace->ops) {
        if (op->call == IL_NONE)
            continue;
        call_work *w = &work[op->call];
        working += w->end == 0;
        w->launches += op->kind == IL_GPU_KERNEL;
        w->kernel_seconds += op->kind == IL_GPU_KERNEL ? op->end - op->start : 0;
        w->bytes += il_is_pcie_copy(op) ? (double)op->bytes : 0;
        w->end = il_fmax(w->end, op->end);
        w->loads |= op->kind == IL_GPU_KERNEL && uses[op->name]++ == 0;
        last = il_max(last, op->call);
    }
    for (size_t i = 0, passed = 0; i < last; i++) {
        passed += work[i].end > 0;
        uses[trace->calls.items[i].name] += 2 * passed > working;
    }
    for (size_t i = 0; i < last; i++) {
        const il_trace_call *call = &trace->calls.items[i];
        if (call->role != IL_CALL_SETUP && call->role != IL_CALL_ALLOCATE &&
            call->role != IL_CALL_PIN)
            continue;
        work[i].loads = is_loader(il_name(trace, call->name));
        work[i].is_rare_setup = !work[i].loads && uses[call->name] < OFTEN;
    }
    free(uses);
    return work;
}

/* The warm-up ends with the last rare set-up call or new kernel in the first part of the work. The
 * very first launch does not count, because the copies before it are the start of the work. Under
 * a framework the bytes set no limit, because a model's weights are uploaded before it warms up.
 * If other work comes before the main loop, a few launches may hold most of the kernels' time. */
static double end_of_warm_up(const il_trace *trace, const call_work *work, const il_loop *loop,
                             bool is_framework) {
    call_work all = {0};
    for (size_t i = 0; i < trace->calls.count; i++) {
        all.launches += work[i].launches;
        all.kernel_seconds += work[i].kernel_seconds;
        all.bytes += work[i].bytes;
    }
    call_work done = {0};
    double end = 0;
    for (size_t i = 0; i < trace->calls.count; i++) {
        const bool is_first_use = work[i].is_rare_setup || (work[i].loads && done.launches > 0);
        done.launches += work[i].launches;
        done.kernel_seconds += work[i].kernel_seconds;
        done.bytes += work[i].bytes;
        if ((double)done.launches > MOST_WARM_UP * (double)all.launches ||
            (loop->follows_other_work && done.kernel_seconds > MOST_WARM_UP * all.kernel_seconds) ||
            (done.bytes > MOST_WARM_UP * all.bytes && !(is_framework && all.launches > 0)))
            break;
        end = is_first_use ? trace->calls.items[i].end : end;
    }
    return end;
}

/* Returns, for each thread, whether it queues any GPU work. */
static bool *working_threads_of(const il_trace *trace, const call_work *work) {
    bool *works = IL_NEW(bool, trace->threads.count);
    for (size_t i = 0; i < trace->calls.count; i++)
        works[trace->calls.items[i].thread] |= work[i].end > 0;
    return works;
}

/* Returns how long the GPU stood idle between two times while calls loaded code, or the disk
 * paged it in. The first `usual_seconds` of each call are left out. */
static double loading_between(const il_trace *trace, const call_work *work, const il_loop *loop,
                              double from, double to, double usual_seconds) {
    double seconds = 0;
    double counted_until = from;
    size_t passed = 0;
    bool *works = working_threads_of(trace, work);
    for (size_t i = 0; i < trace->calls.count; i++) {
        const il_trace_call *call = &trace->calls.items[i];
        for (; passed < trace->ranges.count && trace->ranges.items[passed].start < call->start;
             passed++) {
            const il_trace_range *range = &trace->ranges.items[passed];
            if (!works[range->thread] || !il_is_one_time_page_in(trace, loop, range))
                continue;
            seconds += il_fmax(il_fmin(range->end, to) - il_fmax(range->start, counted_until), 0);
            counted_until = il_fmax(counted_until, range->end);
        }
        const double end = il_fmin(call->end, to);
        if (work[i].loads) {
            seconds += il_fmax(end - il_fmax(call->start, counted_until) - usual_seconds, 0);
            counted_until = il_fmax(counted_until, end);
        }
        counted_until = il_fmax(counted_until, work[i].end);
    }
    free(works);
    return seconds;
}

/* The runtime creates its context inside whichever call comes first, so before the first GPU work
 * every call counts as CUDA's start-up. Pinning does not, since it takes as long as the program's
 * buffers are large, unless it is that first call. */
static double cuda_seconds_before(const il_trace *trace, double first_work) {
    il_interval_union calls = {0};
    IL_EACH(const il_trace_call, call, trace->calls) {
        if (call->start < first_work && (call->role != IL_CALL_PIN || call == trace->calls.items))
            il_interval_union_add(&calls, call->start, il_fmin(call->end, first_work));
    }
    return calls.seconds;
}

/* Returns the end of the iteration's GPU work, and whether it loads or allocates something for the
 * first time. A trace may begin in a warm program, where a kernel only seems new. Only a slow call
 * then shows that something was loaded. */
static call_work work_of_iteration(const il_trace *trace, const call_work *work,
                                   const il_iteration *iteration) {
    const bool begins_cold = trace->is_recording && !trace->cropped;
    call_work all = {0};
    for (size_t i = iteration->first_call; i <= iteration->last_call && i < trace->calls.count;
         i++) {
        const il_trace_call *call = &trace->calls.items[i];
        all.end = il_fmax(all.end, work[i].end);
        all.loads |= work[i].loads && (begins_cold || call->end - call->start > USUAL_LOAD_SECONDS);
        all.is_rare_setup |= work[i].is_rare_setup && begins_cold;
    }
    return all;
}

static double end_of_iteration(const il_trace *trace, const il_loop *loop, size_t index) {
    return trace->calls.items[loop->iterations.items[index].last_call].end;
}

/* The loop's second half shows how long an iteration takes once it is warm. */
static bool is_slow(const il_trace *trace, const call_work *work, const il_loop *loop,
                    size_t index) {
    const size_t last = loop->iterations.count - 1;
    const size_t middle = last / 2;
    const double end = il_fmax(end_of_iteration(trace, loop, last),
                               work_of_iteration(trace, work, &loop->iterations.items[last]).end);
    const double usual = (end - end_of_iteration(trace, loop, middle)) / (double)(last - middle);
    const double start = index > 0 ? end_of_iteration(trace, loop, index - 1)
                                   : trace->calls.items[loop->iterations.items[0].first_call].start;
    const double seconds = end_of_iteration(trace, loop, index) - start;
    return seconds > SLOW_ITERATION * usual && seconds > usual + SLOW_ITERATION_SECONDS;
}

/* The loop warms up until the last early iteration that uses something for the first time, and for
 * as long as its iterations are slow. At least half of them are left. */
static size_t warm_up_of_loop(const il_trace *trace, const call_work *work, const il_loop *loop) {
    const size_t count = loop->iterations.count;
    const size_t most =
        il_min(il_max((size_t)(MOST_WARM_UP * (double)count), USUAL_WARM_UP), count / 2);
    size_t warm_up = 0;
    for (size_t i = 0; i < most; i++) {
        const call_work own = work_of_iteration(trace, work, &loop->iterations.items[i]);
        if (own.loads || own.is_rare_setup ||
            (i == warm_up && i < USUAL_WARM_UP && is_slow(trace, work, loop, i)))
            warm_up = i + 1;
    }
    return warm_up;
}

/* Returns the time at which the loop's steady iterations begin, or 0 if that does not end the
 * warm-up. A compiled program's first copies and first iteration are a part of its work, but what a
 * framework does before its loop is warm is building, loading, compiling and tuning. */
static double start_of_steady_iterations(const il_trace *trace, const il_loop *loop,
                                         bool is_framework) {
    if (!is_framework || loop->iterations.count == 0 || loop->follows_other_work)
        return 0;
    if (loop->warm_up > 0)
        return end_of_iteration(trace, loop, loop->warm_up - 1);
    const il_id first = loop->iterations.items[0].first_call;
    return first > 0 ? trace->calls.items[first - 1].end : 0;
}

void il_find_steady_state(const il_trace *trace, bool is_framework, il_advice_context *context) {
    IL_EACH(const il_gpu_op, op, trace->ops)
        context->steady_end = il_fmax(context->steady_end, op->end);
    call_work *work = work_of_calls(trace);
    il_loop *loop = &context->loop;
    *loop = il_loop_of(trace);
    loop->warm_up = warm_up_of_loop(trace, work, loop);
    const double first = il_fclamp(il_queued_at(trace, trace->ops.items), 0, context->steady_end);
    double start =
        il_fclamp(end_of_warm_up(trace, work, loop, is_framework), first, context->steady_end);
    /* Such a trace may begin in a warm program, where a kernel only seems new. */
    if (!trace->is_recording || trace->cropped)
        start = il_fmin(start,
                        first + WARM_UP_PER_LOADING * loading_between(trace, work, loop, first,
                                                                      start, USUAL_LOAD_SECONDS));
    start = il_fclamp(start_of_steady_iterations(trace, loop, is_framework), start,
                      context->steady_end);
    /* The strategies leave the warm-up as it is, so an iteration inside it would show no gain. */
    while (loop->warm_up + 1 < loop->iterations.count &&
           end_of_iteration(trace, loop, loop->warm_up) <= start)
        loop->warm_up++;
    context->steady_start = start;
    context->late_loading =
        loading_between(trace, work, loop, start, context->steady_end, USUAL_LOAD_SECONDS);
    context->cuda_startup = cuda_seconds_before(trace, first) +
                            loading_between(trace, work, loop, first, start, 0) +
                            context->late_loading;
    free(work);
}
