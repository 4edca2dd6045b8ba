#include "halo/description.h"

#include <stdlib.h>

#include "core/numbers.h"
#include "core/options.h"
#include "core/status.h"
#include "core/text.h"
#include "scan/types.h"

/* This limits the cells and the ghosts along an axis. It is more than any memory holds, and small
 * enough that sums cannot overflow. */
static const size_t LONGEST_AXIS = (size_t)1 << 48;

static bool is_given(const il_ghosts *ghosts) {
    return ghosts->form || ghosts->widths[0] || ghosts->widths[1] || ghosts->widths[2];
}

static il_status read_grid_shape(il_halo_description *d, const il_comm *comm) {
    const il_halo_options *o = &d->options;
    if (comm->dimensions < 1 || comm->dimensions > IL_HALO_AXES)
        return IL_FAIL(IL_ERR_ARGUMENT,
                       "a grid needs a communicator from MPI_Cart_create, of 1 to 3 dimensions");
    const size_t dimensions = (size_t)comm->dimensions;
    const il_ghosts ghosts = is_given(&o->ghosts) ? o->ghosts : il_ghost_width(1);
    const bool by_axis = ghosts.form == IL_GHOSTS_BY_AXIS;
    if (!by_axis && ghosts.form != IL_GHOSTS_UNIFORM)
        return IL_FAIL(IL_ERR_ARGUMENT, "set `ghosts` with il_ghost_width or il_ghost_widths");
    for (size_t i = 0; i < IL_HALO_AXES; i++) {
        if (i >= dimensions && (o->cells[i] || ghosts.widths[i]))
            return IL_FAIL(
                IL_ERR_ARGUMENT,
                "cells or il_ghost_widths has an entry [%zu], but the communicator has only "
                "%zu dimension%s",
                i, dimensions, il_plural(dimensions));
        if (i < dimensions) {
            d->cells[IL_HALO_AXES - dimensions + i] = o->cells[i];
            d->ghosts[IL_HALO_AXES - dimensions + i] = ghosts.widths[by_axis ? i : 0];
        }
    }
    return IL_OK;
}

static il_status read_mesh_shape(il_halo_description *d) {
    const il_halo_options *o = &d->options;
    if (o->cells[1] || o->cells[2] || is_given(&o->ghosts) || o->corners)
        return IL_FAIL(
            IL_ERR_ARGUMENT,
            "a mesh has only cells[0], the length of a field, and no ghost width or corners");
    d->cells[IL_HALO_AXES - 1] = o->cells[0];
    return IL_OK;
}

il_status il_halo_description_init(il_halo_description *d, const il_comm *comm, bool mesh,
                                   const il_halo_options *options) {
    *d = (il_halo_description){.mesh = mesh, .cells = {1, 1, 1}};
    il_halo_options *o = &d->options;
    IL_TRY(IL_READ_OPTIONS(il_halo_options, o, options));
    IL_TRY(il_resolve_timeout(&o->timeout_seconds));
    IL_TRY(il_check_reserved(o->reserved));
    if ((unsigned)o->strategy > IL_HALO_NOTIFIED)
        return IL_FAIL(IL_ERR_ARGUMENT, "%d is no strategy", (int)o->strategy);
    if ((unsigned)o->transport > IL_HALO_PEER)
        return IL_FAIL(IL_ERR_ARGUMENT, "%d is no transport", (int)o->transport);
    if (o->progress_thread && !comm->thread_multiple)
        return IL_FAIL(IL_ERR_ARGUMENT,
                       "progress_thread needs MPI_THREAD_MULTIPLE; ask MPI_Init_thread for it");
    IL_TRY(mesh ? read_mesh_shape(d) : read_grid_shape(d, comm));
    for (size_t axis = 0; axis < IL_HALO_AXES; axis++) {
        if (d->cells[axis] > LONGEST_AXIS || d->ghosts[axis] > LONGEST_AXIS)
            return IL_FAIL(IL_ERR_ARGUMENT,
                           "%zu cells and a ghost width of %zu are more than memory holds",
                           d->cells[axis], d->ghosts[axis]);
    }
    return IL_OK;
}

static il_status resolve_pitch(size_t field, const char *name, size_t least, size_t *pitch) {
    if (*pitch != 0 && *pitch < least)
        return IL_FAIL(IL_ERR_ARGUMENT,
                       "field %zu has a %s of %zu, but needs %zu; it counts bytes, ghosts included",
                       field, name, *pitch, least);
    *pitch = il_max(*pitch, least);
    return IL_OK;
}

/* A field ends with its last element, because the padding after that need not be allocated. */
static size_t extent_bytes(const il_halo_description *d, const il_field *f, const size_t *length) {
    if (length[0] == 0 || length[1] == 0 || length[2] == 0)
        return 0;
    const size_t steps[IL_HALO_AXES] = {f->plane_pitch, f->row_pitch,
                                        d->mesh ? f->row_pitch : f->element_bytes};
    size_t bytes = f->element_bytes;
    for (size_t axis = 0; axis < IL_HALO_AXES; axis++)
        bytes = il_add_saturated(bytes, il_mul_saturated(length[axis] - 1, steps[axis]));
    return bytes;
}

static il_status check_numbers(size_t index, const il_field *f) {
    if ((unsigned)f->type >= IL_TYPE_COUNT || il_types[f->type].bytes < sizeof(uint32_t))
        return IL_FAIL(IL_ERR_ARGUMENT,
                       "field %zu of a reversible halo needs a `type`, which is complex, or an "
                       "integer or a float of 32 or 64 bits",
                       index);
    const il_type_info *type = &il_types[il_halo_combined_type(f)];
    if ((f->element_bytes | f->row_pitch | f->plane_pitch) % type->bytes != 0)
        return IL_FAIL(
            IL_ERR_ARGUMENT,
            "field %zu holds %s, so its element_bytes and pitches must be multiples of %zu", index,
            type->name, type->bytes);
    return IL_OK;
}

