#include "cli/scan_file.h"

#include <string.h>

#include "cli/cast.h"
#include "cli/meter.h"
#include "cli/npy/reader.h"
#include "cli/npy/writer.h"
#include "core/numbers.h"
#include "core/pages.h"
#include "core/text.h"
#include "scan/types.h"

/* Starting CUDA takes longer than the CPU needs for this much. */
static const size_t GPU_WORTHY_BYTES = IL_GIB;

/* Pieces that the cache holds are the fastest. In Fortran order each may cost a pass over the file,
 * so there they are as large as they can be. */
static const size_t AMPLE_PIECE_BYTES = 16 * IL_MIB;
static const size_t AMPLE_WINDOW_BYTES = 256 * IL_KIB;

typedef struct job {
    const il_file_scan *wanted;
    il_npy_reader reader;
    bool replaces_input;
    bool needs_one_piece; /* its last results come first, and the output takes them only in order */
    il_scan_options options;
    il_carry carry;
    il_device *device;
    il_scanner *scanner;
    void *elements; /* of one piece */
    void *results;
} job;

static il_type cumsum_type(il_type type) {
    const il_nature nature = il_types[type].nature;
    if (nature == IL_FLOATING)
        return type;
    return nature == IL_SIGNED || type == IL_BOOL ? IL_I64 : IL_U64;
}

static size_t input_bytes(const job *j) {
    return j->reader.header.count * j->reader.element_bytes;
}

static void examine_output(job *j) {
    const char *path = j->wanted->out_path;
    const struct stat *input = &j->reader.identity;
    struct stat output;
    j->replaces_input = stat(path, &output) == 0 && output.st_dev == input->st_dev &&
                        output.st_ino == input->st_ino;
    j->needs_one_piece = j->wanted->reverse && il_output_is_direct(path);
}

static il_status check_output(const job *j) {
    const char *path = j->wanted->out_path;
    const size_t rest =
        (size_t)j->reader.identity.st_size - j->reader.header.data_offset - input_bytes(j);
    if (rest > 0 && j->replaces_input)
        return IL_FAIL(
            IL_ERR_ARGUMENT,
            "%s has %s after its first array, which replacing it would lose; name another output",
            path, il_bytes_text(rest).text);
    if (j->reader.pieces > 1 && j->needs_one_piece)
        return IL_FAIL(IL_ERR_ARGUMENT,
                       "a reverse scan finds its last results first, and they do not all fit in "
                       "--memory; raise that, or write to a file, which %s is not",
                       path);
    return IL_OK;
}

static il_status prepare(job *j) {
    const il_file_scan *wanted = j->wanted;
    const il_npy_header *header = &j->reader.header;
    const il_type out_type = wanted->out_type ? wanted->out_type : cumsum_type(header->type);
    const il_op op =
        out_type == IL_BOOL && wanted->op == IL_SUM ? IL_OR : wanted->op; /* as in NumPy */
    j->options = *IL_SCAN_OPTIONS(.carry = &j->carry, .op = op, .out_type = out_type,
                                  .exclusive = wanted->exclusive, .reverse = wanted->reverse);

    /* A quarter of the memory is for staging to a GPU, and a little is for the reader. */
    const size_t staging_bytes = wanted->memory_bytes / 4;
    const size_t window_bytes = il_min(wanted->memory_bytes / 8, AMPLE_WINDOW_BYTES);
    const size_t piece_bytes =
        il_min(wanted->memory_bytes - staging_bytes - window_bytes,
               header->fortran_order || j->needs_one_piece ? SIZE_MAX : AMPLE_PIECE_BYTES);
    const size_t count = il_min(piece_bytes / (j->reader.element_bytes + il_type_bytes(out_type)),
                                il_max(header->count, 1));

    const bool too_little =
        strcmp(wanted->device, "auto") == 0 && input_bytes(j) < GPU_WORTHY_BYTES;
    IL_TRY(il_device_open(too_little ? "host" : wanted->device,
                          IL_DEVICE_OPTIONS(.threads = wanted->threads), &j->device));
    IL_TRY(il_scanner_create(j->device, IL_SCANNER_OPTIONS(.pinned_budget = staging_bytes),
                             &j->scanner));
    IL_TRY(il_scan_prepare(j->scanner, 0, out_type, &j->options));
    IL_TRY(il_npy_plan_pieces(&j->reader, count, window_bytes));
    if (il_pages_alloc(count * j->reader.element_bytes, &j->elements) != IL_OK ||
        il_pages_alloc(count * il_type_bytes(out_type), &j->results) != IL_OK)
        return IL_FAIL(IL_ERR_MEMORY, "%s; lower --memory", il_last_error());
    return check_output(j);
}

static il_status scan_piece(job *j, il_npy_piece piece) {
    const il_type type = j->reader.header.type;
    const il_type out_type = j->options.out_type;
    if (il_type_widens_to(type, out_type))
        return il_scan(j->scanner, j->results, j->elements, piece.count, type, &j->options);
    const size_t cast = il_cast(j->results, out_type, j->elements, type, piece.count);
    if (cast < piece.count)
        return IL_FAIL(IL_ERR_ARGUMENT, "element %zu of %s is NaN or out of range for --dtype",
                       piece.first + cast, j->wanted->in_path);
    return il_scan(j->scanner, j->results, j->results, piece.count, out_type, &j->options);
}

static il_status scan_pieces(job *j, il_npy_writer *writer, il_meter *meter) {
    const size_t pieces = j->reader.pieces;
    for (size_t done = 0; done < pieces; done++) {
        il_npy_piece piece;
        IL_TRY(il_npy_read_piece(&j->reader, j->wanted->reverse ? pieces - 1 - done : done,
                                 j->elements, &piece));
        IL_TRY(scan_piece(j, piece));
        IL_TRY(il_npy_write(writer, j->results, piece.first, piece.count));
        il_meter_update(meter, j->carry.count * j->reader.element_bytes);
    }
    return IL_OK;
}

static il_status run(job *j) {
    IL_TRY(il_npy_open(&j->reader, j->wanted->in_path));
    examine_output(j);
    IL_TRY(prepare(j));
    il_npy_writer writer;
    IL_TRY(il_npy_begin(&writer, j->wanted->out_path, j->options.out_type, j->reader.header.count,
                        j->replaces_input));
    il_meter meter = il_meter_begin(input_bytes(j));
    const il_status status = il_npy_end(&writer, scan_pieces(j, &writer, &meter));
    il_meter_end(&meter);
    return status;
}

il_status il_scan_file(const il_file_scan *wanted) {
    job j = {.wanted = wanted};
    il_error outcome = {0};
    il_error_keep(&outcome, run(&j));
    il_scanner_destroy(j.scanner);
    il_device_close(j.device);
    il_pages_free(j.results);
    il_pages_free(j.elements);
    il_npy_close(&j.reader);
    return il_error_raise(&outcome);
}
