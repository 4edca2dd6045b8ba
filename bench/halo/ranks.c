/* This program runs under mpiexec for the cases of process_cases.c:
 *
 *     interlace-halo-ranks SIDE FIRST_DEVICE
 *
 * Rank 0 takes the device, and the others take `host`. Each owns a cube of a periodic grid. Rank 0
 * prints a line with the name and the seconds of each variant, and then one with the plan. */
#include <string.h>

#include <interlace/mpi.h>

#include "harness.h"

enum { FIELDS = 3, NEIGHBOURS = 26, TURNS = 11, STEPS = 10 };

typedef struct problem {
    il_device *device;
    void *stream;
    MPI_Comm grid;
    int extents[3];
    int coordinates[3];
    size_t side;
    size_t field_cells;
    uint64_t seed;
    size_t steps;  /* A verified run has one step, since a second would hide data read too early. */
    double *cells; /* All fields lie here, one after another, on the device. */
    double *image; /* This is a copy for the CPU. */

    MPI_Comm graph;
    MPI_Datatype sent[NEIGHBOURS];
    MPI_Datatype received[NEIGHBOURS];
} problem;

/* Returns the value that a cell has after an exchange. */
static double value_at(const problem *p, size_t index, bool *is_ghost) {
    uint64_t global = p->seed;
    *is_ghost = false;
    for (size_t axis = 3; axis-- > 0; index /= p->side + 2) {
        const size_t at = index % (p->side + 2);
        const size_t total = p->side * (size_t)p->extents[axis];
        *is_ghost |= at == 0 || at > p->side;
        global = global * total + (p->side * (size_t)p->coordinates[axis] + at + total - 1) % total;
    }
    return random_word(global * FIELDS + index);
}

static void refill(void *job) {
    problem *p = job;
    p->seed++;
    p->steps = 1;
    for (size_t i = 0; i < FIELDS * p->field_cells; i++) {
        bool is_ghost;
        const double value = value_at(p, i, &is_ghost);
        p->image[i] = is_ghost ? -1 : value;
    }
    check(il_copy(p->device, p->cells, p->image, FIELDS * p->field_cells * sizeof(double), NULL));
}

static bool is_right(void *job) {
    problem *p = job;
    p->steps = STEPS;
    check(il_copy(p->device, p->image, p->cells, FIELDS * p->field_cells * sizeof(double), NULL));
    int right = 1;
    for (size_t i = 0; i < FIELDS * p->field_cells; i++)
        right &= p->image[i] == value_at(p, i, &(bool){0});
    MPI_Allreduce(MPI_IN_PLACE, &right, 1, MPI_INT, MPI_LAND, p->grid);
    return right;
}

/* ---- Interlace ---- */

typedef struct exchanger {
    problem *p;
    il_halo *halo;
} exchanger;

static exchanger open_halo(problem *p, il_halo_transport transport) {
    exchanger e = {p, NULL};
    check(il_halo_create_grid(p->device, p->grid,
                              IL_HALO_OPTIONS(.cells = {p->side, p->side, p->side}, .corners = 1,
                                              .timeout_seconds = 30, .transport = transport),
                              &e.halo));
    for (size_t i = 0; i < FIELDS; i++)
        check(il_halo_add_field(e.halo, IL_FIELD(.element_bytes = sizeof(double))));
    check(il_halo_commit(e.halo));
    return e;
}

/* Each turn ends in a barrier, so that rank 0 sees the time of the slowest rank. */
static void run_interlace(void *context) {
    const exchanger *e = context;
    const problem *p = e->p;
    void *fields[FIELDS];
    for (size_t i = 0; i < FIELDS; i++)
        fields[i] = p->cells + i * p->field_cells;
    for (size_t step = 0; step < p->steps; step++) {
        check(il_halo_exchange(e->halo, fields, p->stream));
        if (p->stream)
            check(il_stream_wait(p->device, p->stream, 0));
    }
    MPI_Barrier(p->grid);
}

/* ---- The baseline gives MPI one datatype for each neighbour, which covers all fields ---- */

static MPI_Datatype box_type(const problem *p, const int direction[3], bool ghosts) {
    const int side = (int)p->side;
    int counts[4] = {FIELDS};
    int starts[4] = {0};
    for (size_t axis = 0; axis < 3; axis++) {
        const int ahead = ghosts ? 0 : side;
        const int behind = ghosts ? side + 1 : 1;
        counts[axis + 1] = direction[axis] == 0 ? side : 1;
        starts[axis + 1] = 1;
        if (direction[axis] != 0)
            starts[axis + 1] = direction[axis] > 0 ? ahead : behind;
    }
    MPI_Datatype type;
    MPI_Type_create_subarray(4, (int[]){FIELDS, side + 2, side + 2, side + 2}, counts, starts,
                             MPI_ORDER_C, MPI_DOUBLE, &type);
    MPI_Type_commit(&type);
    return type;
}

