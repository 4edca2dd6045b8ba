#include "halo/reverse.h"

#include <stdlib.h>

#include "core/numbers.h"
#include "core/status.h"

/* A contribution is one ghost of one of this rank's cells. */
typedef struct contribution {
    uint64_t cell;
    const il_halo_region *region; /* The forward exchange sends the cell as part of this. */
    il_halo_source source;
    uint64_t nth; /* This counts the cells of the region. */
} contribution;

/* Sorts by cell, and then into the order that interlace/halo.h promises. A greater direction means
 * a lower address in the rank that has the ghost. A mesh has one region for each rank, whose cells
 * follow the list. */
static int compare_contributions(const void *left, const void *right) {
    const contribution *a = left;
    const contribution *b = right;
    if (a->cell != b->cell)
        return a->cell < b->cell ? -1 : 1;
    if (a->region->peer != b->region->peer)
        return a->region->peer - b->region->peer;
    for (size_t axis = 0; axis < IL_HALO_AXES; axis++) {
        if (a->region->direction[axis] != b->region->direction[axis])
            return b->region->direction[axis] - a->region->direction[axis];
    }
    return (a->nth > b->nth) - (a->nth < b->nth);
}

static size_t length_of(const il_halo_description *d, size_t axis) {
    return d->cells[axis] + 2 * d->ghosts[axis];
}

static uint64_t nth_cell(const il_halo_description *d, const il_halo_region *region, size_t nth) {
    if (d->mesh)
        return d->indices[region->first[2] + nth];
    const size_t row = nth / region->count[2];
    const size_t plane = region->first[0] + row / region->count[1];
    return (plane * length_of(d, 1) + region->first[1] + row % region->count[1]) * length_of(d, 2) +
           region->first[2] + nth % region->count[2];
}

static size_t count_contributions(const il_halo_description *d) {
    size_t count = 0;
    for (size_t i = 0; i < d->sends.count; i++)
        count += il_halo_region_cells(&d->sends.list[i]);
    return count;
}

// NOLINTBEGIN(clang-analyzer-security.ArrayBound): the same regions have given the sizes
static void list_contributions(const il_halo_description *d, const il_halo_tiling *t,
                               contribution *next) {
    for (size_t m = 0; m < t->messages.count - t->messages.sent; m++) {
        const il_halo_region *region = t->messages.list[t->messages.sent + m].region;
        for (size_t i = 0; i < il_halo_region_cells(region); i++)
            *next++ = (contribution){nth_cell(d, region, i), region, {m, i}, i};
    }
    for (const il_halo_copy *copy = t->copies; copy < t->copies + t->copy_count; copy++) {
        for (size_t i = 0; i < il_halo_region_cells(copy->from); i++)
            *next++ = (contribution){nth_cell(d, copy->from, i),
                                     copy->from,
                                     {IL_HALO_OWN_GHOST, nth_cell(d, copy->to, i)},
                                     i};
    }
}

static bool begins_target(const contribution *list, size_t index) {
    return index == 0 || list[index].cell != list[index - 1].cell;
}

static void write_targets(const contribution *list, size_t count, il_halo_reverse_tables *tables) {
    il_halo_target *target = (il_halo_target *)(tables->block + tables->targets);
    il_halo_source *sources = (il_halo_source *)(tables->block + tables->sources);
    for (size_t i = 0; i < count; i++) {
        if (begins_target(list, i))
            *target++ = (il_halo_target){list[i].cell, i};
        sources[i] = list[i].source;
    }
    *target = (il_halo_target){.first_source = count};
}

static void write_fields(const il_halo_description *d, const il_halo_tiling *t,
                         const il_halo_tile *tiles, il_halo_reverse_tables *tables) {
    il_halo_field_layout *layout = (il_halo_field_layout *)(tables->block + tables->layouts);
    for (const il_field *f = d->fields; f < d->fields + d->field_count; f++)
        *layout++ = (il_halo_field_layout){f->element_bytes, f->row_pitch, f->plane_pitch,
                                           il_halo_combined_type(f)};
    for (size_t slot = 0; slot < IL_COUNT_OF(tables->segments); slot++) {
        const char **segment = (const char **)(tables->block + tables->segments[slot]);
        for (const il_halo_tile *tile = tiles + t->first_unpack; tile < tiles + t->count; tile++) {
            if (tile->first == 0)
                *segment++ = tile->buffer + slot * tile->slot_bytes + tile->from;
        }
    }
}
// NOLINTEND(clang-analyzer-security.ArrayBound)

il_status il_halo_reverse_tables_make(const il_halo_description *d, const il_halo_tiling *tiling,
                                      const il_halo_tile *tiles, il_halo_reverse_tables *tables) {
    *tables = (il_halo_reverse_tables){.row_cells = d->mesh ? 1 : length_of(d, 2),
                                       .plane_rows = length_of(d, d->mesh ? 2 : 1)};
    const size_t count = count_contributions(d);
    contribution *list = calloc(count + 1, sizeof *list);
    if (!list)
        return IL_OUT_OF_MEMORY("the list of ghosts to combine");
    list_contributions(d, tiling, list);
    qsort(list, count, sizeof *list, compare_contributions);
    for (size_t i = 0; i < count; i++)
        tables->target_count += begins_target(list, i);

    size_t *bytes = &tables->bytes;
    const size_t segments = (tiling->messages.count - tiling->messages.sent) * d->field_count;
    tables->targets = il_halo_append(bytes, (tables->target_count + 1) * sizeof(il_halo_target));
    tables->sources = il_halo_append(bytes, count * sizeof(il_halo_source));
    tables->layouts = il_halo_append(bytes, d->field_count * sizeof(il_halo_field_layout));
    for (size_t slot = 0; slot < IL_COUNT_OF(tables->segments); slot++)
        tables->segments[slot] = il_halo_append(bytes, segments * sizeof(char *));
    tables->block = calloc(*bytes, 1);
    if (tables->block) {
        write_targets(list, count, tables);
        write_fields(d, tiling, tiles, tables);
    }
    free(list);
    return tables->block ? IL_OK : IL_OUT_OF_MEMORY("the tables of the reverse exchange");
}
