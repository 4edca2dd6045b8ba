/* Links are opened in one round for each transport, from the most preferred down. In a round both
 * ends offer their buffers, accept each other's, and tell each other whether that worked. A link
 * that fails at either end is left to a later round, and finally to host MPI. */
#include <stdio.h>
#include <stdlib.h>

#include "core/numbers.h"
#include "core/text.h"
#include "halo/halo.h"

_Static_assert(IL_HALO_TRANSPORTS <= IL_HALO_REDUCED_VALUES, "each transport takes one value");

/* These arrays have an entry for every rank. */
typedef struct handshake {
    il_halo_offer *offers;
    bool *verdicts;
} handshake;

/* Returns whether the step has succeeded, and keeps the first failure for il_halo_explain. */
static bool note_step(il_halo *halo, const il_halo_link *link, il_status status) {
    if (status != IL_OK && !*halo->transport_failure)
        snprintf(halo->transport_failure, sizeof halo->transport_failure,
                 "%s: not used with rank %d: %s", il_halo_transports[link->transport]->name,
                 link->rank, il_last_error());
    return status == IL_OK;
}

/* Keeps the reason for il_halo_explain, if an end has named a transport that cannot join them. */
static void note_unusable_name(il_halo *halo, int rank) {
    const il_halo_endpoint *ours = &halo->endpoints[halo->comm->rank];
    const il_halo_endpoint *theirs = &halo->endpoints[rank];
    const unsigned named = ours->named ? ours->named : theirs->named;
    if (named <= IL_HALO_HOST_MPI || *halo->transport_failure)
        return;
    const il_halo_transport_ops *ops = il_halo_transports[named];
    if (theirs->named && theirs->named != named)
        IL_APPEND(halo->transport_failure, "%s: not used with rank %d: that rank names %s",
                  ops->name, rank, il_halo_transports[theirs->named]->name);
    else if (!ops->joins(ours, theirs))
        IL_APPEND(halo->transport_failure, "%s: not used with rank %d: it needs %s", ops->name,
                  rank, ops->needs);
}

static il_status make_rings(il_halo_link *link, const il_halo_neighbour *neighbour) {
    for (size_t direction = 0; direction < IL_HALO_DIRECTIONS; direction++) {
        il_halo_counters *c = &link->paths[direction].counters;
        /* A fragment has at least one tile. */
        c->capacity = il_power_of_two_from(neighbour->tiles[direction]);
        c->in_flight = malloc(c->capacity * sizeof *c->in_flight);
        if (!c->in_flight)
            return IL_OUT_OF_MEMORY("a list of pieces");
    }
    return IL_OK;
}

static il_status offer(il_halo_links *links, il_halo_link *link,
                       const il_halo_neighbour *neighbour) {
    const il_halo_transport_ops *ops = il_halo_transports[link->transport];
    if (ops->is_direct)
        IL_TRY(make_rings(link, neighbour));
    return ops->offer(links, link);
}

static il_status accept(il_halo_links *links, il_halo_link *link, const il_halo_offer *theirs) {
    const il_halo_transport_ops *ops = il_halo_transports[link->transport];
    if (!theirs->succeeded)
        return IL_FAIL(IL_ERR_MEMORY, "that rank could not make its buffers");
    return ops->accept ? ops->accept(links, link, theirs) : IL_OK;
}

/* Leaves the link without a transport. */
static void release(il_halo_links *links, il_halo_link *link, bool mpi_done) {
    il_halo_segment_withdraw(&link->offer.segment);
    if (link->transport)
        il_halo_transports[link->transport]->release(links, link, mpi_done);
    link->transport = IL_HALO_AUTO_TRANSPORT;
    for (il_halo_path *path = link->paths; path < link->paths + IL_HALO_DIRECTIONS; path++)
        *path = (il_halo_path){.bytes = path->bytes};
}

static bool wants(const il_halo *halo, const il_halo_link *link, unsigned enabled,
                  il_halo_transport transport) {
    return !link->transport &&
           il_halo_transports_between(halo->endpoints, halo->comm->rank, link->rank, enabled) &
               IL_HALO_BIT(transport);
}

static il_status run_round(il_halo *halo, const il_halo_tiling *tiling, unsigned enabled,
                           il_halo_links *links, il_halo_transport transport, handshake h) {
    il_halo_link *const end = links->list + links->count;
    for (il_halo_link *link = links->list; link < end; link++) {
        if (!wants(halo, link, enabled, transport))
            continue;
        link->transport = transport;
        link->offer.succeeded =
            note_step(halo, link, offer(links, link, &tiling->neighbours[link - links->list]));
        h.offers[link->rank] = link->offer;
    }
    IL_TRY(il_halo_collective(halo, IL_COMM_ALLTOALL, h.offers, h.offers, sizeof *h.offers, 0));
    for (il_halo_link *link = links->list; link < end; link++) {
        if (link->transport == transport && link->offer.succeeded)
            link->offer.succeeded =
                note_step(halo, link, accept(links, link, &h.offers[link->rank]));
        h.verdicts[link->rank] = link->offer.succeeded;
    }
    IL_TRY(
        il_halo_collective(halo, IL_COMM_ALLTOALL, h.verdicts, h.verdicts, sizeof *h.verdicts, 0));
    for (il_halo_link *link = links->list; link < end; link++) {
        if (link->transport != transport)
            continue;
        il_halo_segment_withdraw(&link->offer.segment);
        if (!h.verdicts[link->rank])
            note_step(halo, link, IL_FAIL(IL_ERR_MEMORY, "that rank could not map the buffers"));
        if (!h.verdicts[link->rank] || !link->offer.succeeded)
            release(links, link, true);
    }
    return IL_OK;
}