static int rank_towards(const problem *p, const int direction[3], int sign) {
    int at[3];
    int rank;
    for (size_t axis = 0; axis < 3; axis++)
        at[axis] = p->coordinates[axis] + sign * direction[axis];
    MPI_Cart_rank(p->grid, at, &rank);
    return rank;
}

static void open_baseline(problem *p) {
    int sources[NEIGHBOURS];
    int destinations[NEIGHBOURS];
    int weights[NEIGHBOURS];
    for (int i = 0; i < NEIGHBOURS; i++) {
        const int code = i + (i >= NEIGHBOURS / 2);
        const int direction[3] = {code / 9 - 1, code / 3 % 3 - 1, code % 3 - 1};
        sources[i] = rank_towards(p, direction, -1);
        destinations[i] = rank_towards(p, direction, 1);
        weights[i] = 1;
        p->sent[i] = box_type(p, direction, false);
        p->received[i] = box_type(p, direction, true);
    }
    MPI_Dist_graph_create_adjacent(p->grid, NEIGHBOURS, sources, weights, NEIGHBOURS, destinations,
                                   weights, MPI_INFO_NULL, 0, &p->graph);
}

static void run_baseline(void *context) {
    const problem *p = context;
    const MPI_Aint offsets[NEIGHBOURS] = {0};
    int ones[NEIGHBOURS];
    for (size_t i = 0; i < NEIGHBOURS; i++)
        ones[i] = 1;
    for (size_t step = 0; step < p->steps; step++)
        MPI_Neighbor_alltoallw(p->cells, ones, offsets, p->sent, p->cells, ones, offsets,
                               p->received, p->graph);
    MPI_Barrier(p->grid);
}

static void print_results(const row *result, il_halo *chosen) {
    il_halo_plan plan = IL_EMPTY(il_halo_plan);
    check(il_halo_read_plan(chosen, &plan));
    for (size_t i = 0; i < result->count; i++)
        printf("%s %.9g\n", result->names[i], result->seconds[i]);
    printf("%s: rank 0 has %zu neighbours by node and %zu by host MPI, and sends %zu pieces\n",
           result->verified ? "verified" : "wrong", plan.neighbours[IL_HALO_NODE],
           plan.neighbours[IL_HALO_HOST_MPI], plan.pieces);
}

int main(int argc, char **argv) {
    int rank;
    int ranks;
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Comm_size(MPI_COMM_WORLD, &ranks);
    problem p = {.side = argc == 3 ? strtoul(argv[1], NULL, 10) : 0};
    if (p.side == 0 || p.side > 1024)
        DIE("usage: mpiexec interlace-halo-ranks SIDE FIRST_DEVICE, with a side of up to 1024");
    const bool all_on_host = strcmp(argv[2], "host") == 0;
    check(il_device_open(rank == 0 ? argv[2] : "host", NULL, &p.device));
    if (rank == 0 && !all_on_host)
        check(il_stream_create(p.device, &p.stream));
    MPI_Dims_create(ranks, 3, p.extents);
    MPI_Cart_create(MPI_COMM_WORLD, 3, p.extents, (int[]){1, 1, 1}, 0, &p.grid);
    MPI_Cart_coords(p.grid, rank, 3, p.coordinates);
    p.field_cells = (p.side + 2) * (p.side + 2) * (p.side + 2);
    const size_t bytes = FIELDS * p.field_cells * sizeof(double);
    check(il_alloc(p.device, IL_MEMORY_DEVICE, bytes, (void **)&p.cells));
    p.image = allocate(bytes);
    refill(&p);
    p.steps = STEPS;
    open_baseline(&p);

    exchanger e[] = {open_halo(&p, IL_HALO_AUTO_TRANSPORT), open_halo(&p, IL_HALO_NODE),
                     open_halo(&p, IL_HALO_HOST_MPI)};
    const bench_variant variants[] = {{"interlace", run_interlace, &e[0], false},
                                      {"node", run_interlace, &e[1], false},
                                      {"host_mpi", run_interlace, &e[2], false},
                                      {"neighbor_alltoallw", run_baseline, &p, false}};
    row result = {.device = p.device};
    compare_variants(&result, variants, IL_COUNT_OF(variants) - !all_on_host,
                     &(bench_verifier){refill, is_right, &p}, TURNS);
    divide_figures(&result, STEPS);
    if (rank == 0)
        print_results(&result, e[0].halo);

    for (size_t i = 0; i < IL_COUNT_OF(e); i++)
        check(il_halo_destroy(e[i].halo));
    free(p.image);
    if (p.stream)
        check(il_stream_destroy(p.device, p.stream));
    check(il_device_close(p.device));
    MPI_Finalize();
    return 0;
}
