#include "native.h"

#include <unistd.h>

static const char PIPELINE[] = "il_pipeline";

/* It lives in a capsule that the chunks' arrays refer to. One of those that outlasts the run, as in
 * a traceback, then has stale contents but never freed memory. */
typedef struct run {
    il_pipeline *pipeline;
    pid_t process;
    /* The rest is valid during the run. */
    il_device *device;
    bool on_gpu;
    Py_ssize_t arrays;
    PyObject *capsule;
    PyObject *on_chunk;
    PyObject *on_progress;
    PyThreadState *thread; /* which keeps a callback's exception until the run has drained */
} run;

static void destroy_run(PyObject *capsule) {
    run *r = PyCapsule_GetPointer(capsule, PIPELINE);
    if (r->process == getpid())
        il_pipeline_destroy(r->pipeline);
    free(r);
}

static PyObject *addresses_of(const run *r, const il_chunk *chunk) {
    PyObject *addresses = PyTuple_New(r->arrays);
    for (Py_ssize_t i = 0; addresses && i < r->arrays; i++) {
        PyObject *address = PyLong_FromVoidPtr(chunk->data[i]);
        if (!address || PyTuple_SetItem(addresses, i, address) < 0)
            Py_CLEAR(addresses);
    }
    return addresses;
}

static int return_to_library(run *r, PyObject *result) {
    Py_XDECREF(result);
    r->thread = PyEval_SaveThread();
    return result == NULL;
}

/* Without a GPU, Python does the work itself, so it has to wait for the chunk's upload. */
static int call_on_chunk(const il_chunk *chunk, void *user) {
    run *r = user;
    const il_status status = r->on_gpu ? IL_OK : il_stream_wait(r->device, chunk->stream, INFINITY);
    PyEval_RestoreThread(r->thread);
    if (PyErr_Occurred() || !succeeded(status))
        return return_to_library(r, NULL);
    return return_to_library(
        r,
        PyObject_CallFunction(r->on_chunk, "ONNnnn", r->capsule, PyLong_FromVoidPtr(chunk->stream),
                              addresses_of(r, chunk), (Py_ssize_t)chunk->halo_before[0],
                              (Py_ssize_t)chunk->count, (Py_ssize_t)chunk->halo_after[0]));
}

static int call_on_progress(size_t completed_items, size_t Py_UNUSED(items), void *user) {
    run *r = user;
    PyEval_RestoreThread(r->thread);
    if (PyErr_Occurred() || PyErr_CheckSignals() < 0)
        return return_to_library(r, NULL);
    return return_to_library(
        r, PyObject_CallFunction(r->on_progress, "n", (Py_ssize_t)completed_items));
}

static bool add_arrays(run *r, PyObject *arrays) {
    r->arrays = PyList_Size(arrays);
    for (Py_ssize_t i = 0; i < r->arrays; i++) {
        il_array array = IL_EMPTY(il_array);
        if (!PyArg_ParseTuple(PyList_GetItem(arrays, i), "O&O&nnnn", as_address, &array.in,
                              as_address, &array.out, &array.item_bytes, &array.pitch,
                              &array.halo_before, &array.halo_after) ||
            !succeeded(il_pipeline_add(r->pipeline, &array)))
            return false;
    }
    return true;
}

static bool perform(run *r, PyObject *arguments) {
    void *lane;
    /* One lane, so that the function's state needs no ordering between streams. */
    il_pipeline_options options = {.size = sizeof options,
                                   .lanes = 1,
                                   .timeout_seconds = INFINITY,
                                   .progress = call_on_progress,
                                   .enqueues = 1,
                                   .lane_streams = &lane};
    PyObject *arrays;
    Py_ssize_t count;
    il_device_info info = IL_EMPTY(il_device_info);
    if (!PyArg_ParseTuple(arguments, "O&O&O&O!nnnnnOO", as_device, &r->device, as_address,
                          &options.stream, as_address, &lane, &PyList_Type, &arrays, &count,
                          &options.chunk_items, &options.max_chunk_items, &options.device_budget,
                          &options.pinned_budget, &r->on_chunk, &r->on_progress) ||
        !succeeded(il_device_describe(r->device, &info)) ||
        !succeeded(il_pipeline_create(r->device, call_on_chunk, r, &options, &r->pipeline)) ||
        !add_arrays(r, arrays))
        return false;
    r->on_gpu = info.kind == IL_DEVICE_CUDA;
    r->thread = PyEval_SaveThread();
    const il_status status = il_pipeline_run(r->pipeline, (size_t)count);
    PyEval_RestoreThread(r->thread);
    return !PyErr_Occurred() && succeeded(status);
}

PyObject *native_run_pipeline(PyObject *Py_UNUSED(module), PyObject *arguments) {
    run *r = calloc(1, sizeof *r);
    if (!r)
        return PyErr_NoMemory();
    PyObject *capsule = PyCapsule_New(r, PIPELINE, destroy_run);
    if (!capsule) {
        free(r);
        return NULL;
    }
    *r = (run){.process = getpid(), .capsule = capsule};
    const bool done = perform(r, arguments);
    Py_DECREF(capsule);
    return done ? Py_NewRef(Py_None) : NULL;
}
