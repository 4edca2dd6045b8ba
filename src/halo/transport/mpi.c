/* In these transports each end has a send buffer and a receive buffer, and MPI copies from one end
 * to the other. They differ in where the buffers lie. */
#include <string.h>

#include "device/memory.h"
#include "halo/transport/transport.h"

static size_t bytes_of(const il_halo_link *link) {
    return link->paths[IL_HALO_OUTGOING].bytes + link->paths[IL_HALO_INCOMING].bytes;
}

static void place_buffers(il_halo_link *link, char *memory) {
    link->paths[IL_HALO_OUTGOING].buffer = memory;
    link->paths[IL_HALO_INCOMING].buffer = memory + link->paths[IL_HALO_OUTGOING].bytes;
}

/* ---- Host MPI ---- */

static bool join_always(const il_halo_endpoint *one, const il_halo_endpoint *other) {
    (void)one, (void)other;
    return true;
}

/* All links share one allocation, so that small messages get huge pages too. */
static il_status allocate_pinned(il_halo_links *links) {
    size_t bytes = 0;
    for (const il_halo_link *link = links->list; link < links->list + links->count; link++)
        bytes += link->transport == IL_HALO_HOST_MPI ? bytes_of(link) : 0;
    bytes = il_halo_round_to_pages(bytes);
    IL_TRY(il_memory_alloc(links->device, IL_MEMORY_PINNED, bytes, (void **)&links->pinned));
    memset(links->pinned, 0, bytes);
    return IL_OK;
}

static il_status offer_host(il_halo_links *links, il_halo_link *link) {
    if (!links->pinned)
        IL_TRY(allocate_pinned(links));
    place_buffers(link, links->pinned + links->pinned_bytes_taken);
    links->pinned_bytes_taken += bytes_of(link);
    return IL_OK;
}

static void release_host(il_halo_links *links, il_halo_link *link, bool mpi_done) {
    (void)link;
    if (mpi_done)
        il_memory_free_unused(links->device, links->pinned);
    links->pinned = NULL;
}

/* The stagger is slightly faster than MPI; see halo/exchange in interlace-bench. */
const il_halo_transport_ops il_halo_host_mpi = {.name = "host MPI",
                                                .allows_notified = true,
                                                .stagger_bytes_per_nanosecond = 18,
                                                .joins = join_always,
                                                .offer = offer_host,
                                                .release = release_host};

/* ---- Device MPI ---- */

static bool have_device_mpi(const il_halo_endpoint *one, const il_halo_endpoint *other) {
    return one->has_device_mpi && other->has_device_mpi;
}

static il_status offer_device(il_halo_links *links, il_halo_link *link) {
    void *memory;
    IL_TRY(il_memory_alloc(links->device, IL_MEMORY_DEVICE, bytes_of(link), &memory));
    place_buffers(link, memory);
    return IL_OK;
}

static void release_device(il_halo_links *links, il_halo_link *link, bool mpi_done) {
    if (mpi_done)
        il_memory_free(links->device, link->paths[IL_HALO_OUTGOING].buffer);
}

/* What a network card writes with GPUDirect RDMA is visible only to kernels that start later, which
 * rules out the notified kernel. */
const il_halo_transport_ops il_halo_device_mpi = {
    .name = "device MPI",
    .needs = "two GPU ranks, and an MPI whose support for CUDA is switched on",
    .joins = have_device_mpi,
    .offer = offer_device,
    .release = release_device};
