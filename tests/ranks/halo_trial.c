#include "ranks/halo_trial.h"

enum { UNTOUCHED = 0xA5 };

/* Most trials name one transport on all ranks. In the others each rank draws its own, or leaves the
 * choice to commit, so that one halo has several. */
static il_halo_transport draw_transport(trial *t) {
    static const il_halo_transport shared[] = {IL_HALO_HOST_MPI, IL_HALO_HOST_MPI,   IL_HALO_NODE,
                                               IL_HALO_NODE,     IL_HALO_DEVICE_MPI, IL_HALO_PEER};
    static const il_halo_transport own[] = {IL_HALO_AUTO_TRANSPORT, IL_HALO_NODE,
                                            IL_HALO_NODE,           IL_HALO_HOST_MPI,
                                            IL_HALO_DEVICE_MPI,     IL_HALO_PEER};
    const size_t choice = draw(&t->shared, COUNT_OF(shared) + 3);
    return choice < COUNT_OF(shared) ? shared[choice] : own[draw(&t->own, COUNT_OF(own))];
}

static void draw_numbers(trial *t, field *f) {
    static const il_type types[] = {IL_F64, IL_F64, IL_I64, IL_U64, IL_F32, IL_F32, IL_I32, IL_U32};
    const size_t choice = draw(&t->shared, COUNT_OF(types));
    const size_t bytes = choice < COUNT_OF(types) / 2 ? 8 : 4;
    f->shape.type = types[choice];
    f->shape.element_bytes = bytes * (1 + draw(&t->shared, 3));
    f->misalignment -= f->misalignment % bytes;
}

static trial begin_trial(uint64_t seed, bool reversible) {
    static const size_t element_bytes[] = {8, 8, 4, 1, 2, 3, 12, 16, 24, 100};
    static const size_t piece_bytes[] = {0, 1, 20000};
    trial t = {.shared = {seed}, .own = {scramble(seed) + (uint64_t)rank}};
    t.options = (il_halo_options){.size = sizeof t.options, .timeout_seconds = 60};
    t.options.strategy = draw(&t.shared, 8) == 0 ? IL_HALO_AUTO : (il_halo_strategy)(1 + seed % 3);
    t.options.piece_bytes = piece_bytes[draw(&t.shared, COUNT_OF(piece_bytes))];
    t.options.blocks =
        draw(&t.own, 2) * (device_info.kind == IL_DEVICE_CUDA ? draw(&t.own, 300) : 1);
    t.options.self_through_mpi = (int)draw(&t.own, 2);
    t.options.start_at_once = (int)draw(&t.own, 2);
    t.options.progress_thread = draw(&t.own, 4) == 0;
    t.options.transport = draw_transport(&t);
    t.options.reversible = reversible;
    t.field_count = 1 + draw(&t.shared, MAX_FIELDS);
    for (size_t i = 0; i < t.field_count; i++) {
        t.fields[i].shape = IL_EMPTY(il_field);
        t.fields[i].shape.element_bytes = element_bytes[draw(&t.shared, COUNT_OF(element_bytes))];
        t.fields[i].misalignment = draw(&t.own, 4) == 0 ? draw(&t.own, 16) : 0;
        if (reversible)
            draw_numbers(&t, &t.fields[i]);
    }
    return t;
}

static size_t draw_padding(trial *t) {
    const size_t least = t->options.reversible ? sizeof(uint64_t) : 1;
    return draw(&t->own, 2) ? 0 : least << draw(&t->own, 7);
}

static void run_exchange(trial *t, void **fields, const il_op *op) {
    void *on = device_info.kind != IL_DEVICE_CUDA && draw(&t->own, 3) == 0 ? NULL : stream;
    const size_t manner = draw(&t->own, 3);
    if (op)
        assert_ok(
            (manner ? il_halo_start_reverse : il_halo_exchange_reverse)(t->halo, fields, *op, on));
    else if (manner == 0)
        assert_ok(il_halo_exchange(t->halo, fields, on));
    else
        assert_ok(il_halo_start(t->halo, fields, on));
    for (int ended = manner != 1; !ended; sleep_seconds(1e-5))
        assert_ok(il_halo_test(t->halo, &ended));
    assert_ok(il_halo_wait(t->halo));
    assert_ok(il_stream_wait(device, on, 60));
}

