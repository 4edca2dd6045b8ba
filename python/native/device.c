/* Devices are never closed. They are few, and a forked child must not touch its parent's. */
#include "view.h"

#include "core/numbers.h"
#include "device/stream.h"

static const char DEVICE[] = "il_device";

int as_device(PyObject *object, void *device) {
    *(il_device **)device = PyCapsule_GetPointer(object, DEVICE);
    return *(il_device **)device != NULL;
}

PyObject *native_open_device(PyObject *Py_UNUSED(module), PyObject *arguments) {
    const char *name;
    Py_ssize_t threads;
    if (!PyArg_ParseTuple(arguments, "sn", &name, &threads))
        return NULL;
    il_device *device;
    il_device_info info = IL_EMPTY(il_device_info);
    il_status status;
    RELEASING_GIL(status,
                  il_device_open(name, IL_DEVICE_OPTIONS(.threads = (size_t)threads), &device));
    if (!succeeded(status) || !succeeded(il_device_describe(device, &info)))
        return NULL;
    return Py_BuildValue("Nsi", PyCapsule_New(device, DEVICE, NULL), info.name,
                         info.kind == IL_DEVICE_CUDA ? info.ordinal : -1);
}

PyObject *native_create_stream(PyObject *Py_UNUSED(module), PyObject *arguments) {
    il_device *device;
    if (!PyArg_ParseTuple(arguments, "O&", as_device, &device))
        return NULL;
    void *stream;
    il_status status;
    RELEASING_GIL(status, il_stream_create(device, &stream));
    return succeeded(status) ? PyLong_FromVoidPtr(stream) : NULL;
}

PyObject *native_identify_stream(PyObject *Py_UNUSED(module), PyObject *arguments) {
    il_device *device;
    void *stream;
    if (!PyArg_ParseTuple(arguments, "O&O&", as_device, &device, as_address, &stream))
        return NULL;
    il_stream_identity identity;
    if (!succeeded(il_stream_identify(device, stream, &identity)))
        return NULL;
    return Py_BuildValue("NK", PyBool_FromLong(identity.captured), identity.id);
}

static bool copy_in_pieces(il_device *device, const view *to, const view *from, void *stream) {
    const size_t bytes = to->count * to->element_bytes;
    if (from->count * from->element_bytes != bytes) {
        PyErr_SetString(PyExc_ValueError, "the arrays' sizes differ");
        return false;
    }
    const il_copy_options *options = IL_COPY_OPTIONS(.stream = stream, .timeout_seconds = INFINITY);
    for (size_t at = 0; at < bytes; at += PIECE_BYTES) {
        il_status status;
        RELEASING_GIL(status, il_copy(device, to->data + at, from->data + at,
                                      il_min(bytes - at, PIECE_BYTES), options));
        if (!succeeded(status) || PyErr_CheckSignals() < 0)
            return false;
    }
    return true;
}

PyObject *native_copy(PyObject *Py_UNUSED(module), PyObject *arguments) {
    il_device *device;
    void *stream;
    PyObject *objects[2];
    view views[2];
    if (!PyArg_ParseTuple(arguments, "O&O&OO", as_device, &device, as_address, &stream, &objects[0],
                          &objects[1]) ||
        !views_open(views, objects, 2))
        return NULL;
    const bool copied = view_is_line(&views[0], views[0].count) &&
                        view_is_line(&views[1], views[1].count) &&
                        copy_in_pieces(device, &views[0], &views[1], stream);
    views_close(views, 2);
    return copied ? Py_NewRef(Py_None) : NULL;
}
