/* A strategy handles one performance fault. It finds the fault in a task graph, edits the graph as
 * its remedy would, and describes what it found. Replaying the graph then gives the gain. Each
 * strategy has a file in strategies/. */
#ifndef IL_ADVISE_STRATEGY_H
#define IL_ADVISE_STRATEGY_H

#include "advise/kernels/kernel.h"
#include "advise/program.h"
#include "advise/task_graph.h"
#include "core/text.h"

/* All strategies use these facts about the machine and the run. */
typedef struct il_advice_context {
    il_rates rates;
    enum { IL_RATES_CALIBRATED, IL_RATES_SEEN, IL_RATES_ASSUMED } rates_source;
    size_t staging_threads;
    il_framework framework;
    il_situation situation;
    double overhead; /* A longer gap between two calls than this is the program's own work. */
    double steady_start;
    double steady_end;
    double late_loading; /* CUDA loaded code for this long between the two, which is start-up. */
    double cuda_startup; /* This much of the start-up is CUDA's, and the rest is the program's. */
    il_loop loop;
} il_advice_context;

/* The caller frees the context with il_advice_context_free. */
il_advice_context il_advice_context_of(const il_trace *trace);
void il_advice_context_free(il_advice_context *context);

/* Fills in the context's times and its loop. The trace must have GPU work. */
void il_find_steady_state(const il_trace *trace, bool is_framework, il_advice_context *context);

static inline double il_startup_seconds_of(const il_advice_context *context) {
    return context->steady_start + context->late_loading;
}

static inline double il_steady_seconds_of(const il_advice_context *context) {
    return context->steady_end - il_startup_seconds_of(context);
}

typedef struct il_strategy il_strategy;

typedef struct il_graph_edit {
    const il_strategy *strategy;
    il_situation situation; /* The strategy adds what it found, which selects the fix. */
    const il_advice_context *context;
    const il_kernels *kernels;
    il_task_graph *graph;  /* Other strategies may already have edited the graph and the loads. */
    il_kernel_load *loads; /* There is one for each kernel. */
    /* Unless it is NULL, it receives the speedup of each kernel that is changed. */
    double *speedups;
    il_strategy_mask mark;
    size_t marked;
    double earlier_setup; /* This one-time cost is paid before the analysed part of the run. */
    char evidence[768];
    /* This is what the edit assumes of this program, beyond the strategy's own assumption. */
    char doubt[320];
    bool is_guess;   /* The gain is uncertain, because of a doubt or of missing counters. */
    bool edits_gaps; /* A strategy sets this if its own `edits_gaps` depends on what it found. */
} il_graph_edit;

/* Looks for the fault in a kernel, changes the load as its remedy would, and writes what it found
 * as a phrase that follows the kernel's name. Returns false if the kernel does not have the
 * fault. */
typedef bool il_remedy(const il_kernel_profile *kernel, il_kernel_load *load, il_phrase *found);

/* This is how much of a program a fix changes. Of several fixes for one cause, a simpler one is
 * preferred. */
typedef enum il_effort {
    IL_EFFORT_UNRANKED, /* No other strategy finds the same cause. */
    IL_EFFORT_LINE,
    IL_EFFORT_LOOP,
    IL_EFFORT_STRUCTURE
} il_effort;

struct il_strategy {
    const char *id;
    const char *level;
    const char *title;
    const char *assumption;
    il_effort effort;
    bool edits_gaps;   /* The fault lies in the host's time before the marked calls. */
    bool fills_gpu;    /* The remedy cannot help a launch that already runs beside other kernels. */
    bool raises_roof;  /* The remedy can help a kernel that is at its roof. */
    uint64_t needs;    /* This is a mask of the counters that the strategy needs. */
    il_remedy *remedy; /* il_apply_remedy calls it for each kernel. */
    /* This optional function returns why the remedy may not help the kernel, as a phrase that
     * follows its name, or NULL. */
    const char *(*doubt)(const il_kernel_profile *kernel);
    /* Unless it is NULL, this returns the lines inside the kernel that have the fault, or "". */
    const char *(*lines)(const il_kernel_profile *kernel);
    void (*apply)(il_graph_edit *edit);
};

