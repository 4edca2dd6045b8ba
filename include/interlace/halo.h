/* A halo exchange fills the ghost cells of fields from the ranks that own them. A halo is created
 * by interlace/mpi.h; the rest needs no MPI header.
 *
 *     il_halo_create_grid(device, comm, IL_HALO_OPTIONS(.cells = {nz, ny, nx}), &halo);
 *     il_halo_add_field(halo, IL_FIELD(.element_bytes = sizeof(double)));
 *     il_halo_commit(halo);
 *
 *     il_halo_start(halo, fields, stream);
 *     ...work that needs no ghost cells...
 *     il_halo_wait(halo);
 *
 * MPI need not be CUDA-aware. One thread at a time may use a halo, and MPI is called on that thread
 * unless `progress_thread` is set. A start, test or wait beside another gives IL_ERR_BUSY. */
#ifndef INTERLACE_HALO_H
#define INTERLACE_HALO_H

#include <interlace/device.h>
#include <interlace/scan.h>

typedef struct il_halo il_halo;

#define IL_HALO_MAX_FIELDS 64

typedef enum il_halo_strategy IL_GROWS {
    IL_HALO_AUTO = 0,        /* il_halo_commit autotunes, and all ranks take the fastest. */
    IL_HALO_PER_MESSAGE = 1, /* One launch packs each message, and one unpacks it. */
    IL_HALO_FUSED = 2,       /* One launch packs all messages, and one unpacks them all. */
    /* One kernel packs and unpacks, and exchanges a flag with the CPU for each part of a
     * message. */
    IL_HALO_NOTIFIED = 3
} il_halo_strategy;

/* A transport carries the messages between two neighbours. */
typedef enum il_halo_transport IL_GROWS {
    IL_HALO_AUTO_TRANSPORT = 0, /* il_halo_commit times those that can be used. */
    IL_HALO_HOST_MPI = 1,       /* MPI sends from pinned host memory. This reaches every rank. */
    IL_HALO_DEVICE_MPI = 2,     /* A CUDA-aware MPI sends from one GPU's memory to another's. */
    /* The sender packs into shared host memory, from which a receiver on the same machine unpacks.
     * Either may be a GPU or a CPU. */
    IL_HALO_NODE = 3,
    /* The sender packs into the memory of the receiver's GPU, which it maps with CUDA IPC. */
    IL_HALO_PEER = 4
} il_halo_transport;

/* This holds a grid's ghost widths. Zero is a valid width, so a plain number could not also stand
 * for the default. Make one with the functions below, and do not use its fields. */
typedef struct il_ghosts {
    /* This is 0 for the default, or one of the two constants below, which no real width
     * resembles. */
    size_t form;
    size_t widths[3];
} il_ghosts;

#define IL_GHOSTS_BY_AXIS (~(size_t)0 / 2)
#define IL_GHOSTS_UNIFORM (IL_GHOSTS_BY_AXIS - 1)

/* Gives each dimension of the communicator its own width. Pass 0 for dimensions that it lacks. */
static inline il_ghosts il_ghost_widths(size_t first, size_t second, size_t third) {
    const il_ghosts ghosts = {IL_GHOSTS_BY_AXIS, {first, second, third}};
    return ghosts;
}

/* Gives all dimensions the same width. */
static inline il_ghosts il_ghost_width(size_t width) {
    const il_ghosts ghosts = {IL_GHOSTS_UNIFORM, {width, 0, 0}};
    return ghosts;
}