static il_status list_links(il_halo *halo, const il_halo_tiling *tiling, unsigned enabled,
                            il_halo_links *links, double *wanted) {
    links->list = calloc(tiling->neighbour_count + 1, sizeof *links->list);
    if (!links->list)
        return IL_OUT_OF_MEMORY("a list of links");
    for (; links->count < tiling->neighbour_count; links->count++) {
        const il_halo_neighbour *neighbour = &tiling->neighbours[links->count];
        il_halo_link *link = &links->list[links->count];
        link->rank = neighbour->rank;
        link->is_loop = neighbour->rank == halo->comm->rank;
        note_unusable_name(halo, link->rank);
        for (size_t direction = 0; direction < IL_HALO_DIRECTIONS; direction++)
            link->paths[direction].bytes = neighbour->bytes[direction];
        for (il_halo_transport t = IL_HALO_HOST_MPI; t <= IL_HALO_PEER; t++)
            wanted[t] += wants(halo, link, enabled, t);
    }
    return IL_OK;
}

static il_status run_rounds(il_halo *halo, const il_halo_tiling *tiling, unsigned enabled,
                            il_halo_links *links, handshake h) {
    double wanted[IL_HALO_REDUCED_VALUES] = {0};
    const bool has_room = h.offers && h.verdicts;
    il_status listed = list_links(halo, tiling, enabled, links, wanted);
    if (!has_room)
        listed = IL_OUT_OF_MEMORY("the ranks' offers");
    IL_TRY(il_halo_allreduce_status(halo, listed, wanted));
    for (il_halo_transport t = IL_HALO_PEER; has_room && t > IL_HALO_HOST_MPI; t--) {
        if (wanted[t] > 0)
            IL_TRY(run_round(halo, tiling, enabled, links, t, h));
    }
    return IL_OK;
}

static il_status fall_back_on_host_mpi(il_halo_links *links) {
    for (il_halo_link *link = links->list; link < links->list + links->count; link++)
        link->transport = link->transport ? link->transport : IL_HALO_HOST_MPI;
    for (il_halo_link *link = links->list; link < links->list + links->count; link++) {
        if (link->transport == IL_HALO_HOST_MPI)
            IL_TRY(il_halo_host_mpi.offer(links, link));
    }
    return IL_OK;
}

il_status il_halo_links_open(il_halo *halo, const il_halo_tiling *tiling, unsigned enabled,
                             il_halo_links *links) {
    const size_t ranks = (size_t)halo->comm->ranks;
    *links = (il_halo_links){.device = halo->device};
    const handshake h = {calloc(ranks, sizeof *h.offers), calloc(ranks, sizeof *h.verdicts)};
    const int mode = il_device_relax_capture(halo->device);
    const il_status status = run_rounds(halo, tiling, enabled, links, h);
    il_device_restore_capture(halo->device, mode);
    free(h.verdicts);
    free(h.offers);
    IL_TRY(status);
    return il_halo_allreduce_status(halo, fall_back_on_host_mpi(links), NULL);
}

void il_halo_links_close(il_halo_links *links, bool mpi_done) {
    for (il_halo_link *link = links->list; link < links->list + links->count; link++)
        release(links, link, mpi_done);
    free(links->list);
    if (links->device)
        il_halo_mappings_collect(links->device);
}

bool il_halo_links_allow_notified(const il_halo_links *links) {
    bool allowed = true;
    for (size_t i = 0; i < links->count; i++)
        allowed &= il_halo_transports[links->list[i].transport]->allows_notified;
    return allowed;
}

void il_halo_links_place_tiles(const il_halo_links *links, const il_halo_tiling *tiling,
                               il_halo_tile *tiles) {
    const il_halo_fragments *messages = &tiling->messages;
    for (size_t i = 0; i < tiling->count; i++)
        tiles[i] = tiling->tiles[i];
    size_t earlier_bytes = 0;
    for (size_t i = 0; i < messages->count; i++) {
        const il_halo_fragment *message = &messages->list[i];
        const il_halo_path *path = il_halo_path_of(links, messages, i);
        const size_t rate = il_halo_transports[links->list[message->neighbour].transport]
                                ->stagger_bytes_per_nanosecond;
        for (il_halo_tile *t = tiles + message->first_tile; t < tiles + message->end_tile; t++) {
            t->buffer = path->buffer;
            t->slot_bytes = path->slot_bytes;
            if (i < messages->sent && rate > 0)
                t->stagger_nanoseconds = (uint32_t)il_min(earlier_bytes / rate, UINT32_MAX);
            earlier_bytes += t->bytes;
        }
    }
}
