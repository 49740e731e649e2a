/* The Python type `Kernel`. `_native.pyi` describes its arguments. */
#include "kernel.h"

/* Below this size, handing the GIL over and taking it back costs more than another thread gains. */
enum { GIL_BYTES = 256 * 1024 };

static const char *const DTYPE_NAMES[] = {
    "bool",   "int8",   "int16",   "int32",    "int64",   "uint8",   "uint16",
    "uint32", "uint64", "float16", "bfloat16", "float32", "float64",
};

typedef struct {
    PyObject_HEAD
    Field field;
    Libraries libraries;
} Kernel;

static bool fail(PyObject *kind, const char *message)
{
    PyErr_SetString(kind, message);
    return false;
}

/* Making a kernel. Functions called parse_... are converters for PyArg_ParseTuple. */

static int parse_dtype(PyObject *name, Dtype *dtype)
{
    for (*dtype = 0; PyUnicode_Check(name) && *dtype < TYPE_OTHER; ++*dtype)
        if (PyUnicode_CompareWithASCIIString(name, DTYPE_NAMES[*dtype]) == 0)
            return true;
    return fail(PyExc_ValueError, "no dtype of the kernel's");
}

static int parse_array_dtypes(PyObject *names, unsigned *bits)
{
    Py_ssize_t count = PyTuple_Size(names);
    for (Py_ssize_t i = 0; i < count; i++) {
        Dtype dtype;
        if (!parse_dtype(PyTuple_GetItem(names, i), &dtype))
            return false;
        *bits |= 1u << dtype;
    }
    return count >= 0;
}

static int parse_axes(PyObject *axes, Field *field)
{
    Py_ssize_t rank = PyTuple_Size(axes);
    if (rank < 0 || rank > MAX_RANK)
        return fail(PyExc_ValueError, "axes must be a tuple of at most MAX_RANK");
    field->rank = (int)rank, field->packed_axis = NOT_PACKED;
    for (int i = 0; i < field->rank; i++) {
        Axis *axis = &field->axes[i];
        int cuts_left, pads_left, is_packed;
        if (!PyArg_Parse(PyTuple_GetItem(axes, i), "(nnppp)", &axis->size, &axis->max_length,
                         &cuts_left, &pads_left, &is_packed))
            return false;
        if (axis->size < ANY_SIZE || axis->max_length < 0)
            return fail(PyExc_ValueError, "a size is negative");
        axis->cuts_left = cuts_left, axis->pads_left = pads_left;
        if (is_packed)
            field->packed_axis = i;
    }
    return true;
}

/* A float's bits become its rank. See `Bounds`. */
static uint64_t rank_of(Dtype dtype, uint64_t bits)
{
    uint64_t sign = UINT64_C(1) << (8 * width_of(dtype) - 1);
    return is_float(dtype) && (bits & sign) ? 0 - (bits & (sign - 1)) : bits;
}

static bool read_bounds(PyObject *given, Dtype dtype, Bounds *bounds)
{
    static const uint64_t infinities[] = {
        [TYPE_FLOAT16] = 0x7c00, [TYPE_BFLOAT16] = 0x7f80, [TYPE_FLOAT32] = 0x7f800000,
        [TYPE_FLOAT64] = UINT64_C(0x7ff0000000000000)};
    if (given == Py_None)
        return true;
    unsigned long long low, high, ignored, forbidden;
    int has_forbidden, allows_nan;
    if (!PyArg_Parse(given, "(KKKKpp)", &low, &high, &ignored, &forbidden, &has_forbidden,
                     &allows_nan))
        return false;
    *bounds = (Bounds){
        .kind = BOUNDED,
        .low = rank_of(dtype, low),
        .span = rank_of(dtype, high) - rank_of(dtype, low),
        .ignored = rank_of(dtype, ignored),
        .forbidden = forbidden,
        .has_forbidden = has_forbidden,
        .infinity = infinities[dtype],
        .greatest_judged = allows_nan ? infinities[dtype] : UINT64_MAX,
    };
    uint64_t greatest = bounds->infinity - 1;
    if (is_float(dtype) && !allows_nan && bounds->low == 0 - greatest && high == greatest)
        bounds->kind = ONLY_FINITE;
    return true;
}

/* A private copy, in which a lookup can run no Python code. */
static int parse_class_ids(PyObject *given, PyObject **class_ids)
{
    if (!PyDict_CheckExact(given))
        return fail(PyExc_TypeError, "class_ids must be a dict");
    if ((*class_ids = PyDict_Copy(given)) == NULL)
        return false;
    PyObject *name, *id;
    for (Py_ssize_t at = 0; PyDict_Next(*class_ids, &at, &name, &id);)
        if (!PyUnicode_CheckExact(name) || !PyLong_CheckExact(id))
            return fail(PyExc_TypeError, "class_ids must map str to int");
    return true;
}