void check_exchange(trial *t, uint64_t step, const il_op *op, field_filler *fill) {
    uint8_t *images[MAX_FIELDS];
    uint8_t *placed[MAX_FIELDS];
    void *fields[MAX_FIELDS];
    const size_t count = t->field_count;
    for (size_t i = 0; i < count; i++) {
        const field *f = &t->fields[i];
        images[i] = malloc(f->misalignment + f->bytes + 1);
        assert_non_null(images[i]);
        memset(images[i], UNTOUCHED, f->misalignment + f->bytes + 1);
        fill(t, i, step, false, images[i] + f->misalignment);
        placed[i] = place(device, step == 1 ? IL_MEMORY_PINNED : IL_MEMORY_DEVICE, images[i],
                          f->misalignment + f->bytes + 1);
        fields[i] = placed[i] + f->misalignment;
    }
    run_exchange(t, fields, op);
    for (size_t i = 0; i < count; i++) {
        const field *f = &t->fields[i];
        fill(t, i, step, true, images[i] + f->misalignment);
        /* A failure is reported with the plan, which shows the transports and the strategy. */
        uint8_t *found = malloc(f->misalignment + f->bytes + 1);
        assert_non_null(found);
        fetch(device, found, placed[i], f->misalignment + f->bytes + 1);
        if (memcmp(found, images[i], f->misalignment + f->bytes + 1) != 0)
            print_error("step %d, field %zu of type %d, operator %d, %s", (int)step, i,
                        (int)f->shape.type, op ? (int)*op : -1, il_halo_explain(t->halo));
        assert_memory_equal(found, images[i], f->misalignment + f->bytes + 1);
        free(found);
        assert_ok(il_free(device, placed[i]));
        free(images[i]);
    }
}

static size_t length(const trial *t, size_t axis) {
    return t->cells[axis] + 2 * t->ghosts[axis];
}

size_t cell_offset(const trial *t, size_t index, size_t cell) {
    const il_field *f = &t->fields[index].shape;
    if (t->is_mesh)
        return cell * (f->row_pitch ? f->row_pitch : f->element_bytes);
    const size_t row_pitch = f->row_pitch ? f->row_pitch : length(t, 2) * f->element_bytes;
    const size_t plane_pitch = f->plane_pitch ? f->plane_pitch : length(t, 1) * row_pitch;
    const size_t row = cell / length(t, 2);
    return row / length(t, 1) * plane_pitch + row % length(t, 1) * row_pitch +
           cell % length(t, 2) * f->element_bytes;
}

static void fill_cells(const trial *t, size_t index, uint64_t step, bool after, uint8_t *bytes) {
    for (size_t cell = 0; cell < t->count; cell++) {
        if (t->origins[cell] == NO_ORIGIN || (t->is_ghost[cell] && !after))
            continue;
        const uint64_t word = scramble(scramble(t->origins[cell] + 1) + index * STEPS + step);
        uint8_t *element = bytes + cell_offset(t, index, cell);
        for (size_t i = 0; i < t->fields[index].shape.element_bytes; i++)
            element[i] = (uint8_t)((word >> i % 8 * 8) + i / 8);
    }
}

void check_ghosts(trial *t, uint64_t step) {
    check_exchange(t, step, NULL, fill_cells);
}

static void make_room_for_cells(trial *t, size_t count) {
    t->count = count;
    t->origins = calloc(count + 1, sizeof *t->origins);
    t->is_ghost = calloc(count + 1, sizeof *t->is_ghost);
    assert_non_null(t->origins);
    assert_non_null(t->is_ghost);
}

