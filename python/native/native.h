/* interlace._native: the library's calls, for the package's Python code. That code chooses types,
 * devices and streams, and reports users' errors. This module checks only what memory safety needs.
 *
 *     module.c       the table of functions, and errors   scan.c        scans and selection
 *     view.c         arrays, by buffer or DLPack          recurrence.c  a recurrence's other arrays
 *     device.c       devices, streams and copies          xla.c         the handlers that JAX calls
 *     copy_many.c    lists of copies                      pipeline.c    pipelines
 *     events.c       events and SM partitions             halo.c        halos
 *     wait.c         waits that signals can end           comm.c        MPI, from mpi4py
 *     scan_across.c  scans across ranks                   packed.c      shortcuts for PyTorch
 *
 * After a timeout the device may still be using a call's arrays, which must then be kept alive.
 * interlace/_native.pyi describes each function. */
#ifndef IL_PYTHON_NATIVE_H
#define IL_PYTHON_NATIVE_H

#include <Python.h>

#include <math.h>
#include <stdbool.h>
#include <stdlib.h>
#include <string.h>

#include <interlace/interlace.h>

/* Copies and scans on the CPU run in pieces of about this size, and check for signals in
 * between. */
#define PIECE_BYTES ((size_t)512 << 20)

/* Returns true for IL_OK. Otherwise it raises il_last_error as the matching Python exception. */
bool check_status(il_status status);

/* Runs `call` without the GIL, and assigns its result to `status`. */
#define RELEASING_GIL(status, call)                                                                \
    do {                                                                                           \
        PyThreadState *const thread = PyEval_SaveThread();                                         \
        (status) = (call);                                                                         \
        PyEval_RestoreThread(thread);                                                              \
    } while (0)

/* These are converters for the "O&" format of PyArg_ParseTuple. */
int as_device(PyObject *object, void *device);
int as_address(PyObject *object, void *address);
int as_scanner(PyObject *object, void *scanner);
/* The options are (out_type, op, exclusive, reverse, initial), and outlive the call. */
int as_scan_options(PyObject *object, void *result);

bool intern_tensor_names(void);

PyMODINIT_FUNC PyInit__native(void);

PyObject *native_open_device(PyObject *module, PyObject *arguments);
PyObject *native_create_stream(PyObject *module, PyObject *arguments);
PyObject *native_is_capturing(PyObject *module, PyObject *arguments);
PyObject *native_wait_for_stream(PyObject *module, PyObject *arguments);
PyObject *native_create_partition(PyObject *module, PyObject *arguments);
PyObject *native_count_sms(PyObject *module, PyObject *arguments);
PyObject *native_stream_id(PyObject *module, PyObject *arguments);
PyObject *native_record_event(PyObject *module, PyObject *arguments);
PyObject *native_wait_for_event(PyObject *module, PyObject *arguments);
PyObject *native_seconds_between(PyObject *module, PyObject *arguments);
PyObject *native_copy(PyObject *module, PyObject *arguments);
PyObject *native_copy_many(PyObject *module, PyObject *arguments);
PyObject *native_can_fill(PyObject *module, PyObject *arguments);
PyObject *native_create_scanner(PyObject *module, PyObject *arguments);
PyObject *native_scan(PyObject *module, PyObject *arguments);
PyObject *native_scan_tensor(PyObject *module, PyObject *const *arguments, Py_ssize_t count);
PyObject *native_solve_packed(PyObject *module, PyObject *const *arguments, Py_ssize_t count);
PyObject *native_scan_segments(PyObject *module, PyObject *arguments);
PyObject *native_select(PyObject *module, PyObject *arguments);
PyObject *native_xla_handlers(PyObject *module, PyObject *arguments);
PyObject *native_wait(PyObject *module, PyObject *arguments);
PyObject *native_run_pipeline(PyObject *module, PyObject *arguments);
PyObject *native_scan_across(PyObject *module, PyObject *arguments);
PyObject *native_halo_create(PyObject *module, PyObject *arguments);
PyObject *native_halo_destroy(PyObject *module, PyObject *arguments);
PyObject *native_halo_start(PyObject *module, PyObject *arguments);
PyObject *native_halo_advance(PyObject *module, PyObject *arguments);
PyObject *native_halo_read_plan(PyObject *module, PyObject *arguments);
PyObject *native_halo_read_transport(PyObject *module, PyObject *arguments);
PyObject *native_halo_explain(PyObject *module, PyObject *arguments);

#endif
