/* In the direct transports the receiver owns a path's two slots, and the sender maps them. The node
 * transport has the slots in the path's shared segment, and the peer transport has them on the
 * receiver's GPU. Both have their counters in the segment. */
#include <stdlib.h>

#include "core/numbers.h"
#include "core/pages.h"
#include "halo/transport/transport.h"

enum { SLOTS = 2 };

static il_status begin_mapping(il_device *device, il_halo_path *path) {
    path->mapping = calloc(1, sizeof *path->mapping);
    if (!path->mapping)
        return IL_OUT_OF_MEMORY("a link");
    path->mapping->device = device;
    return IL_OK;
}

static il_status create_segment(il_halo_links *links, il_halo_link *link, size_t payload_bytes) {
    il_halo_path *path = &link->paths[IL_HALO_INCOMING];
    IL_TRY(begin_mapping(links->device, path));
    return il_halo_segment_create(
        &path->mapping->segment,
        il_halo_round_to_pages(sizeof(il_halo_segment_header) + payload_bytes),
        &link->offer.segment);
}

static void connect_path(il_halo_link *link, il_halo_direction direction,
                         const il_halo_mapping *mapping, char *buffer) {
    il_halo_segment_header *header = il_halo_mapping_header(mapping);
    il_halo_path *path = &link->paths[direction];
    const bool sending = direction == IL_HALO_OUTGOING;
    path->buffer = buffer;
    path->slot_bytes = path->bytes;
    path->counters.own = sending ? &header->posted_sends : &header->posted_receives;
    path->counters.other = sending ? &header->posted_receives : &header->posted_sends;
}

/* Maps the receiver's segment, and then calls `find_slots`. A rank that sends to itself has the
 * segment and the slots already. */
static il_status
accept_segment(il_halo_links *links, il_halo_link *link, const il_halo_offer *theirs,
               il_status (*find_slots)(il_halo_mapping *, const il_halo_offer *, char **)) {
    const il_halo_path *incoming = &link->paths[IL_HALO_INCOMING];
    il_halo_path *path = &link->paths[IL_HALO_OUTGOING];
    if (path->bytes == 0)
        return IL_OK;
    if (link->is_loop) {
        connect_path(link, IL_HALO_OUTGOING, incoming->mapping, incoming->buffer);
        return IL_OK;
    }
    char *slots;
    IL_TRY(begin_mapping(links->device, path));
    IL_TRY(il_halo_segment_attach(&path->mapping->segment, &theirs->segment));
    IL_TRY(find_slots(path->mapping, theirs, &slots));
    connect_path(link, IL_HALO_OUTGOING, path->mapping, slots);
    return IL_OK;
}

static void release_direct(il_halo_links *links, il_halo_link *link, bool mpi_done) {
    (void)links, (void)mpi_done;
    for (il_halo_path *path = link->paths; path < link->paths + IL_HALO_DIRECTIONS; path++) {
        il_halo_mapping_retire(path->mapping);
        free(path->counters.in_flight);
    }
}

/* ---- Node ---- */

static bool share_a_machine(const il_halo_endpoint *one, const il_halo_endpoint *other) {
    return one->machine == other->machine;
}

static il_status register_segment(il_halo_mapping *mapping, const il_halo_offer *offer,
                                  char **slots) {
    (void)offer;
    il_device *device = mapping->device;
    const il_backend *backend = device->backend;
    *slots = mapping->segment.memory + sizeof(il_halo_segment_header);
    if (backend->shares_host_memory)
        return IL_OK;
    IL_TRY(backend->pin(device, mapping->segment.memory, mapping->segment.bytes));
    mapping->pinned = true;
    if (backend->kernel_address)
        *slots = backend->kernel_address(device, *slots);
    return *slots ? IL_OK
                  : IL_FAIL(IL_ERR_DEVICE, "kernels on %s cannot reach shared memory",
                            device->info.name);
}

static il_status offer_node(il_halo_links *links, il_halo_link *link) {
    const il_halo_path *path = &link->paths[IL_HALO_INCOMING];
    if (path->bytes == 0)
        return IL_OK;
    char *slots;
    IL_TRY(create_segment(links, link, SLOTS * path->bytes));
    IL_TRY(register_segment(path->mapping, &link->offer, &slots));
    connect_path(link, IL_HALO_INCOMING, path->mapping, slots);
    return IL_OK;
}

static il_status accept_node(il_halo_links *links, il_halo_link *link,
                             const il_halo_offer *theirs) {
    return accept_segment(links, link, theirs, register_segment);
}

/* No copy lies between packing and unpacking, so the stagger has about the rate of PCIe 5. See
 * halo/node in interlace-bench. */
const il_halo_transport_ops il_halo_node = {.name = "node",
                                            .is_direct = true,
                                            .allows_notified = true,
                                            .stagger_bytes_per_nanosecond = 50,
                                            .needs = "both ranks on one machine",
                                            .joins = share_a_machine,
                                            .offer = offer_node,
                                            .accept = accept_node,
                                            .release = release_direct};

/* ---- Peer ---- */

/* Whether the two GPUs can reach each other shows only when the sender maps the memory. */
static bool may_share_device_memory(const il_halo_endpoint *one, const il_halo_endpoint *other) {
    return share_a_machine(one, other) && one->has_ipc && other->has_ipc;
}

static il_status offer_peer(il_halo_links *links, il_halo_link *link) {
    il_device *device = links->device;
    const il_halo_path *path = &link->paths[IL_HALO_INCOMING];
    if (path->bytes == 0)
        return IL_OK;
    IL_TRY(create_segment(links, link, 0));
    il_halo_mapping *mapping = path->mapping;
    /* CUDA exports whole blocks of this size, and puts smaller allocations together in one. The
     * device keeps no record of the memory, since it must not free it while it is mapped. */
    const size_t bytes = il_round_up(SLOTS * path->bytes, IL_HUGE_PAGE_BYTES);
    void *memory;
    IL_TRY(device->backend->alloc(device, IL_MEMORY_DEVICE, bytes, &memory));
    mapping->exported = memory;
    mapping->exported_bytes = bytes;
    connect_path(link, IL_HALO_INCOMING, mapping, memory);
    return link->is_loop ? IL_OK
                         : device->backend->ipc_export(device, memory, &link->offer.device_memory);
}

static il_status import_slots(il_halo_mapping *mapping, const il_halo_offer *offer, char **slots) {
    il_device *device = mapping->device;
    IL_TRY(device->backend->ipc_open(device, &offer->device_memory, &mapping->imported));
    il_store_release(&il_halo_mapping_header(mapping)->imported, 1);
    *slots = mapping->imported;
    return IL_OK;
}

static il_status accept_peer(il_halo_links *links, il_halo_link *link,
                             const il_halo_offer *theirs) {
    return accept_segment(links, link, theirs, import_slots);
}

const il_halo_transport_ops il_halo_peer = {
    .name = "peer",
    .is_direct = true,
    .allows_notified = true,
    .needs = "two GPU ranks on one machine, with no channel open",
    .joins = may_share_device_memory,
    .offer = offer_peer,
    .accept = accept_peer,
    .release = release_direct};