/* Ranks must agree on the ghost widths, `piece_bytes`, `strategy`, `corners` and `reversible`. */
typedef struct il_halo_options {
    size_t size;
    /* For a grid, these count this rank's own cells along each dimension of the communicator; the
     * last dimension is contiguous in memory. For a mesh, cells[0] is the length of a field, ghosts
     * included. */
    size_t cells[3];
    /* The widths apply to both sides of each axis. The default is il_ghost_width(1). */
    il_ghosts ghosts;
    /* IL_HALO_NOTIFIED splits larger messages into pieces (fragments) of about this size. */
    size_t piece_bytes;
    size_t blocks; /* IL_HALO_NOTIFIED launches up to this many blocks. */
    /* A call fails after this long without progress. Raise it, even to INFINITY, if ranks can be
     * late. */
    double timeout_seconds;
    il_halo_strategy strategy;
    /* If set, edges and corners are exchanged too, with 8 or 26 neighbours instead of 4 or 6. */
    int corners;
    /* If set, a rank that is its own neighbour sends itself messages instead of copying on the
     * device. They go through MPI, unless `transport` names another way. */
    int self_through_mpi;
    /* If set, il_halo_start leaves the sends to il_halo_test and il_halo_wait. */
    int start_at_once;
    /* If set, a background thread sends and receives. It needs MPI_THREAD_MULTIPLE. */
    int progress_thread;
    int reserved;
    /* Two neighbours use the transport that one of them names, or both. They use IL_HALO_HOST_MPI
     * if they name different ones, or if the named one cannot join them. */
    il_halo_transport transport;
    /* If set, commit also prepares the reverse exchange, and every field needs a `type`. */
    int reversible;
} il_halo_options;

/* A field is an array that holds a rank's cells, surrounded by their ghost cells. Ranks must agree
 * on `element_bytes` and `type`. */
typedef struct il_field {
    size_t size;
    size_t element_bytes;
    /* The pitches count the bytes from row to row (in a mesh, from element to element) and from
     * plane to plane. The default is no padding. */
    size_t row_pitch;
    size_t plane_pitch;
    /* Only a reversible halo reads this. An element is one or more numbers of this type, which is
     * IL_I32, IL_U32, IL_I64, IL_U64, IL_F32 or IL_F64, or for sums IL_C64 or IL_C128. The field's
     * address and its pitches must be multiples of the size of the type, or of a complex number's
     * part. */
    il_type type;
    int reserved;
} il_field;

/* This describes one neighbour in a mesh. Element send[i] goes to receive[i] of the list that the
 * neighbour has for this rank. No element may be received twice, or both sent and received. */
typedef struct il_neighbour {
    size_t size;
    const size_t *send; /* Both lists are in host memory, and are copied. */
    size_t send_count;
    const size_t *receive;
    size_t receive_count;
    int rank; /* Each rank may be added only once. */
    int reserved;
} il_neighbour;

#define IL_HALO_OPTIONS(...) IL_OPTIONS(il_halo_options, __VA_ARGS__)
#define IL_FIELD(...) IL_OPTIONS(il_field, __VA_ARGS__)
#define IL_NEIGHBOUR(...) IL_OPTIONS(il_neighbour, __VA_ARGS__)

/* These calls are local, and only record their arguments. il_halo_commit reports errors in them,
 * and in the device and options given at creation, so that every rank learns of them. */
IL_API il_status il_halo_add_field(il_halo *halo, const il_field *field);
IL_API il_status il_halo_add_neighbour(il_halo *halo, const il_neighbour *neighbour);

/* This call is collective, and blocks until all ranks have made it or the timeout passes. It
 * duplicates the communicator, checks that the ranks' descriptions match, allocates the buffers and
 * chooses the transports and the strategy. Bad arguments give every rank the same status and
 * message, and leave a halo that can only be destroyed. It touches no field. */
IL_API il_status il_halo_commit(il_halo *halo);

/* Starts an exchange, ordered after the work now on `stream`. It blocks until this rank's sends are
 * posted, unless `start_at_once` or `progress_thread` is set. `fields` holds the address of each
 * field's first element, which is a ghost cell, in memory that the device can access. The addresses
 * may differ from call to call. Until the exchange has ended, nothing else may write the cells that
 * are sent or access the ghost cells, and the stream must exist, unless the halo is destroyed. */
IL_API il_status il_halo_start(il_halo *halo, void *const *fields, void *stream);

/* Both calls advance the exchange, and succeed at once if none is in flight. A test never blocks,
 * but a series of tests without progress times out as a wait does. Once the exchange has ended,
 * later work on the stream sees the ghost cells, and on `host` so does the caller. After
 * IL_ERR_TIMEOUT, from these calls or from a start, the exchange is still in flight and can be
 * waited for again. After a failure of MPI or of the device, the halo can only be destroyed. */
