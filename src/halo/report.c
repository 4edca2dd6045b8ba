/* These functions report a halo's plan, as numbers and as text. */

#include "core/options.h"
#include "core/text.h"
#include "device/rates.h"
#include "halo/halo.h"

static const char *const NAMES[] = {"", "per message", "fused", "notified"};

static void add_times(const il_halo *halo, il_halo_plan *plan) {
    const il_halo_schedule *s = halo->forward;
    const il_rates rates = il_rates_for_planning(halo->device);
    for (const il_halo_candidate *c = s->candidates;
         s->candidate_count > 1 && c < s->candidates + s->candidate_count; c++) {
        if (plan->measured_seconds[c->strategy] > 0 && c != s->candidate)
            continue;
        const il_halo_load load = il_halo_schedule_load(s, c);
        plan->measured_seconds[c->strategy] = c->seconds;
        plan->predicted_seconds[c->strategy] = il_predict_halo(&rates, &load, c->strategy);
    }
    for (size_t t = 0; t < IL_HALO_TRANSPORTS; t++) {
        const il_halo_outcome *o = &halo->outcomes[t];
        plan->transport_measured_seconds[t] = o->seconds;
        if (o->seconds > 0)
            plan->transport_predicted_seconds[t] = il_predict_halo(&rates, &o->load, o->strategy);
    }
}

static il_status make_plan(il_halo *halo, il_halo_plan *plan) {
    IL_TRY(il_halo_check_committed(halo));
    const il_halo_schedule *s = halo->forward;
    const il_halo_load chosen = il_halo_schedule_load(s, s->candidate);
    *plan = (il_halo_plan){.messages = s->tiling->messages.sent,
                           .pieces = chosen.sends,
                           .sent_bytes = chosen.sent_bytes,
                           .received_bytes = chosen.received_bytes,
                           .copied_bytes = s->tiling->copied_bytes,
                           .exchanges = halo->exchanges,
                           .strategy = s->candidate->strategy,
                           .notified_avoided = *s->notified_skip_reason != '\0'};
    for (size_t i = 0; i < s->links.count; i++)
        plan->neighbours[s->links.list[i].transport]++;
    il_halo_progress_pause(halo);
    plan->fallbacks = s->packer.fallbacks;
    il_halo_progress_resume(halo);
    if (s->candidate->seconds > 0)
        add_times(halo, plan);
    return IL_OK;
}

il_status il_halo_read_plan(il_halo *halo, il_halo_plan *plan) {
    IL_REQUIRE(halo);
    IL_REQUIRE(plan);
    il_halo_plan ours;
    IL_TRY(make_plan(halo, &ours));
    return IL_WRITE_RESULT(il_halo_plan, plan, &ours);
}

il_status il_halo_read_transport(il_halo *halo, int rank, il_halo_transport *transport) {
    IL_REQUIRE(halo);
    IL_REQUIRE(transport);
    IL_TRY(il_halo_check_committed(halo));
    if (rank < 0 || rank >= halo->comm->ranks)
        return IL_FAIL(IL_ERR_ARGUMENT, "%d is none of the communicator's %d ranks", rank,
                       halo->comm->ranks);
    const il_halo_links *links = &halo->forward->links;
    *transport = IL_HALO_AUTO_TRANSPORT;
    for (size_t i = 0; i < links->count; i++) {
        if (links->list[i].rank == rank)
            *transport = links->list[i].transport;
    }
    return IL_OK;
}

static void explain_times(il_halo *halo, const char *prefix, const char *name, double predicted,
                          double measured) {
    if (measured > 0)
        IL_APPEND(halo->explanation, "  %s%s: predicted %s, measured %s%s\n", prefix, name,
                  il_seconds_text(predicted).text, il_seconds_text(measured).text,
                  halo->device->info.kind == IL_DEVICE_SIM ? " (simulated)" : "");
}

/* The reverse exchange has buffers of its own, so its links can fall back separately. */
static void explain_reverse_transports(il_halo *halo) {
    const il_halo_links *links = &il_halo_spare_schedule(halo)->links;
    for (const il_halo_link *link = links->list; link < links->list + links->count; link++) {
        il_halo_transport forward;
        if (il_halo_read_transport(halo, link->rank, &forward) == IL_OK &&
            forward != link->transport)
            IL_APPEND(halo->explanation, "  the reverse exchange reaches rank %d by %s\n",
                      link->rank, il_halo_transports[link->transport]->name);
    }
}

static void explain_transports(il_halo *halo, const il_halo_plan *plan) {
    for (size_t t = IL_HALO_HOST_MPI; t < IL_HALO_TRANSPORTS; t++) {
        if (plan->neighbours[t] > 0)
            IL_APPEND(halo->explanation, "  reaches %zu neighbour%s by %s\n", plan->neighbours[t],
                      il_plural(plan->neighbours[t]), il_halo_transports[t]->name);
    }
    for (size_t t = IL_HALO_HOST_MPI; t < IL_HALO_TRANSPORTS; t++)
        explain_times(halo, t == IL_HALO_HOST_MPI ? "with " : "adding ",
                      il_halo_transports[t]->name, plan->transport_predicted_seconds[t],
                      plan->transport_measured_seconds[t]);
    if (halo->description.options.reversible)
        explain_reverse_transports(halo);
    if (*halo->transport_failure)
        IL_APPEND(halo->explanation, "  %s\n", halo->transport_failure);
}

const char *il_halo_explain(il_halo *halo) {
    if (!halo)
        return "no plan: `halo` is NULL\n";
    halo->explanation[0] = '\0';
    il_halo_plan plan;
    if (make_plan(halo, &plan) != IL_OK) {
        IL_APPEND(halo->explanation, "no plan: %s\n", il_last_error());
        return halo->explanation;
    }
    IL_APPEND(halo->explanation, "plan: %s, for rank %d on %s\n", NAMES[plan.strategy],
              halo->comm->rank, halo->device->info.name);
    IL_APPEND(halo->explanation, "  sends %s as %zu message%s in %zu piece%s",
              il_bytes_text(plan.sent_bytes).text, plan.messages, il_plural(plan.messages),
              plan.pieces, il_plural(plan.pieces));
    IL_APPEND(halo->explanation, ", receives %s", il_bytes_text(plan.received_bytes).text);
    IL_APPEND(halo->explanation, ", copies %s\n", il_bytes_text(plan.copied_bytes).text);
    explain_transports(halo, &plan);
    for (size_t s = IL_HALO_PER_MESSAGE; s <= IL_HALO_NOTIFIED; s++)
        explain_times(halo, "", NAMES[s], plan.predicted_seconds[s], plan.measured_seconds[s]);
    if (plan.notified_avoided)
        IL_APPEND(halo->explanation, "  notified: not tried, since %s\n",
                  halo->forward->notified_skip_reason);
    if (plan.fallbacks > 0)
        IL_APPEND(halo->explanation,
                  "  %zu of %zu exchanges took two launches, for a late rank, a reserved device or "
                  "device MPI\n",
                  plan.fallbacks, plan.exchanges);
    return halo->explanation;
}
