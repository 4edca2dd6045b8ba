/* The calls of interlace/select.h. */
#include <interlace/select.h>

#include "core/numbers.h"
#include "core/options.h"
#include "scan/scanner.h"
#include "scan/types.h"

static size_t room_for(size_t given, size_t count) {
    return given > 0 ? il_min(given, count) : count;
}

static il_status describe_flags(il_marking *marking, const void *flags,
                                const il_select_options *options) {
    const il_type type = options->flag_type ? options->flag_type : IL_BOOL;
    IL_TRY(il_check_type("flag_type", type));
    const size_t bytes = il_types[type].bytes;
    if (bytes < sizeof options->mask && options->mask >> (8 * bytes) > 0)
        return IL_FAIL(IL_ERR_ARGUMENT, "the mask %#llx has bits that flags of %s lack",
                       (unsigned long long)options->mask, il_types[type].name);
    *marking = (il_marking){.array = flags,
                            .bytes = bytes,
                            .mask = options->mask ? options->mask : il_nonzero_mask(type),
                            .inverts = options->invert};
    return IL_OK;
}

static il_status run_selection(il_scanner *scanner, il_form *form, const void *flags,
                               const il_select_options *options) {
    il_request *request = &form->request;
    il_select_options chosen;
    IL_TRY(IL_READ_OPTIONS(il_select_options, &chosen, options));
    IL_TRY(il_check_type("type", request->type));
    if (chosen.length_type || (chosen.rest_room && form->purpose == IL_TO_SELECT))
        return IL_FAIL(IL_ERR_ARGUMENT,
                       "`length_type` is only for run lengths, and `rest_room` for a partition");
    IL_TRY(describe_flags(&form->marking, flags, &chosen));
    request->in_bytes = request->out_bytes = il_types[request->type].bytes;
    il_axes_of_line(&form->axes, request);
    form->length = chosen.length;
    form->room = request->out ? room_for(chosen.out_room, request->count) : 0;
    form->rest_room = room_for(chosen.rest_room, request->count);
    return il_scanner_run_form(scanner, form, chosen.stream, chosen.on_device);
}

// NOLINTBEGIN(readability-non-const-parameter): `found` is written through the form

il_status il_select(il_scanner *scanner, void *out, size_t *found, const void *in,
                    const void *flags, size_t count, il_type type,
                    const il_select_options *options) {
    IL_REQUIRE(scanner);
    if (count > 0) {
        IL_REQUIRE(flags);
        if (out)
            IL_REQUIRE(in);
        else
            IL_REQUIRE(found);
    }
    il_form form = {.request = {.in = out ? in : NULL, .out = out, .count = count, .type = type},
                    .purpose = IL_TO_SELECT,
                    .found = found};
    return run_selection(scanner, &form, flags, options);
}

il_status il_partition(il_scanner *scanner, void *out, void *rest, size_t *found, const void *in,
                       const void *flags, size_t count, il_type type,
                       const il_select_options *options) {
    IL_REQUIRE(scanner);
    if (count > 0) {
        IL_REQUIRE(out);
        IL_REQUIRE(in);
        IL_REQUIRE(flags);
    }
    il_form form = {.request = {.in = in, .out = out, .count = count, .type = type},
                    .purpose = IL_TO_PARTITION,
                    .found = found,
                    .rest = rest};
    return run_selection(scanner, &form, flags, options);
}

il_status il_run_length_encode(il_scanner *scanner, void *values, void *lengths, size_t *found,
                               const void *in, size_t count, il_type type,
                               const il_select_options *options) {
    IL_REQUIRE(scanner);
    if (count > 0)
        IL_REQUIRE(in);
    il_select_options chosen;
    IL_TRY(IL_READ_OPTIONS(il_select_options, &chosen, options));
    IL_TRY(il_check_type("type", type));
    if (chosen.mask || chosen.flag_type || chosen.invert || chosen.rest_room)
        return IL_FAIL(IL_ERR_ARGUMENT, "%s has no `mask`, `flag_type`, `invert` or `rest_room`",
                       __func__);
    const il_type length_type = chosen.length_type ? chosen.length_type : IL_I64;
    IL_TRY(il_check_index_type("length_type", length_type));
    if (count > UINT64_MAX >> (64 - il_types[length_type].digits))
        return IL_FAIL(IL_ERR_ARGUMENT, "a run of %zu elements would not fit a length of %s", count,
                       il_types[length_type].name);

    il_form form = {.request = {.out = lengths, .count = count, .type = length_type},
                    .purpose = IL_TO_REDUCE,
                    .marking = {.array = in,
                                .bytes = il_types[type].bytes,
                                .mask = UINT64_MAX,
                                .compares = true,
                                .marks_heads = true},
                    .room = room_for(chosen.out_room, count),
                    .found = found,
                    .found_keys = values};
    il_scan_options sum;
    IL_TRY(il_form_begin(&form, &sum, IL_SCAN_OPTIONS(.length = chosen.length), __func__));
    return il_scanner_run_form(scanner, &form, chosen.stream, chosen.on_device);
}

// NOLINTEND(readability-non-const-parameter)
