/* A scan across MPI ranks. The ranks first add up their counts, which fixes every element's global
 * index. Each then reduces its own elements to a digest, and they merge the digests into a carry
 * for each rank. */
#include "scan/ranks.h"

#include "core/numbers.h"
#include "core/options.h"
#include "core/status.h"
#include "scan/digest.h"
#include "scan/scanner.h"

/* A report summarises a range of consecutive ranks. All zeros stands for an empty range. */
typedef struct report {
    uint64_t count;
    uint64_t options; /* This is a hash of the options. */
    uint32_t differ;  /* The ranks' options differ. */
    uint32_t failed;  /* This is the first failed rank + 1, or 0. */
    uint64_t status;  /* This is that rank's error. */
    il_scan_digest digest;
} report;

typedef struct job {
    il_scan_ranks *ranks;
    il_scan_problem problem;
    il_scan_options options;
    il_error own_error;
    /* These cover all lower ranks, this rank (or all, after an exchange) and all higher ranks. */
    report before;
    report own;
    report after;
} job;

static report merge_reports(const job *j, const report *lower, const report *higher) {
    const report *failure = lower->failed ? lower : higher;
    report both = {.count = lower->count + higher->count,
                   .options = lower->options ? lower->options : higher->options,
                   .failed = failure->failed,
                   .status = failure->status};
    both.differ =
        lower->differ || higher->differ || (higher->options && higher->options != both.options);
    if (!both.failed) {
        both.digest = (j->problem.request.reverse ? higher : lower)->digest;
        il_scan_digest_append(&both.digest, &(j->problem.request.reverse ? lower : higher)->digest,
                              &j->problem.request);
    }
    return both;
}

static il_status shift(job *j, report sent, int distance, report *received, size_t bytes) {
    il_scan_ranks *ranks = j->ranks;
    const long to = (long)ranks->own + distance;
    const long from = (long)ranks->own - distance;
    *received = (report){0};
    return ranks->shift(ranks, &sent, to >= 0 && to < ranks->count ? (int)to : IL_NO_RANK, received,
                        from >= 0 && from < ranks->count ? (int)from : IL_NO_RANK, bytes)
               ? IL_OK
               : IL_FAIL(IL_ERR_MPI, "a scan across ranks failed: %s", ranks->reason);
}

/* Exchanges reports by recursive doubling, in both directions. If any rank has failed, or their
 * options differ, every rank returns an error. */
static il_status exchange_reports(job *j, size_t bytes) {
    if (j->own_error.status != IL_OK)
        j->own = (report){.failed = (uint32_t)j->ranks->own + 1, .status = j->own_error.status};
    j->before = j->after = (report){0};
    for (long distance = 1; distance < j->ranks->count; distance *= 2) {
        report received;
        IL_TRY(shift(j, merge_reports(j, &j->before, &j->own), (int)distance, &received, bytes));
        j->before = merge_reports(j, &received, &j->before);
        IL_TRY(shift(j, merge_reports(j, &j->own, &j->after), (int)-distance, &received, bytes));
        j->after = merge_reports(j, &j->after, &received);
    }
    IL_TRY(il_error_raise(&j->own_error));
    const report through = merge_reports(j, &j->before, &j->own);
    j->own = merge_reports(j, &through, &j->after);
    if (j->own.failed)
        return IL_FAIL((il_status)j->own.status,
                       "the scan has failed on rank %u, whose own message says why; no rank has "
                       "written anything",
                       j->own.failed - 1);
    return j->own.differ
               ? IL_FAIL(IL_ERR_ARGUMENT,
                         "the ranks' calls differ; give them all the same type of result, "
                         "op, accumulator, initial, exclusive and reverse")
               : IL_OK;
}

static il_status begin(job *j, il_scanner *scanner, bool reduces, const il_scan_options *options) {
    il_scan_request *r = &j->problem.request;
    const char *missing = r->count > 0 && !r->in ? "in" : NULL;
    if (reduces ? !r->total : r->count > 0 && !r->out)
        missing = reduces ? "total" : "out";
    if (missing || !scanner)
        return IL_FAIL(IL_ERR_ARGUMENT, "`%s` is NULL", missing ? missing : "scanner");
    IL_TRY(IL_READ_OPTIONS(il_scan_options, &j->options, options));
    if (j->options.carry || j->options.length || (reduces && j->options.total))
        return IL_FAIL(IL_ERR_ARGUMENT, "a scan across ranks takes no `carry` or `length`, and a "
                                        "reduction takes its total as an argument");
    j->options.size = sizeof j->options;
    j->options.on_device = 0; /* The carries used here are in host memory. */
    r->total = reduces ? r->total : j->options.total;
    IL_TRY(il_scan_problem_init(&j->problem, &j->options));
    IL_TRY(il_scanner_validate(scanner, &j->problem));
    const uint64_t choices[] = {il_signature_of(r), reduces, r->exclusive && !reduces};
    const uint64_t hash = il_hash(IL_HASH_START, choices, sizeof choices);
    j->own.count = r->count;
    j->own.options = il_hash(hash, &r->initial, sizeof r->initial) | 1;
    return IL_OK;
}

static il_status finish(const job *j, il_scanner *scanner) {
    const il_scan_request *r = &j->problem.request;
    il_carry carry;
    il_scan_options options = j->options;
    options.carry = &carry;
    options.total = NULL;
    if (r->out && r->count > 0) {
        il_scan_digest_to_carry(&carry, &(r->reverse ? &j->after : &j->before)->digest, r);
        IL_TRY(il_scan(scanner, r->out, r->in, r->count, r->type, &options));
    }
    il_scan_digest_to_carry(&carry, &j->own.digest, r);
    return r->total ? il_reduce(scanner, r->total, NULL, 0, r->type, &options) : IL_OK;
}

il_status il_private_scanner_refuse_inherited(const il_scanner *scanner) {
    return scanner ? il_device_refuse_inherited(scanner->device, "scanner") : IL_OK;
}

il_status il_private_scan_across(il_scanner *scanner, il_scan_ranks *ranks, bool reduces, void *out,
                                 const void *in, size_t count, il_type type,
                                 const il_scan_options *options) {
    if (ranks->count == 0)
        return IL_FAIL(IL_ERR_ARGUMENT, "cannot scan across ranks: %s", ranks->reason);
    job j = {.ranks = ranks, .problem.request = {.in = in, .count = count, .type = type}};
    *(reduces ? &j.problem.request.total : &j.problem.request.out) = out;
    il_error_keep(&j.own_error, begin(&j, scanner, reduces, options));
    IL_TRY(exchange_reports(&j, offsetof(report, digest)));

    const uint64_t first = j.problem.request.reverse ? j.after.count : j.before.count;
    j.own = (report){0};
    il_error_keep(&j.own_error,
                  il_scan_digest_of(&j.own.digest, scanner, &j.problem.request, first, &j.options));
    IL_TRY(exchange_reports(&j, sizeof(report)));
    return finish(&j, scanner);
}
