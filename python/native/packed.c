/* Shortcuts for tensors of PyTorch's in C order. A small call costs little more than its launch, so
 * these parse no format and export no array. */
#include "native.h"

enum { PACKED_AXES = 3, PACKED_AXIS = 1 };

/* The axes before the scanned one count as one, and so do those after it. */
static void merge_lengths(size_t lengths[PACKED_AXES], PyObject *shape, Py_ssize_t axis) {
    lengths[0] = lengths[1] = lengths[2] = 1;
    for (Py_ssize_t i = PyTuple_Size(shape); i-- > 0;)
        lengths[(i >= axis) + (i > axis)] *= PyLong_AsSize_t(PyTuple_GetItem(shape, i));
}

/* ---- Asking PyTorch ----
 * After one of these has raised an exception, the later ones do nothing. */

#define NAMES(X) X(dtype) X(is_cpu) X(is_cuda) X(requires_grad) X(shape)
#define DECLARE(name) PyObject *name;
#define INTERN(name) (names.name = PyUnicode_InternFromString(#name)) &&

static struct {
    NAMES(DECLARE)
} names;

bool intern_tensor_names(void) {
    return NAMES(INTERN) true;
}

static PyObject *attribute(PyObject *object, PyObject *name) {
    return PyErr_Occurred() ? NULL : PyObject_GetAttr(object, name);
}

/* These are the items of the tuple that torch_arrays.py makes. It has the methods too, since
 * looking them up would take as long as calling them. */
typedef enum torch_item {
    TENSOR_TYPE,
    TYPE_CODES,
    MOST_BYTES,
    IDLE_SCANNERS,
    IS_EAGER,
    IS_GRAD_ENABLED,
    EMPTY_LIKE,
    CURRENT_STREAM,
    IS_NEG,
    IS_CONTIGUOUS,
    GET_DEVICE,
    DATA_PTR,
    STORAGE_OFFSET,
    UNTYPED_STORAGE,
    STORAGE_DATA_PTR,
    STORAGE_NBYTES
} torch_item;

/* `argument` may be NULL. */
static PyObject *ask(PyObject *torch, torch_item function, PyObject *argument) {
    return PyErr_Occurred()
               ? NULL
               : PyObject_CallFunctionObjArgs(PyTuple_GetItem(torch, function), argument, NULL);
}

/* These two release the answer, and take NULL as false or 0. */
static bool holds(PyObject *answer) {
    const bool is_true = answer == Py_True;
    Py_XDECREF(answer);
    return is_true;
}

static size_t number(PyObject *answer) {
    const size_t value = answer ? PyLong_AsSize_t(answer) : 0;
    Py_XDECREF(answer);
    return value;
}

/* ---- Scans ---- */

typedef struct simple_scan {
    il_type type;
    il_scan_options options;
    size_t lengths[PACKED_AXES];
    const void *from;
} simple_scan;

static bool read_kind(simple_scan *scan, PyObject *torch, PyObject *tensor) {
    PyObject *dtype = attribute(tensor, names.dtype);
    PyObject *code =
        dtype ? PyDict_GetItemWithError(PyTuple_GetItem(torch, TYPE_CODES), dtype) : NULL;
    Py_XDECREF(dtype);
    if (!code ||
        (holds(attribute(tensor, names.requires_grad)) &&
         holds(ask(torch, IS_GRAD_ENABLED, NULL))) ||
        !holds(ask(torch, IS_EAGER, NULL)) || holds(ask(torch, IS_NEG, tensor)))
        return false;
    scan->type = (il_type)PyLong_AsLong(code);
    scan->options.on_device = holds(attribute(tensor, names.is_cuda));
    return scan->options.on_device || holds(attribute(tensor, names.is_cpu));
}

static bool read_lengths(simple_scan *scan, PyObject *torch, PyObject *tensor, PyObject *axis) {
    PyObject *shape = attribute(tensor, names.shape);
    const Py_ssize_t axes = shape ? PyTuple_Size(shape) : 0;
    const Py_ssize_t scanned = shape ? PyNumber_AsSsize_t(axis, NULL) : 0;
    const bool exists = -axes <= scanned && scanned < axes;
    if (exists)
        merge_lengths(scan->lengths, shape, (scanned + axes) % axes);
    Py_XDECREF(shape);
    return exists && holds(ask(torch, IS_CONTIGUOUS, tensor));
}

/* A tensor's storage can be resized or freed, so it may lack the elements. */
static bool read_address(simple_scan *scan, PyObject *torch, PyObject *tensor) {
    const size_t element_bytes = il_type_bytes(scan->type);
    const size_t bytes = scan->lengths[0] * scan->lengths[1] * scan->lengths[2] * element_bytes;
    const size_t offset = number(ask(torch, STORAGE_OFFSET, tensor)) * element_bytes;
    PyObject *storage = ask(torch, UNTYPED_STORAGE, tensor);
    const uintptr_t start = number(ask(torch, STORAGE_DATA_PTR, storage));
    const size_t held_bytes = number(ask(torch, STORAGE_NBYTES, storage));
    Py_XDECREF(storage);
    scan->from = (const void *)(start + offset); // NOLINT(performance-no-int-to-ptr)
    return start && bytes > 0 && offset + bytes <= held_bytes &&
           bytes <= PyLong_AsSize_t(PyTuple_GetItem(torch, MOST_BYTES));
}

