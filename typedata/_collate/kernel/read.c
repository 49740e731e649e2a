/* From a Python value to a `View` of its numbers.
 *
 * Only exact types are read: a subclass may mean something else by its numbers. So nothing here
 * but `is_plain_value` can run Python code, and no value changes while it is read.
 */
#include "kernel.h"

typedef enum { BOOLEAN, SIGNED, UNSIGNED, FLOAT, BRAIN_FLOAT, NO_NUMBER } Kind;

static Dtype dtype_of(Kind kind, Py_ssize_t width)
{
    static const Kind kinds[] = {
        [TYPE_BOOL] = BOOLEAN,    [TYPE_INT8] = SIGNED,          [TYPE_INT16] = SIGNED,
        [TYPE_INT32] = SIGNED,    [TYPE_INT64] = SIGNED,         [TYPE_UINT8] = UNSIGNED,
        [TYPE_UINT16] = UNSIGNED, [TYPE_UINT32] = UNSIGNED,      [TYPE_UINT64] = UNSIGNED,
        [TYPE_FLOAT16] = FLOAT,   [TYPE_BFLOAT16] = BRAIN_FLOAT, [TYPE_FLOAT32] = FLOAT,
        [TYPE_FLOAT64] = FLOAT,
    };
    Dtype dtype = 0;
    while (dtype < TYPE_OTHER && (kinds[dtype] != kind || width_of(dtype) != width))
        dtype++;
    return dtype;
}

static bool decline(void)
{
    PyErr_Clear();
    return false;
}

/* Tensors */

static bool is_false(PyObject *result)
{
    if (result == NULL)
        return decline();
    bool found = result == Py_False;
    Py_DECREF(result);
    return found;
}

/* DLPack shows neither of these two flags. Reading them runs any torch function mode. */
bool is_plain_value(const Libraries *libraries, PyObject *value)
{
    if ((PyObject *)Py_TYPE(value) != libraries->tensor_type)
        return true;
    return is_false(PyObject_GetAttr(value, libraries->requires_grad)) &&
           is_false(PyObject_CallFunctionObjArgs(libraries->is_neg, value, NULL));
}

static Kind kind_in_dlpack(uint8_t code)
{
    switch (code) {
    case DLPACK_BOOL: return BOOLEAN;
    case DLPACK_INT: return SIGNED;
    case DLPACK_UINT: return UNSIGNED;
    case DLPACK_FLOAT: return FLOAT;
    case DLPACK_BFLOAT: return BRAIN_FLOAT;
    default: return NO_NUMBER;
    }
}

static bool describe_tensor(const Field *field, const Libraries *libraries, PyObject *value,
                            View *view)
{
    DLTensor tensor;
    if (libraries->dlpack->describe(value, &tensor) != 0) /* it is sparse or nested, say */
        return decline();
    if (tensor.device_type != DLPACK_CPU || tensor.rank != field->rank || tensor.lanes != 1)
        return false;
    view->dtype = dtype_of(kind_in_dlpack(tensor.type_code), tensor.bits / 8);
    view->data = tensor.data == NULL ? NULL : (const char *)tensor.data + tensor.byte_offset;
    for (int axis = 0; axis < field->rank; axis++) {
        view->shape[axis] = (Py_ssize_t)tensor.shape[axis];
        view->strides[axis] = tensor.bits / 8;
        if (tensor.shape[axis] > 1 && !multiply(&view->strides[axis], tensor.strides[axis]))
            return false;
    }
    return true;
}

/* Arrays */

static Kind kind_in_buffer(const char *format)
{
    if (*format == '@' || *format == '=' || *format == (PY_LITTLE_ENDIAN ? '<' : '>'))
        format++;
    if (format[0] == '\0' || format[1] != '\0')
        return NO_NUMBER;
    switch (*format) {
    case '?': return BOOLEAN;
    case 'b': case 'h': case 'i': case 'l': case 'q': return SIGNED;
    case 'B': case 'H': case 'I': case 'L': case 'Q': return UNSIGNED;
    case 'e': case 'f': case 'd': return FLOAT;
    default: return NO_NUMBER;
    }
}

static bool describe_array(const Field *field, PyObject *value, View *view)
{
    Py_buffer buffer;
    if (PyObject_GetBuffer(value, &buffer, PyBUF_RECORDS_RO) != 0)
        return decline();
    bool has_rank = buffer.ndim == field->rank;
    view->data = buffer.buf;
    view->dtype = dtype_of(kind_in_buffer(buffer.format), buffer.itemsize);
    for (int axis = 0; has_rank && axis < field->rank; axis++) {
        view->shape[axis] = buffer.shape[axis];
        view->strides[axis] = buffer.strides[axis];
    }
    /* numpy's memory lives as long as the array does, and the caller holds that. */
    PyBuffer_Release(&buffer);
    return has_rank;
}

/* Python's numbers, and regular lists of them */

static bool is_list(PyObject *value)
{
    return PyList_CheckExact(value) || PyTuple_CheckExact(value);
}

static PyObject *item_of(PyObject *list, Py_ssize_t index)
{
    return PyList_CheckExact(list) ? PyList_GetItem(list, index) : PyTuple_GetItem(list, index);
}

static inline bool read_integer(const Field *field, PyObject *value, int64_t *number)
{
    if (!PyLong_CheckExact(value) && !PyBool_Check(value)) {
        if (!PyUnicode_CheckExact(value))
            return false;
        value = PyDict_GetItem(field->class_ids, value);
        if (value == NULL)
            return false;
    }
    int overflows;
    *number = PyLong_AsLongLongAndOverflow(value, &overflows);
    return !overflows;
}