IL_API il_status il_halo_test(il_halo *halo, int *done);
IL_API il_status il_halo_wait(il_halo *halo);

/* Starts an exchange and waits for it. Its kernels run on `stream` itself, which saves a few
 * microseconds. */
IL_API il_status il_halo_exchange(il_halo *halo, void *const *fields, void *stream);

/* These are il_halo_start and il_halo_exchange for the reverse exchange, which needs the option
 * `reversible`. It combines each ghost cell that an exchange would fill into the cell that it would
 * be filled from, with IL_SUM, IL_MIN or IL_MAX, and leaves the ghost cells unchanged. A cell's own
 * value comes first. Its ghosts follow by rank, and within a rank by address in a grid, or in the
 * order of the list in a mesh. The result's bits therefore depend on neither the transport, the
 * device nor the order of arrival. Until the exchange has ended, nothing else may write the ghost
 * cells or access the cells that have ghosts. All ranks must start their exchanges and reverse
 * exchanges in the same order. */
IL_API il_status il_halo_start_reverse(il_halo *halo, void *const *fields, il_op op, void *stream);
IL_API il_status il_halo_exchange_reverse(il_halo *halo, void *const *fields, il_op op,
                                          void *stream);

/* Call this on every rank, before MPI_Finalize. It waits for an exchange in flight, unless that has
 * timed out or failed. The handle is always freed. The call fails if that exchange fails, or with
 * IL_ERR_TIMEOUT if MPI or the device may still use the buffers, which then stay allocated. NULL is
 * ignored. */
IL_API il_status il_halo_destroy(il_halo *halo);

#define IL_HALO_STRATEGY_ROOM 8
#define IL_HALO_TRANSPORT_ROOM 8

typedef struct il_halo_plan {
    size_t size;
    size_t messages; /* This rank sends so many messages in one exchange. */
    size_t pieces;   /* Those messages travel in so many pieces. */
    size_t sent_bytes;
    size_t received_bytes;
    size_t copied_bytes; /* The rank copies these on the device, as its own neighbour. */
    size_t exchanges;
    /* This counts notified exchanges that took two launches, because a rank was late or the GPU's
     * SMs were reserved. */
    size_t fallbacks;
    /* These arrays are indexed by strategy. They give the time of an exchange on an idle device, as
     * the model predicts it for this rank and as commit measured it on the slowest rank. An entry
     * is zero if its strategy was not tried, and none is tried if the options name one. */
    double predicted_seconds[IL_HALO_STRATEGY_ROOM];
    double measured_seconds[IL_HALO_STRATEGY_ROOM];
    il_halo_strategy strategy;
    int notified_avoided; /* Autotuning skipped IL_HALO_NOTIFIED; il_halo_explain says why. */
    /* The remaining arrays are indexed by transport. This one counts the rank's neighbours. */
    size_t neighbours[IL_HALO_TRANSPORT_ROOM];
    /* Commit starts with IL_HALO_HOST_MPI, adds each other transport in turn, and keeps it if the
     * exchange gets faster. These give the time with that transport added, for the best strategy.
     * An entry is zero if its transport was not tried. */
    double transport_predicted_seconds[IL_HALO_TRANSPORT_ROOM];
    double transport_measured_seconds[IL_HALO_TRANSPORT_ROOM];
} il_halo_plan;

/* Fills in the plan of a committed halo. The prediction is rough unless the device has measured or
 * saved rates: see il_device_rates. */
IL_API il_status il_halo_read_plan(il_halo *halo, il_halo_plan *plan);

/* Gives the transport that a committed halo uses between this rank and `rank`, or
 * IL_HALO_AUTO_TRANSPORT if no messages pass between them. */
IL_API il_status il_halo_read_transport(il_halo *halo, int rank, il_halo_transport *transport);

/* Returns the plan as text, or the reason why there is none. The halo owns the text, which is valid
 * until the next call with this halo. */
IL_API const char *il_halo_explain(il_halo *halo);

#endif