#define IL_MEMORY_ACCESS "memory_access"
#define IL_KERNEL_ACCELERATION "kernel_acceleration"
#define IL_DATA_PARTITIONING "data_partitioning"

/* Combined remedies are applied in this order, in which those that remove work come before those
 * that hide it. */
#define IL_STRATEGIES(X)                                                                           \
    X(layout_conversion)                                                                           \
    X(managed_faults)                                                                              \
    X(double_precision)                                                                            \
    X(spills)                                                                                      \
    X(repeated_store)                                                                              \
    X(uncoalesced)                                                                                 \
    X(bank_conflicts)                                                                              \
    X(no_reuse)                                                                                    \
    X(divergence)                                                                                  \
    X(occupancy)                                                                                   \
    X(small_grid)                                                                                  \
    X(complementary)                                                                               \
    X(round_trip)                                                                                  \
    X(repeated_upload)                                                                             \
    X(small_copies)                                                                                \
    X(small_behind_bulk)                                                                           \
    X(converting_download)                                                                         \
    X(pageable)                                                                                    \
    X(alloc_in_loop)                                                                               \
    X(default_stream)                                                                              \
    X(serial_copies)                                                                               \
    X(launch_bound)                                                                                \
    X(blocking_sync)                                                                               \
    X(host_bound)                                                                                  \
    X(straggler)                                                                                   \
    X(exposed_communication)

#define IL_DECLARE(id) extern const il_strategy il_##id##_strategy;
IL_STRATEGIES(IL_DECLARE)
#undef IL_DECLARE

/* ---- For strategies ---- */

/* Marks the step and its tasks, so that the reports can point to them. */
void il_mark_step(il_graph_edit *edit, il_host_step *step);

/* Removes the step's cost and marks it. Whatever its tasks waited for still holds up their
 * streams. */
void il_drop_step(il_graph_edit *edit, il_host_step *step);

bool il_is_steady(const il_graph_edit *edit, const il_host_step *step);

/* Returns whether the trace shows only a part of a longer run: a chosen interval, or the few steps
 * that PyTorch's profiler records. */
bool il_is_part_of_run(const il_graph_edit *edit);

/* Adds a remedy's one-time cost to the run. For a part of a run it is only noted, because it would
 * be paid before that part. */
void il_add_setup(il_graph_edit *edit, double seconds);

/* Returns the rate at which one thread copies host memory. */
double il_memcpy_bytes_per_second(const il_graph_edit *edit);

/* Filling a buffer takes at most this many times as long as a plain copy of its bytes. */
#define IL_SLOWEST_FILL 2.0

/* Returns whether the operation is an upload from CuPy's own pinned buffer, which CuPy fills inside
 * each call that uploads an array. The operation may be NULL. */
bool il_is_filled_by_library(const il_graph_edit *edit, const il_gpu_op *op);

/* Returns the task of a step that only makes one PCIe copy, and NULL for any other step. */
il_gpu_task *il_pcie_copy_of(const il_task_graph *graph, const il_host_step *step);

/* Returns NULL if the trace has no operands for the step's call. */
const il_call_operands *il_operands_of(const il_task_graph *graph, const il_host_step *step);

/* Returns, for each step, the first operation that its thread queues from there on, or NULL. The
 * caller frees the array. */
const il_gpu_op **il_next_ops_of(const il_task_graph *graph);

/* Returns the time of a copy to or from pinned memory. */
double il_pcie_seconds(const il_graph_edit *edit, il_gpu_op_kind direction, uint64_t bytes);

/* A run is a sequence of one thread's steps that a strategy treats as a unit. */
typedef IL_LIST_OF(il_host_step *) il_step_run;

typedef enum il_step_action {
    IL_STEP_SKIP,
    IL_STEP_APPEND,
    IL_STEP_START_RUN,
    IL_STEP_END_RUN
} il_step_action;

/* Groups each thread's steps on each GPU into runs as `classify` directs, and calls `process_run`
 * on each run. Dropped steps are skipped. */
void il_for_each_step_run(il_graph_edit *edit, void *state,
                          il_step_action (*classify)(const il_graph_edit *, const il_step_run *,
                                                     const il_host_step *),
                          void (*process_run)(il_graph_edit *, const il_step_run *, void *state));

#endif
