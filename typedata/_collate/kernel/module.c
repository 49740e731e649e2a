/* The Python type `Kernel`. `_native.pyi` describes its arguments. */
#include "kernel.h"

/* Below this size, handing the GIL over and taking it back costs more than another thread gains. */
enum { GIL_BYTES = 256 * 1024 };

typedef struct {
    PyObject_HEAD
    Field field;
    Libraries libraries;
} Kernel;

static PyObject *kernel_new(PyTypeObject *type, PyObject *args, PyObject *keywords)
{
    PyObject *self = PyType_GenericAlloc(type, 0);
    Kernel *kernel = (Kernel *)self;
    if (self != NULL && !parse_field(args, keywords, &kernel->field, &kernel->libraries))
        Py_CLEAR(self);
    return self;
}

static void kernel_dealloc(PyObject *self)
{
    Kernel *kernel = (Kernel *)self;
    release_field(&kernel->field, &kernel->libraries);
    PyTypeObject *type = Py_TYPE(self);
    PyObject_Free(self);
    Py_DECREF(type);
}

/* Kernel.measure */

static bool append_size(PyObject *list, Py_ssize_t size)
{
    PyObject *number = PyLong_FromSsize_t(size);
    bool is_appended = number != NULL && PyList_Append(list, number) == 0;
    Py_XDECREF(number);
    return is_appended;
}

/* A list for each axis that has ANY_SIZE. */
static PyObject *new_size_lists(const Field *field)
{
    PyObject *lists = PyList_New(0);
    for (int axis = 0; lists != NULL && axis < field->rank; axis++) {
        if (field->axes[axis].size != ANY_SIZE)
            continue;
        PyObject *list = PyList_New(0);
        if (list == NULL || PyList_Append(lists, list) != 0)
            Py_CLEAR(lists);
        Py_XDECREF(list);
    }
    return lists;
}

static bool measure_all(const Kernel *kernel, PyObject *values, PyObject *sizes, PyObject *declined)
{
    const Field *field = &kernel->field;
    for (Py_ssize_t i = 0; i < Py_SIZE(values); i++)
        prefetch_contents(&kernel->libraries, PyTuple_GetItem(values, i));
    for (Py_ssize_t i = 0; i < Py_SIZE(values); i++) {
        View view;
        if (!describe(field, &kernel->libraries, PyTuple_GetItem(values, i), &view)) {
            if (!append_size(declined, i))
                return false;
            continue;
        }
        for (int axis = 0, list = 0; axis < field->rank; axis++)
            if (field->axes[axis].size == ANY_SIZE)
                if (!append_size(PyList_GetItem(sizes, list++), view.shape[axis]))
                    return false;
    }
    return true;
}

static PyObject *kernel_measure(PyObject *self, PyObject *given)
{
    const Kernel *kernel = (Kernel *)self;
    PyObject *values = PySequence_Tuple(given);
    PyObject *sizes = values ? new_size_lists(&kernel->field) : NULL;
    PyObject *declined = sizes ? PyList_New(0) : NULL;
    PyObject *both = NULL;
    if (declined != NULL && measure_all(kernel, values, sizes, declined))
        both = PyTuple_Pack(2, sizes, declined);
    Py_XDECREF(values);
    Py_XDECREF(sizes);
    Py_XDECREF(declined);
    return both;
}

/* What Kernel.write and Kernel.write_table share */

typedef struct {
    Py_buffer out, starts;
    Output output;
    Result result;
} Call;

/* `given` is None, or a contiguous array of `count` int64. */
static bool read_indices(PyObject *given, Py_ssize_t count, Py_buffer *buffer)
{
    if (given == Py_None)
        return true;
    if (PyObject_GetBuffer(given, buffer, PyBUF_C_CONTIGUOUS) != 0)
        return false;
    bool is_int64 = buffer->itemsize == WIDEST && (uintptr_t)buffer->buf % WIDEST == 0;
    if (!is_int64 || buffer->len / WIDEST != count)
        return fail(PyExc_ValueError, "expected an int64 for each value");
    return true;
}

static bool read_output(const Field *field, PyObject *out, PyObject *starts, Call *call)
{
    Py_buffer *buffer = &call->out;
    if (PyObject_GetBuffer(out, buffer, PyBUF_C_CONTIGUOUS | PyBUF_WRITABLE) != 0 ||
        !read_indices(starts, call->result.count, &call->starts))
        return false;
    const bool is_packed = field->packed_axis != NOT_PACKED;
    const int lead = buffer->ndim - field->rank;
    const bool has_rows = is_packed ? (lead == 0 || lead == 1) && starts != Py_None
                                    : lead == 1 && buffer->shape[0] == call->result.count;
    if (!has_rows || buffer->itemsize != width_of(field->dtype))
        return fail(PyExc_ValueError, "out does not fit these values");
    Output *output = &call->output;
    output->data = buffer->buf;
    output->starts = call->starts.buf;
    output->rows = lead ? buffer->shape[0] : 1;
    output->row_bytes = buffer->itemsize;
    for (int axis = field->rank - 1; axis >= 0; axis--) {
        output->shape[axis] = buffer->shape[lead + axis];
        output->strides[axis] = output->row_bytes;
        if (!multiply(&output->row_bytes, output->shape[axis]))
            return fail(PyExc_OverflowError, "out is too large");
    }
    return true;
}

