/* Autotuning times exchanges of a dummy field. It tunes the strategy of a schedule that has only
 * host MPI, and then of one with each further transport. Every decision is made from the slowest
 * rank's times, so all ranks make the same choice. */
#include "core/autotune.h"
#include "core/clock.h"
#include "core/numbers.h"
#include "device/rates.h"
#include "device/stream.h"
#include "halo/halo.h"

/* A trial takes the median of a few exchanges, or times just one if it takes longer than this. */
static const double LONG_EXCHANGE_SECONDS = 3e-3;
enum { REPEATS = 5 };

static il_status time_exchange(il_halo *halo, il_halo_schedule *s, double *seconds) {
    il_halo_packer *packer = &s->packer;
    const bool packs_inline = halo->device->backend->shares_host_memory;
    const double start = il_now();
    IL_TRY(il_halo_exchange_begin(halo, s,
                                  &(il_halo_job){.stream = packs_inline ? NULL : packer->own_stream,
                                                 .on_user_stream = true}));
    IL_TRY(il_halo_exchange_await(halo, false));
    if (halo->failure.status == IL_OK)
        il_error_keep(&halo->failure, il_stream_finish(halo->device, packer->own_stream,
                                                       halo->description.options.timeout_seconds));
    *seconds = il_now() - start;
    return IL_OK;
}

/* The trials run on an idle device. A program whose options prepare for overlap has kernels running
 * beside the exchange, so it also pays for the time that the exchange takes from them. */
static double displaced_seconds(const il_halo *halo, const il_halo_schedule *s) {
    const il_halo_options *options = &halo->description.options;
    if (!options->start_at_once && !options->progress_thread)
        return 0;
    const il_rates rates = il_rates_for_planning(halo->device);
    const il_halo_load load = il_halo_schedule_load(s, s->candidate);
    return il_predict_halo_displacement(&rates, &load, s->candidate->strategy);
}

enum { WHOLE, NETWORK, COST };

static il_status run_trial(il_halo *halo, il_halo_schedule *s, size_t repeats, double *values) {
    double whole[REPEATS];
    double network[REPEATS];
    for (size_t i = 0; i < repeats; i++) {
        IL_TRY(time_exchange(halo, s, &whole[i]));
        network[i] = halo->exchange.network_seconds;
    }
    values[WHOLE] = il_median(whole, repeats);
    values[NETWORK] = il_median(network, repeats);
    values[COST] = values[WHOLE] + displaced_seconds(halo, s);
    return il_error_raise(&halo->failure);
}

static il_status tune_strategy(il_halo *halo, il_halo_schedule *s, il_halo_outcome *outcome) {
    il_tuner tuner = il_tuner_init(s->candidate_count);
    double trials[IL_TUNER_CANDIDATES][IL_TUNER_ROUNDS];
    for (size_t repeats = 1; !tuner.settled;) {
        il_halo_candidate *candidate = s->candidate = &s->candidates[tuner.current];
        double values[IL_HALO_REDUCED_VALUES] = {0};
        IL_TRY(il_halo_allreduce_status(halo, run_trial(halo, s, repeats, values), values));
        /* The report gives the median of a candidate's trials, which is what the tuner compares. */
        trials[tuner.current][tuner.round] = values[WHOLE];
        candidate->seconds = il_median(trials[tuner.current], tuner.round + 1);
        if (candidate->strategy == IL_HALO_FUSED || s->candidate_count == 1)
            s->network_seconds = values[NETWORK];
        il_tuner_report(&tuner, values[COST]);
        if (tuner.round > 0)
            repeats = s->candidates[tuner.current].seconds < LONG_EXCHANGE_SECONDS ? REPEATS : 1;
    }
    s->candidate = &s->candidates[tuner.current];
    s->packer.fallbacks = 0;
    *outcome = (il_halo_outcome){.load = il_halo_schedule_load(s, s->candidate),
                                 .strategy = s->candidate->strategy,
                                 .seconds = s->candidate->seconds,
                                 .cost_seconds = tuner.expected_seconds};
    return IL_OK;
}

