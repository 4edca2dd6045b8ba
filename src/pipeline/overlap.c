#include "pipeline/overlap.h"

#include "core/numbers.h"
#include "core/status.h"

il_extent il_extent_of(const il_layout *layout, const il_binding *binding, il_direction side) {
    const il_array *array = &binding->array;
    const char *memory = side == IL_UPLOAD ? array->in : array->out;
    if (!memory || il_is_whole(array))
        return (il_extent){memory, memory ? array->whole_bytes : 0};
    if (array->offsets)
        return (il_extent){memory + il_position(array, 0), il_split_bytes(layout, array)};
    const bool reads_beyond = array->padded && side == IL_UPLOAD;
    const size_t before = reads_beyond ? array->halo_before : 0;
    const size_t items = before + layout->items + (reads_beyond ? array->halo_after : 0);
    return (il_extent){memory - before * array->pitch,
                       (items - 1) * array->pitch + array->item_bytes};
}

/* Two windows into the same rows, such as an image's halves or two fields of a struct. */
static bool are_separate_columns(const il_array *a, il_extent a_extent, const il_array *b,
                                 il_extent b_extent) {
    if (!il_is_pitched(a) || a->pitch != b->pitch)
        return false;
    const size_t pitch = a->pitch;
    const size_t distance =
        ((uintptr_t)b_extent.start % pitch + pitch - (uintptr_t)a_extent.start % pitch) % pitch;
    return distance >= a->item_bytes && pitch - distance >= b->item_bytes;
}

static bool share_bytes(const il_array *a, il_extent a_extent, const il_array *b,
                        il_extent b_extent) {
    return il_ranges_overlap(a_extent.start, a_extent.bytes, b_extent.start, b_extent.bytes) &&
           !are_separate_columns(a, a_extent, b, b_extent);
}

/* Each item is then read before it is written: in its own chunk, or, if whole, before any. */
static bool is_same_memory(const il_array *reader, il_extent read, const il_array *writer,
                           il_extent written) {
    if (il_is_whole(reader))
        return read.start == written.start && read.bytes == written.bytes;
    return reader->in == writer->out && reader->item_bytes == writer->item_bytes &&
           reader->pitch == writer->pitch && reader->offsets == writer->offsets;
}

static il_status check_pair(il_layout *layout, size_t writer_index, size_t other_index) {
    const il_binding *writer = &layout->bindings[writer_index];
    il_binding *other = &layout->bindings[other_index];
    const il_extent written = il_extent_of(layout, writer, IL_DOWNLOAD);

    if (other_index > writer_index && share_bytes(&writer->array, written, &other->array,
                                                  il_extent_of(layout, other, IL_DOWNLOAD)))
        return IL_FAIL(IL_ERR_ARGUMENT, "the outputs of arrays %zu and %zu overlap", writer_index,
                       other_index);
    if (other->array.offsets &&
        il_ranges_overlap(written.start, written.bytes, other->array.offsets,
                          (layout->items + 1) * other->array.offset_bytes))
        return IL_FAIL(IL_ERR_ARGUMENT, "the output of array %zu overlaps the offsets of array %zu",
                       writer_index, other_index);

    const il_extent read = il_extent_of(layout, other, IL_UPLOAD);
    if (!share_bytes(&writer->array, written, &other->array, read))
        return IL_OK;
    if (il_is_whole(&writer->array) && !il_is_whole(&other->array))
        return IL_FAIL(IL_ERR_ARGUMENT,
                       "the whole output of array %zu overlaps the input of array %zu, which is "
                       "split; make them separate",
                       writer_index, other_index);
    if (!is_same_memory(&other->array, read, &writer->array, written))
        return IL_FAIL(
            IL_ERR_ARGUMENT,
            "the output of array %zu (%zu bytes at %p) partly overlaps the input of array "
            "%zu (%zu bytes at %p); make them the same, item for item, or separate",
            writer_index, written.bytes, (const void *)written.start, other_index, read.bytes,
            (const void *)read.start);
    other->overwritten = true;
    return IL_OK;
}

il_status il_check_overlaps(il_layout *layout) {
    for (size_t writer = 0; writer < layout->arrays; writer++) {
        for (size_t other = 0; other < layout->arrays && layout->bindings[writer].array.out;
             other++)
            IL_TRY(check_pair(layout, writer, other));
    }
    return IL_OK;
}