il_status il_halo_description_add_field(il_halo_description *d, const il_field *field) {
    const size_t index = d->field_count;
    if (index == IL_HALO_MAX_FIELDS)
        return IL_FAIL(IL_ERR_ARGUMENT, "a halo has at most %d fields", IL_HALO_MAX_FIELDS);
    il_field *f = &d->fields[index];
    IL_TRY(IL_READ_OPTIONS(il_field, f, field));
    IL_TRY(il_check_reserved(f->reserved));
    if (f->element_bytes == 0)
        return IL_FAIL(IL_ERR_ARGUMENT, "field %zu has no element_bytes", index);
    if (d->options.reversible)
        IL_TRY(check_numbers(index, f));
    size_t length[IL_HALO_AXES];
    for (size_t axis = 0; axis < IL_HALO_AXES; axis++)
        length[axis] = d->cells[axis] + 2 * d->ghosts[axis];
    const size_t row_bytes = il_mul_saturated(d->mesh ? 1 : length[2], f->element_bytes);
    IL_TRY(resolve_pitch(index, "row_pitch", row_bytes, &f->row_pitch));
    IL_TRY(resolve_pitch(index, "plane_pitch", il_mul_saturated(length[1], f->row_pitch),
                         &f->plane_pitch));
    d->field_bytes[index] = extent_bytes(d, f, length);
    if (d->field_bytes[index] > PTRDIFF_MAX)
        return IL_FAIL(IL_ERR_ARGUMENT, "field %zu would overflow the address space", index);
    d->field_count++;
    return IL_OK;
}

static il_status add_list(il_halo_description *d, int rank, const char *name, const size_t *list,
                          size_t count, il_halo_regions *regions) {
    if (count == 0)
        return IL_OK;
    if (!list || count > INT32_MAX)
        return IL_FAIL(IL_ERR_ARGUMENT, "the `%s` list for rank %d is %s, with a count of %zu",
                       name, rank, list ? "too long" : "NULL", count);
    for (size_t i = 0; i < regions->count; i++) {
        if (regions->list[i].peer == rank)
            return IL_FAIL(IL_ERR_ARGUMENT, "rank %d is a neighbour twice; join its lists", rank);
    }
    uint64_t *indices = realloc(d->indices, (d->index_count + count) * sizeof *indices);
    if (!indices)
        return IL_OUT_OF_MEMORY("a list of indices");
    d->indices = indices;
    for (size_t i = 0; i < count; i++) {
        if (list[i] >= d->cells[2])
            return IL_FAIL(IL_ERR_ARGUMENT, "%s[%zu] for rank %d is %zu, but cells[0] is only %zu",
                           name, i, rank, list[i], d->cells[2]);
        indices[d->index_count + i] = list[i];
    }
    const il_halo_region region = {
        .first = {0, 0, d->index_count}, .count = {1, 1, count}, .peer = rank};
    d->index_count += count;
    return il_halo_regions_add(regions, &region);
}

il_status il_halo_description_add_neighbour(il_halo_description *d, const il_comm *comm,
                                            const il_neighbour *neighbour) {
    il_neighbour n;
    IL_TRY(IL_READ_OPTIONS(il_neighbour, &n, neighbour));
    IL_TRY(il_check_reserved(n.reserved));
    if (!d->mesh)
        return IL_FAIL(IL_ERR_ARGUMENT,
                       "a grid finds its own neighbours; lists need il_halo_create_mesh");
    if (n.rank < 0 || n.rank >= comm->ranks)
        return IL_FAIL(IL_ERR_ARGUMENT, "the neighbour %d is none of the communicator's %d ranks",
                       n.rank, comm->ranks);
    IL_TRY(add_list(d, n.rank, "send", n.send, n.send_count, &d->sends));
    return add_list(d, n.rank, "receive", n.receive, n.receive_count, &d->receives);
}

static il_status mark_received(const il_halo_description *d, const il_halo_regions *regions,
                               uint64_t *bits) {
    const bool receiving = regions == &d->receives;
    for (size_t r = 0; r < regions->count; r++) {
        const il_halo_region *region = &regions->list[r];
        for (size_t i = 0; i < region->count[2]; i++) {
            const size_t element = d->indices[region->first[2] + i];
            const uint64_t bit = (uint64_t)1 << element % 64;
            if (bits[element / 64] & bit)
                return IL_FAIL(IL_ERR_ARGUMENT, "element %zu is received, and also %s rank %d",
                               element, receiving ? "received from" : "sent to", region->peer);
            bits[element / 64] |= receiving ? bit : 0;
        }
    }
    return IL_OK;
}

il_status il_halo_description_check(const il_halo_description *d) {
    if (d->field_count == 0)
        return IL_FAIL(IL_ERR_ARGUMENT, "the halo has no field; call il_halo_add_field");
    if (d->index_count == 0)
        return IL_OK;
    /* Messages are packed and unpacked in no fixed order, so an element that is received must not
     * be sent, or received again. */
    uint64_t *bits = calloc(d->cells[2] / 64 + 1, sizeof *bits);
    if (!bits)
        return IL_OUT_OF_MEMORY("checking the lists");
    il_status status = mark_received(d, &d->receives, bits);
    if (status == IL_OK)
        status = mark_received(d, &d->sends, bits);
    free(bits);
    return status;
}

void il_halo_description_free(il_halo_description *d) {
    free(d->receives.list);
    free(d->sends.list);
    free(d->indices);
}