static void run_trial(trial *t, step_check *check) {
    for (size_t i = 0; i < t->field_count; i++)
        assert_ok(il_halo_add_field(t->halo, &t->fields[i].shape));
    assert_ok(il_halo_commit(t->halo));
    for (uint64_t step = 0; step < STEPS; step++)
        check(t, step);
    assert_ok(il_halo_destroy(t->halo));
    free(t->is_ghost);
    free(t->origins);
}

/* ---- Grids ---- */

static void find_origin(trial *t, size_t cell) {
    const size_t at[3] = {cell / length(t, 2) / length(t, 1), cell / length(t, 2) % length(t, 1),
                          cell % length(t, 2)};
    size_t ghost_axes = 0;
    bool inside = true;
    uint64_t origin = 0;
    for (size_t axis = 0; axis < 3; axis++) {
        const long total = (long)t->total[axis];
        const long global = (long)(t->first[axis] + at[axis]) - (long)t->ghosts[axis];
        inside &= t->periodic[axis] || (global >= 0 && global < total);
        ghost_axes += at[axis] < t->ghosts[axis] || at[axis] >= t->ghosts[axis] + t->cells[axis];
        origin = origin * (uint64_t)total + (uint64_t)((global % total + total) % total);
    }
    t->is_ghost[cell] = ghost_axes > 0;
    t->origins[cell] = inside && (ghost_axes <= 1 || t->options.corners) ? origin : NO_ORIGIN;
}

static void draw_extents(trial *t, size_t dimensions, int *extents) {
    extents[0] = extents[1] = extents[2] = 1;
    for (int left = ranks, factor = 2; left > 1;) {
        if (left % factor == 0) {
            extents[draw(&t->shared, dimensions)] *= factor;
            left /= factor;
        } else {
            factor++;
        }
    }
}

/* The sub-domains are uneven, sometimes empty, and sometimes thinner than the ghost layer. */
static void draw_axis(trial *t, size_t axis, int extent, int coordinate, size_t most_cells) {
    t->total[axis] = 0;
    for (int c = 0; c < extent; c++) {
        const size_t cells = draw(&t->shared, draw(&t->shared, 4) == 0 ? 3 : most_cells) + (c == 0);
        if (c == coordinate) {
            t->first[axis] = t->total[axis];
            t->cells[axis] = cells;
        }
        t->total[axis] += cells;
    }
}

static void draw_pitches(trial *t) {
    for (field *f = t->fields; f < t->fields + t->field_count; f++) {
        const size_t row_padding = draw_padding(t);
        const size_t plane_padding = draw_padding(t);
        const size_t row_pitch = length(t, 2) * f->shape.element_bytes + row_padding;
        const size_t plane_pitch = length(t, 1) * row_pitch + plane_padding;
        f->shape.row_pitch = row_padding ? row_pitch : 0;
        f->shape.plane_pitch = plane_padding ? plane_pitch : 0;
        f->bytes = length(t, 0) * plane_pitch;
    }
}