static inline bool read_float(const Field *field, PyObject *value, double *number)
{
    if (PyFloat_CheckExact(value)) {
        *number = PyFloat_AsDouble(value);
        return true;
    }
    int64_t whole;
    if (!read_integer(field, value, &whole) || whole <= -DOUBLE_WHOLE || whole >= DOUBLE_WHOLE)
        return false;
    *number = (double)whole;
    return true;
}

/* Writes an int64, or a double if the field holds floats. */
static inline bool read_number(const Field *field, PyObject *value, char *to)
{
    union {
        int64_t whole;
        double real;
    } number = {0};
    bool is_read = is_float(field->dtype) ? read_float(field, value, &number.real)
                                          : read_integer(field, value, &number.whole);
    memcpy(to, &number, WIDEST);
    return is_read;
}

/* It looks only at the first item of each list. `unpack` holds the others to that. */
static bool describe_numbers(const Field *field, PyObject *value, View *view)
{
    view->dtype = is_float(field->dtype) ? TYPE_FLOAT64 : TYPE_INT64;
    view->data = view->number;
    for (int axis = 0; axis < field->rank; axis++) {
        if (value == NULL) { /* `[]` stands for no rows of the declared size */
            view->shape[axis] = field->axes[axis].size;
            if (view->shape[0] != 0 || field->axes[0].size != ANY_SIZE)
                return false;
            continue;
        }
        if (!is_list(value))
            return false;
        view->shape[axis] = Py_SIZE(value);
        value = Py_SIZE(value) == 0 ? NULL : item_of(value, 0);
    }
    return value == NULL || read_number(field, value, view->number);
}

/* Each number is an object somewhere on the heap. All of a chunk are fetched before one is read. */
static bool unpack_numbers(const Field *field, PyObject *list, char *to)
{
    PyObject *(*const get_item)(PyObject *, Py_ssize_t) =
        PyList_CheckExact(list) ? PyList_GetItem : PyTuple_GetItem;
    PyObject *items[CHUNK];
    for (Py_ssize_t first = 0; first < Py_SIZE(list); first += CHUNK) {
        const Py_ssize_t count = at_most(CHUNK, Py_SIZE(list) - first);
        for (Py_ssize_t i = 0; i < count; i++) {
            items[i] = get_item(list, first + i);
            PREFETCH(items[i]);
        }
        for (Py_ssize_t i = 0; i < count; i++)
            if (!read_number(field, items[i], to + (first + i) * WIDEST))
                return false;
    }
    return true;
}

static bool unpack_list(const Field *field, PyObject *list, const View *view, int axis, char *to)
{
    const Py_ssize_t length = view->shape[axis], stride = view->strides[axis];
    if (!is_list(list) || Py_SIZE(list) != length)
        return false;
    if (axis + 1 == field->rank)
        return unpack_numbers(field, list, to);
    for (Py_ssize_t i = 0; i < length; i++)
        if (!unpack_list(field, item_of(list, i), view, axis + 1, to + i * stride))
            return false;
    return true;
}

/* Gives a list that was described memory of its own, so that it can be copied without the GIL.
 * One that seems empty is read too, since only its first row has been seen. */
bool unpack(const Field *field, PyObject *value, View *view)
{
    if (!is_list(value))
        return true;
    Py_ssize_t bytes = WIDEST;
    for (int axis = field->rank - 1; axis >= 0; axis--) {
        view->strides[axis] = bytes;
        if (!multiply(&bytes, view->shape[axis]))
            return false;
    }
    view->data = view->unpacked = PyMem_Malloc((size_t)bytes);
    return view->unpacked != NULL && unpack_list(field, value, view, 0, view->unpacked);
}

/* Any value */

/* Shuffled samples are not in the cache, and reading one waits for each pointer in turn. Asking for
 * all of a batch first lets those waits overlap. It goes by where CPython and torch keep a list's
 * items and a tensor's metadata today. A prefetch cannot fault: a wrong guess only costs time. */
void prefetch_contents(const Libraries *libraries, PyObject *value)
{
    enum { TENSOR_METADATA_BYTES = 192, MOST_ITEMS = 128 };
    uintptr_t address;
    Py_ssize_t bytes;
    if ((PyObject *)Py_TYPE(value) == libraries->tensor_type) {
        memcpy(&address, (const char *)value + sizeof(PyObject), sizeof address);
        bytes = TENSOR_METADATA_BYTES;
    } else if (PyList_CheckExact(value)) {
        memcpy(&address, (const char *)value + sizeof(PyVarObject), sizeof address);
        bytes = at_most(MOST_ITEMS, Py_SIZE(value)) * (Py_ssize_t)sizeof(PyObject *);
    } else
        return;
    prefetch_bytes(address, (size_t)bytes);
}

static bool is_array_type(const Libraries *libraries, PyObject *type)
{
    for (Py_ssize_t i = 0; i < libraries->array_type_count; i++)
        if (libraries->array_types[i] == type)
            return true;
    return false;
}

static bool describe_by_type(const Field *field, const Libraries *libraries, PyObject *value,
                             View *view)
{
    PyObject *type = (PyObject *)Py_TYPE(value);
    bool is_described = false;
    if (type == libraries->tensor_type)
        is_described = describe_tensor(field, libraries, value, view);
    else if (is_array_type(libraries, type))
        is_described = describe_array(field, value, view);
    else
        return field->takes_numbers && describe_numbers(field, value, view);
    return is_described && (field->array_dtypes >> view->dtype & 1);
}

/* False unless the value has a type, a dtype and a shape that the field takes. */
bool describe(const Field *field, const Libraries *libraries, PyObject *value, View *view)
{
    if (!describe_by_type(field, libraries, value, view) || !has_declared_shape(field, view))
        return false;
    if (view->count == 0)
        return field->takes_empty;
    return view->data != NULL; /* a tensor's storage may have been freed */
}
