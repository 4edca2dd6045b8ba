#include "recurrence.h"

#include "core/numbers.h"

static const char SCANNER[] = "il_scanner";

/* A narrower group of columns would use only a part of each memory page that it touches. */
enum { MIN_PIECE_WIDTH_BYTES = 4096 };

enum { OUT, IN, OTHER, ARRAYS };

typedef struct call {
    il_scanner *scanner;
    il_type type;
    il_scan_options options;
    view arrays[ARRAYS]; /* OTHER holds the segments or the flags. */
    const recurrence *recurrence;
} call;

int as_scanner(PyObject *object, void *scanner) {
    *(il_scanner **)scanner = PyCapsule_GetPointer(object, SCANNER);
    return *(il_scanner **)scanner != NULL;
}

PyObject *native_create_scanner(PyObject *Py_UNUSED(module), PyObject *arguments) {
    il_device *device;
    il_scanner_options options = IL_EMPTY(il_scanner_options);
    if (!PyArg_ParseTuple(arguments, "O&d", as_device, &device, &options.timeout_seconds))
        return NULL;
    il_scanner *scanner;
    il_status status;
    RELEASING_GIL(status, il_scanner_create(device, &options, &scanner));
    return check_status(status) ? PyCapsule_New(scanner, SCANNER, NULL) : NULL;
}

/* ---- Shared by all calls ---- */

int as_scan_options(PyObject *object, void *result) {
    il_scan_options *options = result;
    Py_ssize_t initial_bytes;
    return PyArg_ParseTuple(object, "iippz#", &options->out_type, &options->op, &options->exclusive,
                            &options->reverse, &options->initial, &initial_bytes) &&
           (!options->initial || (size_t)initial_bytes == il_type_bytes(options->out_type) ||
            PyErr_BadArgument());
}

static bool open_arrays(call *c, PyObject *const objects[ARRAYS]) {
    if (!views_open(c->arrays, objects, ARRAYS))
        return false;
    c->options.on_device = !c->arrays[IN].on_host;
    if (view_check_type(&c->arrays[IN], c->type) &&
        view_check_type(&c->arrays[OUT], c->options.out_type))
        return true;
    views_close(c->arrays, ARRAYS);
    return false;
}

static PyObject *finish_call(call *c, bool done) {
    views_close(c->arrays, ARRAYS);
    return done ? Py_NewRef(Py_None) : NULL;
}

/* ---- Along an axis ---- */

/* Scans the lines whose index on the axis `across` is one of the `count` from `first` on. */
static il_status scan_lines(const call *c, size_t axis, size_t across, size_t first, size_t count) {
    const view *out = &c->arrays[OUT];
    const view *in = &c->arrays[IN];
    size_t lengths[MAX_AXES];
    memcpy(lengths, in->lengths, sizeof lengths);
    lengths[across] = count;
    const il_shape *shape = IL_SHAPE(.axes = in->axes, .lengths = lengths, .axis = (ptrdiff_t)axis,
                                     .in_strides = in->strides, .out_strides = out->strides);
    void *to = view_element_at(out, across, first);
    const void *from = view_element_at(in, across, first);
    return c->recurrence ? recurrence_solve(c->recurrence, c->scanner, to, from, *shape, across,
                                            first, c->type, &c->options)
                         : il_scan_axis(c->scanner, to, from, shape, c->type, &c->options);
}

/* Returns the unscanned axis with the largest stride, or the scanned axis if all others have length
 * 1. */
static size_t axis_to_split(const view *in, size_t scanned) {
    size_t outermost = scanned;
    for (size_t axis = 0; axis < in->axes; axis++) {
        if (axis != scanned && in->lengths[axis] > 1 &&
            (outermost == scanned || view_abs_stride(in, axis) > view_abs_stride(in, outermost)))
            outermost = axis;
    }
    return outermost;
}