/* Takes a scanner from the list for the time of the call, as with_scanner does. */
static bool run_on_idle_scanner(const simple_scan *scan, void *to, PyObject *idle) {
    const Py_ssize_t last = PyList_Size(idle) - 1;
    PyObject *handle = Py_XNewRef(PyList_GetItem(idle, last));
    il_scanner *scanner;
    if (handle && as_scanner(handle, &scanner) &&
        PyList_SetSlice(idle, last, last + 1, NULL) == 0) {
        const il_shape *shape =
            IL_SHAPE(.axes = PACKED_AXES, .lengths = scan->lengths, .axis = PACKED_AXIS);
        il_status status;
        RELEASING_GIL(status,
                      il_scan_axis(scanner, to, scan->from, shape, scan->type, &scan->options));
        if (check_status(status))
            PyList_Append(idle, handle);
    }
    Py_XDECREF(handle);
    return !PyErr_Occurred();
}

static PyObject *run_simple_scan(simple_scan *scan, PyObject *torch, PyObject *tensor) {
    PyObject *result = ask(torch, EMPTY_LIKE, tensor);
    PyObject *device = ask(torch, GET_DEVICE, tensor);
    // NOLINTBEGIN(performance-no-int-to-ptr): PyTorch gives addresses as numbers
    void *to = (void *)number(ask(torch, DATA_PTR, result));
    if (scan->options.on_device)
        scan->options.stream = (void *)number(ask(torch, CURRENT_STREAM, device));
    // NOLINTEND(performance-no-int-to-ptr)
    PyObject *idle = PyErr_Occurred()
                         ? NULL
                         : PyDict_GetItemWithError(PyTuple_GetItem(torch, IDLE_SCANNERS), device);
    Py_XDECREF(device);
    Py_XINCREF(idle);
    if (!idle || PyList_Size(idle) <= 0 || !run_on_idle_scanner(scan, to, idle))
        Py_CLEAR(result);
    Py_XDECREF(idle);
    return result || PyErr_Occurred() ? result : Py_NewRef(Py_None);
}

PyObject *native_scan_tensor(PyObject *Py_UNUSED(module), PyObject *const *arguments,
                             Py_ssize_t count) {
    enum { TORCH, TENSOR, OP, AXIS, COUNT };
    if (!(count == COUNT || PyErr_BadArgument()))
        return NULL;
    PyObject *torch = arguments[TORCH];
    PyObject *tensor = arguments[TENSOR];
    simple_scan scan = {.options = *IL_SCAN_OPTIONS(.op = (il_op)PyLong_AsLong(arguments[OP]))};
    if ((PyObject *)Py_TYPE(tensor) == PyTuple_GetItem(torch, TENSOR_TYPE) &&
        PyLong_CheckExact(arguments[AXIS]) && read_kind(&scan, torch, tensor) &&
        read_lengths(&scan, torch, tensor, arguments[AXIS]) && read_address(&scan, torch, tensor) &&
        !PyErr_Occurred())
        return run_simple_scan(&scan, torch, tensor);
    /* A tensor that is nested or has no storage raises this. */
    if (PyErr_ExceptionMatches(PyExc_RuntimeError))
        PyErr_Clear();
    return PyErr_Occurred() ? NULL : Py_NewRef(Py_None);
}

/* ---- Recurrences ---- */

PyObject *native_solve_packed(PyObject *Py_UNUSED(module), PyObject *const *arguments,
                              Py_ssize_t count) {
    enum {
        HANDLE,
        STREAM,
        TO,
        FROM,
        BY,
        SHAPE,
        AXIS,
        TYPE,
        REVERSE,
        EXCLUSIVE,
        ON_DEVICE,
        SAVED,
        TO_FACTORS,
        COUNT
    };
    const bool is_backward = count == COUNT;
    il_scanner *scanner;
    if (!(is_backward || count == SAVED || PyErr_BadArgument()) ||
        !as_scanner(arguments[HANDLE], &scanner))
        return NULL;
    void *to = PyLong_AsVoidPtr(arguments[TO]);
    const void *from = PyLong_AsVoidPtr(arguments[FROM]);
    const il_type type = (il_type)PyLong_AsLong(arguments[TYPE]);
    const il_recurrence *inputs = IL_RECURRENCE(.factors = PyLong_AsVoidPtr(arguments[BY]));
    const il_recurrence_gradients *gradients =
        IL_RECURRENCE_GRADIENTS(.results = is_backward ? PyLong_AsVoidPtr(arguments[SAVED]) : NULL,
                                .factors =
                                    is_backward ? PyLong_AsVoidPtr(arguments[TO_FACTORS]) : NULL);
    const il_scan_options *options = IL_SCAN_OPTIONS(.stream = PyLong_AsVoidPtr(arguments[STREAM]),
                                                     .reverse = arguments[REVERSE] == Py_True,
                                                     .exclusive = arguments[EXCLUSIVE] == Py_True,
                                                     .on_device = arguments[ON_DEVICE] == Py_True);
    size_t lengths[PACKED_AXES];
    merge_lengths(lengths, arguments[SHAPE], PyLong_AsSsize_t(arguments[AXIS]));
    if (PyErr_Occurred())
        return NULL;
    const il_shape *shape = IL_SHAPE(.axes = PACKED_AXES, .lengths = lengths, .axis = PACKED_AXIS);
    il_status status;
    RELEASING_GIL(status, is_backward ? il_recurrence_backward(scanner, to, from, inputs, gradients,
                                                               shape, type, options)
                                      : il_recurrence_forward(scanner, to, from, inputs, shape,
                                                              type, options));
    return check_status(status) ? Py_NewRef(Py_None) : NULL;
}
