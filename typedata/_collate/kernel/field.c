/* What a `Kernel` is told when it is made. Most functions are converters for PyArg_ParseTuple. */
#include "kernel.h"

static const char *const DTYPE_NAMES[] = {
    "bool",   "int8",   "int16",   "int32",    "int64",   "uint8",   "uint16",
    "uint32", "uint64", "float16", "bfloat16", "float32", "float64",
};

int parse_dtype(PyObject *name, Dtype *dtype)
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
    field->rank = (int)rank;
    field->packed_axis = NOT_PACKED;
    for (int i = 0; i < field->rank; i++) {
        Axis *axis = &field->axes[i];
        int cuts_left, pads_left, is_packed;
        if (!PyArg_Parse(PyTuple_GetItem(axes, i), "(nnppp)", &axis->size, &axis->max_length,
                         &cuts_left, &pads_left, &is_packed))
            return false;
        if (axis->size < ANY_SIZE || axis->max_length < 0)
            return fail(PyExc_ValueError, "a size is negative");
        axis->cuts_left = cuts_left;
        axis->pads_left = pads_left;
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

const DLPackExchangeAPI *dlpack_of(PyObject *tensor_type)
{
    PyObject *capsule = PyObject_GetAttrString(tensor_type, "__dlpack_c_exchange_api__");
    /* The standard keeps this table alive for as long as the process. */
    const DLPackExchangeAPI *api = capsule ? PyCapsule_GetPointer(capsule, DLPACK_CAPSULE) : NULL;
    Py_XDECREF(capsule);
    PyErr_Clear();
    return api != NULL && api->major == DLPACK_MAJOR && api->describe != NULL ? api : NULL;
}

static int parse_tensor_type(PyObject *type, Libraries *libraries)
{
    libraries->tensor_type = Py_NewRef(type);
    if ((libraries->dlpack = dlpack_of(type)) == NULL)
        return fail(PyExc_ValueError, "these tensors lack version 1 of DLPack's C interface");
    libraries->requires_grad = PyUnicode_InternFromString("requires_grad");
    if (libraries->requires_grad != NULL)
        libraries->is_neg = PyObject_GetAttrString(type, "is_neg");
    return libraries->is_neg != NULL;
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

bool parse_field(PyObject *args, PyObject *keywords, Field *field, Libraries *libraries)
{
    static char *names[] = {"dtype",       "axes",          "pad",         "bounds",
                            "array_dtypes", "takes_numbers", "takes_empty", "class_ids",
                            "tensor_type", "array_types",   NULL};
    /* No format has a '#': built with the headers of Python 3.13, those fail on 3.11 and 3.12. */
    PyObject *pad, *bounds;
    int takes_numbers, takes_empty;
    if (!PyArg_ParseTupleAndKeywords(
            args, keywords, "O&O&SOO&ppO&O&O&", names, parse_dtype, &field->dtype, parse_axes,
            field, &pad, &bounds, parse_array_dtypes, &field->array_dtypes,
            &takes_numbers, &takes_empty, parse_class_ids, &field->class_ids, parse_tensor_type,
            libraries, parse_array_types, libraries))
        return false;
    if (PyBytes_Size(pad) != width_of(field->dtype))
        return fail(PyExc_ValueError, "pad must be the bytes of one number");
    memcpy(field->pad, PyBytes_AsString(pad), (size_t)width_of(field->dtype));
    field->takes_numbers = takes_numbers;
    field->takes_empty = takes_empty;
    return read_bounds(bounds, field->dtype, &field->bounds);
}

void release_field(Field *field, Libraries *libraries)
{
    Py_XDECREF(field->class_ids);
    Py_XDECREF(libraries->tensor_type);
    Py_XDECREF(libraries->requires_grad);
    Py_XDECREF(libraries->is_neg);
    for (Py_ssize_t i = 0; i < libraries->array_type_count; i++)
        Py_DECREF(libraries->array_types[i]);
}