static bool scan_by_groups_of_lines(const call *c, size_t axis) {
    const view *in = &c->arrays[IN];
    const size_t across = axis_to_split(in, axis);
    const size_t length = in->lengths[across];
    size_t step = length;
    if (in->on_host && across != axis) {
        const view *moving = view_abs_stride(in, across) > 0 ? in : &c->arrays[OUT];
        const size_t stride_bytes =
            il_max(view_abs_stride(moving, across), 1) * moving->element_bytes;
        step = il_max(PIECE_BYTES / (in->count / length * c->arrays[OUT].element_bytes),
                      il_div_up(MIN_PIECE_WIDTH_BYTES, stride_bytes));
    }
    for (size_t first = 0; first < length; first += step) {
        il_status status;
        RELEASING_GIL(status, scan_lines(c, axis, across, first, il_min(step, length - first)));
        if (!check_status(status) || PyErr_CheckSignals() < 0)
            return false;
    }
    return true;
}

static bool scan_line_by_pieces(const call *c, size_t axis) {
    const size_t count = c->arrays[IN].count;
    const size_t step = PIECE_BYTES / c->arrays[OUT].element_bytes;
    il_carry carry = {0};
    il_scan_options options = c->options;
    options.carry = &carry;
    for (size_t done = 0; done < count; done += step) {
        const size_t piece = il_min(step, count - done);
        const size_t first = options.reverse ? count - done - piece : done;
        il_status status;
        RELEASING_GIL(status, il_scan(c->scanner, view_element_at(&c->arrays[OUT], axis, first),
                                      view_element_at(&c->arrays[IN], axis, first), piece, c->type,
                                      &options));
        if (!check_status(status) || PyErr_CheckSignals() < 0)
            return false;
    }
    return true;
}

static bool scan_along(call *c, size_t axis) {
    const view *out = &c->arrays[OUT];
    const view *in = &c->arrays[IN];
    if (!views_check_same_shape(out, in) || !(axis < in->axes || PyErr_BadArgument()))
        return false;
    if (in->count == 0)
        return true;
    if (c->recurrence && !recurrence_fits(c->recurrence, in, axis))
        return PyErr_BadArgument();
    const bool is_long_line = in->lengths[axis] == in->count && in->strides[axis] == 1 &&
                              out->strides[axis] == 1 &&
                              out->count * out->element_bytes > PIECE_BYTES;
    return in->on_host && is_long_line && !c->recurrence ? scan_line_by_pieces(c, axis)
                                                         : scan_by_groups_of_lines(c, axis);
}

static bool solve_along(call *c, size_t axis, PyObject *description) {
    recurrence r;
    PyObject *objects[RECURRENCE_ARRAYS];
    if (!PyArg_ParseTuple(description, "ipppOOOOOO", &r.factor_type, &r.is_backward,
                          &r.sums_factors, &r.conjugates, &objects[FACTORS], &objects[INITIAL],
                          &objects[HEADS], &objects[RESULTS], &objects[OF_FACTORS],
                          &objects[OF_INITIAL]) ||
        !views_open_writing(r.arrays, objects, RECURRENCE_ARRAYS,
                            1 << OF_FACTORS | 1 << OF_INITIAL))
        return false;
    bool done = true;
    for (size_t k = 0; done && k < RECURRENCE_ARRAYS; k++)
        done = view_check_type(&r.arrays[k], recurrence_type_of(&r, k, c->type));
    c->recurrence = &r;
    done = done && scan_along(c, axis);
    c->recurrence = NULL;
    views_close(r.arrays, RECURRENCE_ARRAYS);
    return done;
}

PyObject *native_scan(PyObject *Py_UNUSED(module), PyObject *arguments) {
    call c;
    c.options = IL_EMPTY(il_scan_options);
    c.recurrence = NULL;
    PyObject *objects[ARRAYS] = {[OTHER] = Py_None};
    PyObject *description;
    Py_ssize_t axis;
    if (!PyArg_ParseTuple(arguments, "O&O&OOiO&nO", as_scanner, &c.scanner, as_address,
                          &c.options.stream, &objects[OUT], &objects[IN], &c.type, as_scan_options,
                          &c.options, &axis, &description) ||
        !open_arrays(&c, objects))
        return NULL;
    return finish_call(&c, description == Py_None ? scan_along(&c, (size_t)axis)
                                                  : solve_along(&c, (size_t)axis, description));
}