static void try_grid(uint64_t seed, bool reversible, step_check *check) {
    /* Some grids are large enough that the notified kernel paces its packing. */
    const bool large = ranks == 1 && device_info.kind == IL_DEVICE_CUDA && !on_mock_driver &&
                       !reversible && !under_compute_sanitizer();
    const size_t most_cells[] = {0, 50, reversible ? 100 : 300, large ? 80 : 24};
    trial t = begin_trial(seed, reversible);
    t.options.corners = (int)draw(&t.shared, 2);
    const size_t dimensions = 1 + draw(&t.shared, 3);
    const size_t skipped = 3 - dimensions;
    const size_t width = draw(&t.shared, 4); /* With 0, each axis gets its own width. */
    int extents[3];
    int coordinates[3];
    draw_extents(&t, dimensions, extents);
    for (size_t axis = 0; axis < 3; axis++) {
        t.cells[axis] = t.total[axis] = 1;
        t.periodic[axis] = draw(&t.shared, 3) > 0;
    }
    MPI_Comm grid;
    MPI_Cart_create(MPI_COMM_WORLD, (int)dimensions, extents, t.periodic + skipped, 0, &grid);
    MPI_Cart_coords(grid, rank, (int)dimensions, coordinates);
    size_t widths[3] = {0};
    for (size_t i = 0; i < dimensions; i++) {
        draw_axis(&t, skipped + i, extents[i], coordinates[i], most_cells[dimensions]);
        t.ghosts[skipped + i] = width ? width : draw(&t.shared, 4) + (i == 0);
        widths[i] = t.ghosts[skipped + i];
        t.options.cells[i] = t.cells[skipped + i];
    }
    t.options.ghosts =
        width ? il_ghost_width(width) : il_ghost_widths(widths[0], widths[1], widths[2]);
    draw_pitches(&t);
    make_room_for_cells(&t, length(&t, 0) * length(&t, 1) * length(&t, 2));
    for (size_t cell = 0; cell < t.count; cell++)
        find_origin(&t, cell);
    assert_ok(il_halo_create_grid(device, grid, &t.options, &t.halo));
    run_trial(&t, check);
    MPI_Comm_free(&grid);
}

/* ---- Meshes ---- */

enum { OWNED = 500, MOST_GHOSTS = 1500 };

/* Draws the list of elements that one rank sends to another. */
static size_t draw_list(uint64_t seed, int from, int to, size_t *list) {
    random_source source = {
        scramble(seed * MAX_RANKS * MAX_RANKS + (uint64_t)(from * MAX_RANKS + to))};
    const size_t count = draw(&source, 3) == 0 ? 0 : draw(&source, MOST_GHOSTS);
    for (size_t i = 0; i < count; i++)
        list[i] = draw(&source, OWNED);
    return count;
}

static void try_mesh(uint64_t seed, bool reversible, step_check *check) {
    static size_t send[MOST_GHOSTS];
    static size_t receive[MOST_GHOSTS];
    trial t = begin_trial(seed, reversible);
    t.is_mesh = true;
    size_t elements = OWNED;
    for (int peer = 0; peer < ranks; peer++)
        elements += draw_list(seed, peer, rank, receive);
    t.options.cells[0] = elements;
    assert_ok(il_halo_create_mesh(device, MPI_COMM_WORLD, &t.options, &t.halo));

    make_room_for_cells(&t, elements);
    for (size_t i = 0; i < elements; i++) {
        t.origins[i] = (uint64_t)rank * OWNED + i;
        t.is_ghost[i] = i >= OWNED;
    }
    for (int peer = 0; peer < ranks; peer++) {
        const size_t send_count = draw_list(seed, rank, peer, send);
        const size_t receive_count = draw_list(seed, peer, rank, receive);
        for (size_t i = 0; i < receive_count; i++) {
            t.origins[--elements] = (uint64_t)peer * OWNED + receive[i];
            receive[i] = elements;
        }
        assert_ok(il_halo_add_neighbour(
            t.halo, IL_NEIGHBOUR(.send = send, .send_count = send_count, .receive = receive,
                                 .receive_count = receive_count, .rank = peer)));
    }
    for (field *f = t.fields; f < t.fields + t.field_count; f++) {
        const size_t padding = draw_padding(&t);
        f->shape.row_pitch = padding ? f->shape.element_bytes + padding : 0;
        f->bytes = t.options.cells[0] * (f->shape.element_bytes + padding);
    }
    run_trial(&t, check);
}

void try_grids(uint64_t count, bool reversible, step_check *check) {
    assert_true(ranks <= MAX_RANKS);
    for (uint64_t seed = 0; seed < count; seed++)
        try_grid(seed * MAX_RANKS + (uint64_t)ranks, reversible, check);
}

void try_meshes(uint64_t count, bool reversible, step_check *check) {
    assert_true(ranks <= MAX_RANKS);
    for (uint64_t seed = 0; seed < count; seed++)
        try_mesh(seed * MAX_RANKS + (uint64_t)ranks, reversible, check);
}