static bool begin_call(const Field *field, PyObject *out, PyObject *starts, Py_ssize_t count,
                       Call *call)
{
    call->result.count = count;
    if ((call->result.verdicts = PyMem_Calloc((size_t)count, 1)) == NULL)
        return PyErr_NoMemory() != NULL;
    return out == Py_None || read_output(field, out, starts, call);
}

static PyThreadState *release_gil_if_large(const Call *call)
{
    return call->out.len >= GIL_BYTES ? PyEval_SaveThread() : NULL;
}

static void restore_gil(PyThreadState *thread)
{
    if (thread != NULL)
        PyEval_RestoreThread(thread);
}

static PyObject *positions_with(const Result *result, Verdict verdict)
{
    PyObject *positions = PyList_New(0);
    const unsigned char *first = result->verdicts, *end = first + result->count;
    for (const unsigned char *at = first; positions != NULL; at++) {
        if ((at = memchr(at, (int)verdict, (size_t)(end - at))) == NULL)
            break;
        if (!append_size(positions, at - first))
            Py_CLEAR(positions);
    }
    return positions;
}

/* Returns what `write` does, or NULL if an exception is set. */
static PyObject *end_call(Call *call)
{
    PyObject *outcome = NULL;
    if (!PyErr_Occurred())
        outcome = Py_BuildValue("nNN", call->result.written,
                                positions_with(&call->result, OUT_OF_BOUNDS),
                                positions_with(&call->result, DECLINED));
    PyMem_Free(call->result.verdicts);
    PyBuffer_Release(&call->out);
    PyBuffer_Release(&call->starts);
    return outcome;
}

/* Kernel.write */

/* A list may have changed since it was measured, and the batch's lengths would then be wrong. */
static bool has_measured_sizes(const Field *field, const View *view, PyObject *sizes,
                               Py_ssize_t index)
{
    for (int axis = 0, list = 0; axis < field->rank; axis++) {
        if (field->axes[axis].size != ANY_SIZE)
            continue;
        PyObject *own = PyList_GetItem(sizes, list++);
        PyObject *size = own ? PyList_GetItem(own, index) : NULL;
        if (size == NULL || PyLong_AsSsize_t(size) != view->shape[axis]) {
            PyErr_Clear();
            return false;
        }
    }
    return true;
}

static void read_views(const Kernel *kernel, PyObject *values, PyObject *sizes, View *views)
{
    const Field *field = &kernel->field;
    /* First all that can run Python code, since that could free memory which a view points to. */
    for (Py_ssize_t i = 0; i < Py_SIZE(values); i++) {
        PyObject *value = PyTuple_GetItem(values, i);
        views[i].unpacked = NULL;
        views[i].state = value == Py_None ? ABSENT : PRESENT;
        if (!is_plain_value(&kernel->libraries, value))
            views[i].state = UNREADABLE;
    }
    for (Py_ssize_t i = 0; i < Py_SIZE(values); i++) {
        PyObject *value = PyTuple_GetItem(values, i);
        View *view = &views[i];
        if (view->state == PRESENT &&
            !(describe(field, &kernel->libraries, value, view) &&
              has_measured_sizes(field, view, sizes, i) && unpack(field, value, view)))
            view->state = UNREADABLE;
    }
}

static void write_values(const Kernel *kernel, PyObject *values, PyObject *sizes, Call *call)
{
    View *views = PyMem_New(View, (size_t)call->result.count);
    if (views == NULL) {
        PyErr_NoMemory();
        return;
    }
    read_views(kernel, values, sizes, views);
    PyThreadState *thread = release_gil_if_large(call);
    write_views(&kernel->field, views, &call->output, &call->result);
    restore_gil(thread);
    for (Py_ssize_t i = 0; i < call->result.count; i++)
        PyMem_Free(views[i].unpacked);
    PyMem_Free(views);
}

static PyObject *kernel_write(PyObject *self, PyObject *args)
{
    const Kernel *kernel = (Kernel *)self;
    PyObject *given, *sizes, *out, *starts;
    if (!PyArg_ParseTuple(args, "OO!OO", &given, &PyList_Type, &sizes, &out, &starts))
        return NULL;
    PyObject *values = PySequence_Tuple(given); /* which keeps them alive without the GIL */
    if (values == NULL)
        return NULL;
    Call call = {0};
    if (begin_call(&kernel->field, out, starts, Py_SIZE(values), &call))
        write_values(kernel, values, sizes, &call);
    PyObject *outcome = end_call(&call);
    Py_DECREF(values);
    return outcome;
}

/* Kernel.write_table */

typedef struct {
    Table table;
    Py_buffer owners, places, lengths;
    Py_buffer *segment_buffers;
    Segment *segments;
} HeldTable;

