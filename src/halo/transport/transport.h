/* A link joins a rank to one neighbour through a transport, which owns the link's buffers.
 *
 *     table.c           the table of transports, and which of them two ranks may use
 *     links.c           opens the links, so that both ends of each have the same transport
 *     mpi.c             host MPI and device MPI, in which each end has buffers of its own
 *     cuda_awareness.c  whether an MPI that says so can really take device memory
 *     direct.c          node and peer, in which the sender packs into the receiver's buffer
 *     mapping.c         what a direct transport maps, pins and exports, and when that is released
 *     segment.c         shared memory
 *     counters.h        how the ends of a direct link signal each other
 *
 * Call these functions with the device's context current. */
#ifndef IL_HALO_TRANSPORT_TRANSPORT_H
#define IL_HALO_TRANSPORT_TRANSPORT_H

#include "core/status.h"
#include "halo/tiling.h"
#include "halo/transport/counters.h"
#include "halo/transport/mapping.h"

enum { IL_HALO_TRANSPORTS = IL_HALO_PEER + 1 };

/* A set of transports has one bit for each. */
#define IL_HALO_BIT(transport) (1U << (transport))

/* Each rank tells all others this about itself. */
typedef struct il_halo_endpoint {
    uint64_t machine; /* This hashes the host name. */
    uint16_t named;   /* This is the transport in the rank's options. */
    uint16_t doubted; /* The rank uses the transports of this set only if an end names them. */
    uint16_t has_ipc;
    uint16_t has_device_mpi;
} il_halo_endpoint;

/* A path is one direction of a link. It is unused if it has no bytes. */
typedef struct il_halo_path {
    size_t bytes; /* One exchange moves this much, including the gaps between its messages. */
    char *buffer; /* This is the address for kernels, and for MPI. */
    /* A direct path has two slots, which exchanges use in turn. This is the distance between them,
     * or 0 on other paths. */
    size_t slot_bytes;
    il_halo_mapping *mapping;
    il_halo_counters counters;
} il_halo_path;

/* The receiving end of a path sends this to the other end. */
typedef struct il_halo_offer {
    il_halo_segment_handle segment;
    il_ipc_handle device_memory;
    uint64_t succeeded;
} il_halo_offer;

typedef struct il_halo_link {
    int rank;
    bool is_loop; /* The neighbour is this rank itself. */
    il_halo_transport transport;
    il_halo_path paths[IL_HALO_DIRECTIONS];
    il_halo_offer offer;
} il_halo_link;

typedef struct il_halo_links {
    il_device *device;
    il_halo_link *list; /* These are in the order of the tiling's neighbours. */
    size_t count;
    char *pinned; /* This holds the buffers of all links that use host MPI. */
    size_t pinned_bytes_taken;
} il_halo_links;

typedef struct il_halo_transport_ops {
    const char *name;
    bool is_direct; /* The ends signal through counters, and MPI carries nothing. */
    /* Kernels that were already running when a message arrived are sure to see it. */
    bool allows_notified;
    /* The notified kernel staggers its first tiles at this rate, or not at all if it is 0. */
    unsigned stagger_bytes_per_nanosecond;
    const char *needs; /* This says what `joins` asks for. */
    bool (*joins)(const il_halo_endpoint *one, const il_halo_endpoint *other);

    /* Makes the buffers that this end owns, and describes them in the link's offer. */
    il_status (*offer)(il_halo_links *links, il_halo_link *link);
    /* This optional entry maps the buffers that the other end has offered. */
    il_status (*accept)(il_halo_links *links, il_halo_link *link, const il_halo_offer *theirs);
    /* Undoes as much as the other entries have done. The device must have finished with the link.
     * If MPI may not have, its buffers are leaked. */
    void (*release)(il_halo_links *links, il_halo_link *link, bool mpi_done);
} il_halo_transport_ops;

extern const il_halo_transport_ops il_halo_host_mpi;
extern const il_halo_transport_ops il_halo_device_mpi;
extern const il_halo_transport_ops il_halo_node;
extern const il_halo_transport_ops il_halo_peer;

/* ---- table.c ---- */

extern const il_halo_transport_ops *const il_halo_transports[IL_HALO_TRANSPORTS];

il_halo_endpoint il_halo_describe_endpoint(const il_device *device, const il_comm *comm,
                                           il_halo_transport named);

/* Returns the set of transports that two ranks try before they fall back on host MPI. Unless they
 * name one, it is a subset of `enabled`. Both ranks get the same set. */
unsigned il_halo_transports_between(const il_halo_endpoint *endpoints, int one, int other,
                                    unsigned enabled);

/* Rounds a buffer's size up to whole pages, which are huge ones unless it is small. */
size_t il_halo_round_to_pages(size_t bytes);

/* ---- links.c ---- */

/* This call is collective. It gives each link the first transport that works at both ends. The
 * links must be closed even if it fails. */
il_status il_halo_links_open(il_halo *halo, const il_halo_tiling *tiling, unsigned enabled,
                             il_halo_links *links);
void il_halo_links_close(il_halo_links *links, bool mpi_done);

bool il_halo_links_allow_notified(const il_halo_links *links);

/* Copies the tiling's tiles, and points those of messages at the links' buffers. */
void il_halo_links_place_tiles(const il_halo_links *links, const il_halo_tiling *tiling,
                               il_halo_tile *tiles);

static inline il_halo_path *il_halo_path_of(const il_halo_links *links,
                                            const il_halo_fragments *fragments, size_t index) {
    return &links->list[fragments->list[index].neighbour]
                .paths[index < fragments->sent ? IL_HALO_OUTGOING : IL_HALO_INCOMING];
}

static inline bool il_halo_path_is_direct(const il_halo_path *path) {
    return path->slot_bytes > 0;
}

#endif