/* ---- Segments and selection ---- */

static bool scan_by_segments(const call *c, const char *kind, il_type type) {
    const size_t count = c->arrays[IN].count;
    const view *segment_data = &c->arrays[OTHER];
    il_segments segments = {.size = sizeof segments, .type = type};
    if (strcmp(kind, "offsets") == 0 && segment_data->count > 0) {
        segments.offsets = segment_data->data;
        segments.count = segment_data->count - 1;
    } else {
        *(strcmp(kind, "keys") == 0 ? &segments.keys : &segments.flags) = segment_data->data;
    }
    if (!view_check_packed(&c->arrays[IN], count) || !view_check_packed(&c->arrays[OUT], count) ||
        !view_check_type(segment_data, type) ||
        !view_check_packed(segment_data, segments.offsets ? segment_data->count : count))
        return false;
    il_status status = IL_OK;
    if (segment_data->count > 0)
        RELEASING_GIL(status, il_scan_segments(c->scanner, c->arrays[OUT].data, c->arrays[IN].data,
                                               count, &segments, c->type, &c->options));
    return check_status(status);
}

PyObject *native_scan_segments(PyObject *Py_UNUSED(module), PyObject *arguments) {
    call c = {.options = IL_EMPTY(il_scan_options)};
    PyObject *objects[ARRAYS];
    const char *kind;
    il_type type;
    if (!PyArg_ParseTuple(arguments, "O&O&OOiO&sOi", as_scanner, &c.scanner, as_address,
                          &c.options.stream, &objects[OUT], &objects[IN], &c.type, as_scan_options,
                          &c.options, &kind, &objects[OTHER], &type) ||
        !open_arrays(&c, objects))
        return NULL;
    return finish_call(&c, scan_by_segments(&c, kind, type));
}

PyObject *native_select(PyObject *Py_UNUSED(module), PyObject *arguments) {
    call c = {0};
    PyObject *objects[ARRAYS];
    il_select_options options = IL_EMPTY(il_select_options);
    if (!PyArg_ParseTuple(arguments, "O&O&OOiOi", as_scanner, &c.scanner, as_address,
                          &options.stream, &objects[OUT], &objects[IN], &c.type, &objects[OTHER],
                          &options.flag_type))
        return NULL;
    c.options.out_type = c.type;
    if (!open_arrays(&c, objects))
        return NULL;
    const view *in = &c.arrays[IN];
    const view *flags = &c.arrays[OTHER];
    const size_t capacity = c.arrays[OUT].count;
    char *out = capacity > 0 ? c.arrays[OUT].data : NULL;
    options.out_end = out ? out + capacity * il_type_bytes(c.type) : NULL;
    size_t found = 0;
    bool done = view_check_packed(&c.arrays[OUT], capacity) && view_check_packed(in, in->count) &&
                view_check_type(flags, options.flag_type) && view_check_packed(flags, in->count);
    if (done && in->count > 0) {
        il_status status;
        RELEASING_GIL(status, il_select(c.scanner, out, out ? NULL : &found, in->data, flags->data,
                                        in->count, c.type, &options));
        done = check_status(status);
    }
    views_close(c.arrays, ARRAYS);
    return done ? PyLong_FromSize_t(found) : NULL;
}

PyObject *native_wait(PyObject *Py_UNUSED(module), PyObject *arguments) {
    il_scanner *scanner;
    void *stream;
    if (!PyArg_ParseTuple(arguments, "O&O&", as_scanner, &scanner, as_address, &stream))
        return NULL;
    il_status status;
    RELEASING_GIL(status, il_scan_wait(scanner, stream));
    return check_status(status) ? Py_NewRef(Py_None) : NULL;
}