static bool read_segments(PyObject *arrays, HeldTable *held)
{
    const size_t count = (size_t)Py_SIZE(arrays);
    held->segment_buffers = PyMem_Calloc(count, sizeof(Py_buffer));
    held->table.segments = held->segments = PyMem_Calloc(count, sizeof(Segment));
    if (held->segment_buffers == NULL || held->segments == NULL)
        return PyErr_NoMemory() != NULL;
    for (Py_ssize_t i = 0; i < Py_SIZE(arrays); i++) {
        Py_buffer *buffer = &held->segment_buffers[i];
        if (PyObject_GetBuffer(PyTuple_GetItem(arrays, i), buffer, PyBUF_STRIDES) != 0)
            return false;
        held->table.segment_count++;
        if (buffer->ndim != 1 || buffer->itemsize != width_of(held->table.dtype))
            return fail(PyExc_ValueError, "a segment must be a vector of the table's dtype");
        Py_ssize_t stride = buffer->shape[0] > 1 ? buffer->strides[0] : buffer->itemsize;
        held->segments[i] = (Segment){buffer->buf, buffer->shape[0], stride};
    }
    return true;
}

static bool read_item_shape(const Field *field, PyObject *shape, int first_axis, Table *table)
{
    if (first_axis + Py_SIZE(shape) != field->rank)
        return fail(PyExc_ValueError, "the table's values have another rank");
    for (int axis = first_axis; axis < field->rank; axis++)
        table->shape[axis] = PyLong_AsSsize_t(PyTuple_GetItem(shape, axis - first_axis));
    return !PyErr_Occurred();
}

static void release_table(HeldTable *held)
{
    for (Py_ssize_t i = 0; i < held->table.segment_count; i++)
        PyBuffer_Release(&held->segment_buffers[i]);
    PyMem_Free(held->segment_buffers);
    PyMem_Free(held->segments);
    PyBuffer_Release(&held->owners);
    PyBuffer_Release(&held->places);
    PyBuffer_Release(&held->lengths);
}

static PyObject *kernel_write_table(PyObject *self, PyObject *args)
{
    const Field *field = &((Kernel *)self)->field;
    HeldTable held = {0};
    Call call = {0};
    PyObject *segments, *owners, *places, *lengths, *shape, *out, *starts;
    if (!PyArg_ParseTuple(args, "O&O!OOOO!OO", parse_dtype, &held.table.dtype, &PyTuple_Type,
                          &segments, &owners, &places, &lengths, &PyTuple_Type, &shape, &out,
                          &starts))
        return NULL;
    Py_ssize_t count = PyObject_Length(places);
    if (count >= 0 && read_segments(segments, &held) && read_indices(owners, count, &held.owners) &&
        read_indices(places, count, &held.places) && read_indices(lengths, count, &held.lengths) &&
        read_item_shape(field, shape, lengths != Py_None, &held.table) &&
        begin_call(field, out, starts, count, &call)) {
        held.table.owners = held.owners.buf;
        held.table.places = held.places.buf;
        held.table.lengths = held.lengths.buf;
        PyThreadState *thread = release_gil_if_large(&call);
        write_table(field, &held.table, &call.output, &call.result);
        restore_gil(thread);
    }
    release_table(&held);
    return end_call(&call);
}

/* The module */

static PyMethodDef kernel_methods[] = {
    {"measure", kernel_measure, METH_O, NULL},
    {"write", kernel_write, METH_VARARGS, NULL},
    {"write_table", kernel_write_table, METH_VARARGS, NULL},
    {NULL, NULL, 0, NULL},
};

static PyType_Slot kernel_slots[] = {
    {Py_tp_new, kernel_new},
    {Py_tp_dealloc, kernel_dealloc},
    {Py_tp_methods, kernel_methods},
    {0, NULL},
};

static PyType_Spec kernel_spec = {
    .name = "typedata.Kernel",
    .basicsize = sizeof(Kernel),
    .flags = Py_TPFLAGS_DEFAULT | Py_TPFLAGS_IMMUTABLETYPE,
    .slots = kernel_slots,
};

static PyObject *can_read(PyObject *Py_UNUSED(module), PyObject *tensor_type)
{
    return PyBool_FromLong(dlpack_of(tensor_type) != NULL);
}

static PyMethodDef module_methods[] = {{"can_read", can_read, METH_O, NULL}, {NULL, NULL, 0, NULL}};

static int fill_module(PyObject *module)
{
    PyObject *type = PyType_FromSpec(&kernel_spec);
    int status = type == NULL ? -1 : PyModule_AddObjectRef(module, "Kernel", type);
    Py_XDECREF(type);
    return status < 0 ? status : PyModule_AddIntMacro(module, MAX_RANK);
}

static PyModuleDef_Slot module_slots[] = {{Py_mod_exec, fill_module}, {0, NULL}};

static PyModuleDef module = {
    .m_base = PyModuleDef_HEAD_INIT,
    .m_name = "_native",
    .m_methods = module_methods,
    .m_slots = module_slots,
};

PyMODINIT_FUNC PyInit__native(void) { return PyModuleDef_Init(&module); }