static int parse_tensor_type(PyObject *type, Libraries *libraries)
{
    libraries->tensor_type = Py_NewRef(type);
    if (!(libraries->requires_grad = PyUnicode_InternFromString("requires_grad")) ||
        !(libraries->is_neg = PyObject_GetAttrString(type, "is_neg")))
        return false;
    PyObject *capsule = PyObject_GetAttrString(type, "__dlpack_c_exchange_api__");
    if (capsule == NULL)
        return false;
    libraries->dlpack = PyCapsule_GetPointer(capsule, DLPACK_CAPSULE); /* static, by the standard */
    Py_DECREF(capsule);
    if (libraries->dlpack == NULL)
        return false;
    if (libraries->dlpack->major != DLPACK_MAJOR || libraries->dlpack->describe == NULL)
        return fail(PyExc_ValueError, "torch has another version of DLPack");
    return true;
}

static int parse_array_types(PyObject *types, Libraries *libraries)
{
    Py_ssize_t count = PyTuple_Size(types);
    if (count < 0 || count > MAX_ARRAY_TYPES)
        return fail(PyExc_ValueError, "array_types must be a short tuple");
    for (Py_ssize_t i = 0; i < count; i++)
        libraries->array_types[i] = Py_NewRef(PyTuple_GetItem(types, i));
    libraries->array_type_count = count;
    return true;
}

static bool parse_kernel(Kernel *kernel, PyObject *args, PyObject *keywords)
{
    static char *names[] = {"dtype",       "axes",          "pad",         "bounds",
                            "array_dtypes", "takes_numbers", "takes_empty", "class_ids",
                            "tensor_type", "array_types",   NULL};
    Field *field = &kernel->field;
    Libraries *libraries = &kernel->libraries;
    const char *pad;
    Py_ssize_t pad_bytes;
    PyObject *bounds;
    int takes_numbers, takes_empty;
    if (!PyArg_ParseTupleAndKeywords(
            args, keywords, "O&O&y#OO&ppO&O&O&", names, parse_dtype, &field->dtype, parse_axes,
            field, &pad, &pad_bytes, &bounds, parse_array_dtypes, &field->array_dtypes,
            &takes_numbers, &takes_empty, parse_class_ids, &field->class_ids, parse_tensor_type,
            libraries, parse_array_types, libraries))
        return false;
    if (pad_bytes != width_of(field->dtype))
        return fail(PyExc_ValueError, "pad must be the bytes of one number");
    memcpy(field->pad, pad, (size_t)pad_bytes);
    field->takes_numbers = takes_numbers, field->takes_empty = takes_empty;
    return read_bounds(bounds, field->dtype, &field->bounds);
}

static PyObject *kernel_new(PyTypeObject *type, PyObject *args, PyObject *keywords)
{
    PyObject *kernel = PyType_GenericAlloc(type, 0);
    if (kernel != NULL && !parse_kernel((Kernel *)kernel, args, keywords))
        Py_CLEAR(kernel);
    return kernel;
}

static void kernel_dealloc(PyObject *self)
{
    Kernel *kernel = (Kernel *)self;
    Py_XDECREF(kernel->field.class_ids);
    Py_XDECREF(kernel->libraries.tensor_type);
    Py_XDECREF(kernel->libraries.requires_grad);
    Py_XDECREF(kernel->libraries.is_neg);
    for (Py_ssize_t i = 0; i < kernel->libraries.array_type_count; i++)
        Py_DECREF(kernel->libraries.array_types[i]);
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
    bool is_aligned = (uintptr_t)buffer->buf % sizeof(int64_t) == 0;
    if (buffer->itemsize != sizeof(int64_t) || buffer->len / buffer->itemsize != count || !is_aligned)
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

static int fill_module(PyObject *module)
{
    PyObject *type = PyType_FromSpec(&kernel_spec);
    int status = type == NULL ? -1 : PyModule_AddObjectRef(module, "Kernel", type);
    Py_XDECREF(type);
    return status < 0 ? status : PyModule_AddIntMacro(module, MAX_RANK);
}

static PyModuleDef_Slot module_slots[] = {{Py_mod_exec, fill_module}, {0, NULL}};

static PyModuleDef module = {
    .m_base = PyModuleDef_HEAD_INIT, .m_name = "_native", .m_slots = module_slots};

PyMODINIT_FUNC PyInit__native(void) { return PyModuleDef_Init(&module); }
