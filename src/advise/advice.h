/* The advisor ranks the changes that would speed up a recorded run. It turns the trace into a task
 * graph, lets each strategy edit a copy as its remedy would, and replays the copy to find the gain.
 *
 *     task_graph.h  holds the run as host steps and GPU tasks; shared_gpus.c, overlaps.c, gaps.c,
 *                   waits.c and delays.c fill it in
 *     replay.c      times a graph, with order.c's stream ordering and engine.c's contention
 *     ranks.h       measures each rank; rendezvous.h makes ranks wait for each other in a replay,
 *                   and lateness.h finds why one is late
 *     strategy.h    defines a strategy; strategies/ has a file for each
 *     context.c     finds the machine's rates, and steady_state.c the run's steady state
 *     loop.h        finds the run's main loop, in the repeats that period.c finds
 *     program.h     finds the framework and the situation, for which fixes.h words each fix
 *     kernels/      models what limits each kernel, for the strategies that change one
 *     run/          edits a graph as `interlace run` would change the run
 *     staging.c     and page_faults.c model what a strategy and `interlace run` both change
 *     advice.c      applies each strategy and replays
 *     ranking.c     orders the findings, and keeps one for each cause
 *     location.c    finds the call sites of a finding
 *     host_work.c   finds the function in which the host spent the time before a call
 *     usage.c       measures utilisation, and explains why copies did not overlap kernels
 *     report/       writes text, JSON, HTML and the comparison of two runs */
#ifndef IL_ADVISE_ADVICE_H
#define IL_ADVISE_ADVICE_H

#include "advise/fixes.h"
#include "advise/rendezvous.h"
#include "trace/failures.h"
#include "trace/totals.h"

enum { IL_MAX_LOCATIONS = 3, IL_MAX_FINDINGS = 32 };

typedef struct il_location {
    const il_trace_call *call; /* This is the costliest call at the site. */
    size_t calls;
    il_id kernel_site; /* This is the file and line of the kernel that it launches, or IL_NONE. */
    il_id host_work;   /* This names the function that took the time before it, or is IL_NONE. */
    char text[1024];
} il_location;

typedef struct il_gain {
    double seconds; /* The whole run saves this much, after paying for `setup`. */
    double steady;  /* This much is saved after start-up, to which `setup` belongs. */
    double setup;
    double iteration; /* Each steady iteration of the main loop is this much shorter. */
} il_gain;

typedef struct il_finding {
    const il_strategy *strategy;
    il_fix fix;
    il_strategy_mask mark;
    il_strategy_mask alternatives; /* These strategies found the same cause. */
    il_gain gain;
    double run_gain_seconds; /* `interlace run` saves this much of it, or 0 if it does not apply. */
    bool is_guess;
    char evidence[sizeof((il_graph_edit *)0)->evidence];
    char assumption[640];
    bool edits_gaps; /* The fault lies in the host's time before the marked calls. */
    size_t location_count;
    il_location locations[IL_MAX_LOCATIONS];
} il_finding;

/* This remedy would speed up a kernel most, whether or not the run as a whole would gain. */
typedef struct il_best_remedy {
    const il_strategy *strategy; /* It is NULL if no remedy applies. */
    double speedup;
} il_best_remedy;

typedef enum il_obstacle {
    IL_OBSTACLE_PAGEABLE,
    IL_OBSTACLE_BLOCKING_CALL,
    IL_OBSTACLE_DEFAULT_STREAM,
    IL_OBSTACLE_SAME_STREAM,
    IL_OBSTACLE_NO_KERNEL,
    IL_OBSTACLES
} il_obstacle;

extern const il_report_term il_obstacles[IL_OBSTACLES];

typedef struct il_gpu_usage {
    /* These five are fractions of the steady state, each on the GPU where it is largest. */
    double kernels;
    double pcie; /* This is the time that the busier direction would need at its full rate. */
    double anything;
    double sm_coverage;   /* This sums the kernels that compute, weighted by il_sm_coverage_of. */
    double communication; /* Kernels communicate for this long while none computes. */

    /* These count the whole run's PCIe copies that were mostly not overlapped by a kernel, and the
     * time for which they were not. */
    size_t exposed_copies[IL_OBSTACLES];
    double exposed_seconds[IL_OBSTACLES];
} il_gpu_usage;

typedef enum il_run_limit {
    IL_LIMIT_NONE,
    IL_LIMIT_GPU,
    IL_LIMIT_PCIE,
    IL_LIMIT_COMMUNICATION
} il_run_limit;

typedef struct il_advice {
    const il_trace *trace; /* It has only the ranks that are replayed; `ranks` has all. */
    il_ranks ranks;
    il_rendezvous rendezvous;
    il_advice_context context;
    il_totals totals;
    il_failures failures;
    il_gpu_usage usage;
    il_kernels kernels;
    il_best_remedy *best_remedies; /* There is one for each kernel. */
    il_run_limit limit;            /* It is set only if there are no findings. */
    il_task_graph graph; /* This is the run as recorded, with the marks of the findings. */
    double replayed;
    /* The profiler and one-time waits for the disk lengthened the run by this much, and those waits
     * alone by `page_ins`. No gain includes either. */
    double overhead;
    double page_ins;
    /* A steady iteration of the main loop takes this long, of which the profiler added this much.
     */
    double iteration_seconds;
    double iteration_overhead;
    size_t first_steady_step;
    double replayed_startup; /* This is the time before first_steady_step, without the profiler. */
    il_gain gain;            /* All findings together gain this much. */
    /* `interlace run` gains this much. It is negative if the set-up is not repaid. */
    il_gain run_gain;
    bool recommends_run;
    il_strategy_mask marks; /* These are the findings and their alternatives. */
    size_t finding_count;
    il_finding findings[IL_MAX_FINDINGS];
    /* These would gain little more once the finding that names them is fixed. */
    size_t alternative_count;
    il_finding alternatives[IL_MAX_FINDINGS];
} il_advice;

/* The trace must outlive the advice, which the caller frees with il_advice_free. */
il_advice *il_advise(const il_trace *whole);
void il_advice_free(il_advice *advice);

/* The list ends with NULL. */
extern const il_strategy *const il_strategies[];

/* Returns a copy of the graph without the profiler's overhead, and with the remedies in `marks`
 * applied. The caller frees it. */
il_task_graph il_remedied_graph(const il_advice *advice, il_strategy_mask marks);
il_gain il_gain_of(const il_advice *advice, il_strategy_mask marks);

/* Returns the finding or the alternative that has this mark, or NULL. */
const il_finding *il_finding_with(const il_advice *advice, il_strategy_mask mark);

static inline bool il_is_automatic(const il_finding *finding) {
    return finding->run_gain_seconds > 0;
}

static inline double il_steady_seconds(const il_advice *advice) {
    return il_steady_seconds_of(&advice->context);
}

/* ---- For advice.c ---- */

/* Returns whether a gain stands out from the replay's error, in a steady state of this length. */
bool il_is_worth_reporting(double gain_seconds, double steady_seconds);
void il_rank_findings(il_advice *advice);

void il_find_locations(il_finding *finding, const il_task_graph *recorded,
                       const il_task_graph *edited);
il_gpu_usage il_gpu_usage_of(const il_task_graph *graph, const il_advice_context *context);

/* ---- host_work.c ---- */

typedef struct il_host_work {
    il_id name; /* It is IL_NONE if no function stands out. */
    double share;
} il_host_work;

/* Finds the function with the most stack samples in the gaps before the steps that `is_chosen`
 * flags, and names its busiest line. */
il_host_work il_host_work_before(const il_task_graph *graph, const bool *is_chosen);

#endif
