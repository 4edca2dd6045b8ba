#include "trace/python_frames.h"

/* Frames that change while they are read may seem to form a circle. */
enum { MOST_FRAMES = 4096 };

/* From this owner on, a frame only marks an entry into the interpreter, and runs no code. */
enum { OWNED_BY_INTERPRETER = 3 };

/* Python 3.14 keeps flags in the low bits of a frame's references. */
static const uint64_t REFERENCE_FLAGS = 3;

/* A deep stack runs through the same few files again and again. */
enum { PACKAGE_FILES = 16 };

typedef struct walker {
    il_python_reader *reader;
    il_python_walk result;
    bool is_innermost;
    bool has_package;
    uint64_t package_files[PACKAGE_FILES]; /* These names of files are in installed packages. */
    il_python_walk at_string; /* This is the result as it was at the innermost "<string>". */
} walker;

static bool read_word(const il_python_reader *reader, uint64_t address, uint64_t *word) {
    const char *found = il_python_peek(reader, address, word, sizeof *word);
    if (found)
        *word = il_python_word(found, 0);
    return found != NULL;
}

/* The owner shows that the state is still that thread's. Python 3.11 and 3.12 keep the frame in a
 * structure on the thread's C stack. */
static bool find_first_frame(const il_python_reader *reader, il_python_thread thread,
                             uint64_t *frame) {
    const il_python_layout *layout = reader->layout;
    char scratch[IL_PYTHON_HEADER_BYTES];
    const char *state =
        il_python_peek(reader, thread.state, scratch, layout->state.owner + sizeof(uint64_t));
    if (!state || il_python_word(state, layout->state.owner) != thread.owner)
        return false;
    *frame = il_python_word(state, layout->state.frame);
    if (*frame == 0 || (layout->minor != 11 && layout->minor != 12))
        return true;
    return read_word(reader, *frame + (layout->minor == 11 ? 8 : 0), frame);
}

/* The result is out of range if the frame has not begun, or its bytecode cannot be found. */
static uint64_t instruction_of(const il_python_reader *reader, const char *frame, uint64_t code,
                               const char *object) {
    const il_python_layout *layout = reader->layout;
    if (layout->minor == 10)
        return (uint64_t)(int64_t)il_python_int(frame, layout->frame.instruction);
    uint64_t bytecode = code + layout->code_bytes;
    const uint32_t copy =
        layout->frame.copy ? (uint32_t)il_python_int(frame, layout->frame.copy) : 0;
    /* The array of copies begins with its length. */
    if (copy > 0 &&
        !read_word(reader, il_python_word(object, layout->code.copies) + 8 * (1 + (uint64_t)copy),
                   &bytecode))
        return UINT64_MAX;
    return (il_python_word(frame, layout->frame.instruction) - bytecode) / 2;
}

/* The library's frame is the innermost in a package, or else the one that the program called. */
static void take_line(walker *w, il_python_source source, il_python_line line) {
    if (source == IL_PYTHON_OWN) {
        w->result.place.own = line;
    } else if (source == IL_PYTHON_STRING) {
        if (!w->at_string.place.own.code) {
            w->at_string = w->result;
            w->at_string.place.own = line;
        }
    } else if (!w->has_package) {
        w->result.place.library = line;
        w->has_package = source == IL_PYTHON_PACKAGE;
    }
}

/* Returns whether to skip a frame of an installed package, because a more inner one has been found.
 * It remembers the address of the file's name, which stays valid while the frame holds its code. */
static bool skip_further_package_frame(walker *w, const char *object) {
    const uint64_t file = il_python_word(object, w->reader->layout->code.file);
    uint64_t *seen = &w->package_files[il_hash_word(file) % PACKAGE_FILES];
    if (!w->has_package || (*seen != file && !il_python_is_in_known_package(w->reader, object)))
        return false;
    *seen = file;
    return true;
}

/* Returns whether the frame could be read. */
static bool visit(walker *w, uint64_t address, const char *frame) {
    il_python_reader *reader = w->reader;
    const il_python_layout *layout = reader->layout;
    if (layout->frame.owner && frame[layout->frame.owner] >= OWNED_BY_INTERPRETER)
        return true;
    const uint64_t at = il_python_word(frame, layout->frame.code) & ~REFERENCE_FLAGS;
    char scratch[IL_PYTHON_HEADER_BYTES];
    const char *object = il_python_peek(reader, at, scratch, layout->code_bytes);
    if (!object || il_python_word(object, layout->object_bytes - 8U) != reader->code_type)
        return false;
    if (skip_further_package_frame(w, object))
        return true;
    const il_python_code *code = il_python_code_at(reader, at, object);
    if (!code)
        return false;
    const uint64_t instruction = instruction_of(reader, frame, at, object);
    if (instruction >= code->instructions || code->lines[instruction] == 0)
        return true;
    w->result.is_in_autograd |= w->is_innermost && code->is_in_autograd;
    w->is_innermost = false;
    w->result.witness_address = address + layout->frame.instruction;
    w->result.witness = (uint32_t)il_python_int(frame, layout->frame.instruction);
    take_line(w, code->source, (il_python_line){code->name, (uint64_t)code->lines[instruction]});
    return true;
}

il_python_walk il_python_walk_thread(il_python_reader *reader, il_python_thread thread) {
    const il_python_layout *layout = reader->layout;
    const il_python_walk unreadable = {.outcome = IL_PYTHON_UNREADABLE};
    const size_t frame_bytes = il_max(layout->frame.instruction + 8U, layout->frame.owner + 1U);
    walker w = {.reader = reader, .is_innermost = true};
    uint64_t address;
    if (!find_first_frame(reader, thread, &address))
        return unreadable;
    for (size_t depth = 0; address && !w.result.place.own.code && depth < MOST_FRAMES; depth++) {
        char scratch[IL_PYTHON_HEADER_BYTES];
        const char *frame = il_python_peek(reader, address, scratch, frame_bytes);
        if (!frame || !visit(&w, address, frame))
            return unreadable;
        address = il_python_word(frame, layout->frame.previous);
    }
    /* Libraries run strings too, so a string counts as the program only if no file does. */
    il_python_walk result =
        !w.result.place.own.code && w.at_string.place.own.code ? w.at_string : w.result;
    result.outcome = w.is_innermost ? IL_PYTHON_NO_FRAMES : IL_PYTHON_FOUND;
    return result;
}
