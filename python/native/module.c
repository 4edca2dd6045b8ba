#include "native.h"

#include "scan/operators.h"

static PyObject *exception_for(il_status status) {
    switch (status) {
    case IL_ERR_ARGUMENT:
        return PyExc_ValueError;
    case IL_ERR_MEMORY:
        return PyExc_MemoryError;
    case IL_ERR_SYSTEM:
        return PyExc_OSError;
    case IL_ERR_TIMEOUT:
        return PyExc_TimeoutError;
    default:
        return PyExc_RuntimeError;
    }
}

bool check_status(il_status status) {
    if (status != IL_OK)
        PyErr_Format(exception_for(status), "%s", il_last_error());
    return status == IL_OK;
}

int as_address(PyObject *object, void *address) {
    *(void **)address = PyLong_AsVoidPtr(object);
    return !PyErr_Occurred();
}

#define FUNCTION(name) {#name, native_##name, METH_VARARGS, NULL}
#define FAST_FUNCTION(name) {#name, (PyCFunction)(void (*)(void))native_##name, METH_FASTCALL, NULL}

static PyMethodDef functions[] = {FUNCTION(open_device),
                                  FUNCTION(create_stream),
                                  FUNCTION(is_capturing),
                                  FUNCTION(wait_for_stream),
                                  FUNCTION(create_partition),
                                  FUNCTION(count_sms),
                                  FUNCTION(stream_id),
                                  FUNCTION(record_event),
                                  FUNCTION(wait_for_event),
                                  FUNCTION(seconds_between),
                                  FUNCTION(copy),
                                  FUNCTION(copy_many),
                                  FUNCTION(can_fill),
                                  FUNCTION(create_scanner),
                                  FUNCTION(scan),
                                  FAST_FUNCTION(scan_tensor),
                                  FAST_FUNCTION(solve_packed),
                                  FUNCTION(scan_segments),
                                  FUNCTION(select),
#ifdef IL_WITH_XLA
                                  FUNCTION(xla_handlers),
#endif
                                  FUNCTION(wait),
                                  FUNCTION(run_pipeline),
                                  FUNCTION(scan_across),
                                  FUNCTION(halo_create),
                                  FUNCTION(halo_destroy),
                                  FUNCTION(halo_start),
                                  FUNCTION(halo_advance),
                                  FUNCTION(halo_read_plan),
                                  FUNCTION(halo_read_transport),
                                  FUNCTION(halo_explain),
                                  {0}};

static PyModuleDef definition = {PyModuleDef_HEAD_INIT, .m_name = "interlace._native",
                                 .m_methods = functions};

static PyObject *describe_type(int type) {
    const il_type_info *info = &il_types[type];
    static const int kinds[] = {
        [IL_UNSIGNED] = 'u', [IL_SIGNED] = 'i', [IL_FLOATING] = 'f', [IL_COMPLEX] = 'c'};
    const int kind = type == IL_BOOL ? 'b' : kinds[info->type_class];
    return Py_BuildValue("siCn", info->numpy_name, type, kind, (Py_ssize_t)info->bytes);
}

static PyObject *describe_operator(int op) {
    return Py_BuildValue("siNNN", il_op_names[op], op,
                         PyBool_FromLong(il_op_takes((il_op)op, IL_I64)),
                         PyBool_FromLong(il_op_takes((il_op)op, IL_F64)),
                         PyBool_FromLong(il_op_takes((il_op)op, IL_C128)));
}

/* Adds a list that describes each code from `first` up to `end`. */
static bool add_table(PyObject *module, const char *name, PyObject *(*describe)(int code),
                      int first, int end) {
    PyObject *table = PyList_New(end - first);
    for (int code = first; table && code < end; code++) {
        PyObject *row = describe(code);
        if (!row || PyList_SetItem(table, code - first, row) < 0)
            Py_CLEAR(table);
    }
    const bool added = PyModule_AddObjectRef(module, name, table) == 0;
    Py_XDECREF(table);
    return added;
}

PyMODINIT_FUNC PyInit__native(void) {
    PyObject *module = PyModule_Create(&definition);
    if (module && (!intern_tensor_names() ||
                   PyModule_AddStringConstant(module, "version", il_version()) < 0 ||
                   PyModule_AddIntConstant(module, "run_steps", IL_RUN_STEPS) < 0 ||
                   !add_table(module, "types", describe_type, IL_BOOL, IL_TYPE_COUNT) ||
                   !add_table(module, "operators", describe_operator, IL_SUM, IL_OP_COUNT)))
        Py_CLEAR(module);
    return module;
}