/* Finds out whether enabling the transport would change any link of any rank. */
static il_status would_change_links(il_halo *halo, il_halo_transport transport, bool *changes) {
    const il_halo_links *links = &halo->forward->links;
    double count[IL_HALO_REDUCED_VALUES] = {0};
    for (const il_halo_link *link = links->list; link < links->list + links->count; link++) {
        const int me = halo->comm->rank;
        count[0] +=
            link->transport < transport &&
            il_halo_transports_between(halo->endpoints, me, link->rank, IL_HALO_BIT(transport)) !=
                il_halo_transports_between(halo->endpoints, me, link->rank, 0);
    }
    IL_TRY(il_halo_allreduce_status(halo, IL_OK, count));
    *changes = count[0] > 0;
    return IL_OK;
}

static il_status discard(il_halo *halo, il_halo_schedule *s) {
    const char *holder = il_halo_schedule_close(halo, s);
    IL_TRY(il_halo_allreduce_status(
        halo,
        holder ? IL_FAIL(IL_ERR_TIMEOUT, "%s has not finished a trial exchange", holder) : IL_OK,
        NULL));
    il_halo_mappings_collect(halo->device); /* The neighbours have unmapped them by now. */
    return IL_OK;
}

static bool uses(const il_halo_links *links, il_halo_transport transport) {
    bool found = false;
    for (size_t i = 0; i < links->count; i++)
        found |= links->list[i].transport == transport;
    return found;
}

/* Opens a schedule that also has this transport. That is of no use if no rank's links could take
 * the transport, or if some rank has no room for a second schedule. */
static il_status open_rival(il_halo *halo, il_halo_transport transport, il_halo_schedule *rival,
                            bool *usable) {
    *usable = false;
    const il_status status = il_halo_schedule_open(
        halo, &halo->forward_tiling, halo->enabled_transports | IL_HALO_BIT(transport), rival);
    if (status != IL_OK)
        return status == IL_ERR_MEMORY ? IL_OK : status;
    double used[IL_HALO_REDUCED_VALUES] = {uses(&rival->links, transport)};
    IL_TRY(il_halo_allreduce_status(halo, IL_OK, used));
    *usable = used[0] > 0;
    return IL_OK;
}

/* `best` is the outcome of the forward schedule, which the rival replaces if it is faster. */
static il_status try_transport(il_halo *halo, il_halo_transport transport, il_halo_outcome *best) {
    il_halo_schedule *rival = il_halo_spare_schedule(halo);
    il_halo_outcome *outcome = &halo->outcomes[transport];
    bool usable;
    IL_TRY(open_rival(halo, transport, rival, &usable));
    if (usable && best->seconds == 0)
        IL_TRY(tune_strategy(halo, halo->forward, best));
    if (usable && halo->outcomes[IL_HALO_HOST_MPI].seconds == 0)
        halo->outcomes[IL_HALO_HOST_MPI] = *best;
    if (usable)
        IL_TRY(tune_strategy(halo, rival, outcome));
    if (usable && outcome->cost_seconds < best->cost_seconds) {
        *best = *outcome;
        halo->forward = rival;
        halo->enabled_transports |= IL_HALO_BIT(transport);
    }
    halo->schedule = halo->forward;
    return discard(halo, il_halo_spare_schedule(halo));
}

il_status il_halo_autotune(il_halo *halo) {
    /* Device MPI comes after node, so that it is tried only where node is not used. */
    static const il_halo_transport order[] = {IL_HALO_NODE, IL_HALO_DEVICE_MPI, IL_HALO_PEER};
    il_halo_outcome best = {0};
    if (halo->forward->candidate_count > 1)
        IL_TRY(tune_strategy(halo, halo->forward, &best));
    for (size_t i = 0; i < IL_COUNT_OF(order); i++) {
        bool changes;
        IL_TRY(would_change_links(halo, order[i], &changes));
        if (changes)
            IL_TRY(try_transport(halo, order[i], &best));
    }
    return IL_OK;
}
