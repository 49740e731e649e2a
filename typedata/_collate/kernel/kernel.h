/* The kernel checks, casts, copies and pads one field of a batch in one pass.
 *
 *   module.c  the Python type `Kernel`: its methods, and the GIL
 *   field.c   what a `Kernel` is told when it is made
 *   read.c    a tensor, an array, a list or a number as a `View`
 *   write.c   views into the batch's memory, with their padding
 *   table.c   the rows of a table's column, as views or straight from its arrays
 *   cast.c    a run of numbers as another dtype
 *   bounds.c  the copy of a run, which also compares it with the field's bounds
 *
 * It knows no schema and words no error. What it does not take, Python takes or refuses, so it may
 * always decline a value. It must never take one that Python would refuse, or write other bits.
 */
#ifndef TYPEDATA_KERNEL_H
#define TYPEDATA_KERNEL_H

#define PY_SSIZE_T_CLEAN
#define Py_LIMITED_API 0x030B0000
#include <Python.h>
#include <stdbool.h>
#include <stdint.h>
#include <string.h>

#include "dlpack.h"

/* A loop that is compiled twice. The loader picks the AVX2 copy if the processor has that. */
#if defined(__x86_64__) && defined(__GLIBC__) && defined(__has_attribute)
#if __has_attribute(target_clones)
#define VECTORISED __attribute__((target_clones("avx2", "default")))
#endif
#endif
#ifndef VECTORISED
#define VECTORISED
#endif

#ifdef __GNUC__
#define PREFETCH(address) __builtin_prefetch(address)
#else
#define PREFETCH(address) ((void)(address))
#endif

/* From here on a double rounds integers. They are left to Python, which would round them once. */
#define DOUBLE_WHOLE (INT64_C(1) << 53)

enum {
    MAX_RANK = 8,
    MAX_ARRAY_TYPES = 32,
    ANY_SIZE = -1,
    NOT_PACKED = -1,
    CACHE_LINE = 64,
    WIDEST = 8,  /* bytes of the widest dtype */
    CHUNK = 512, /* numbers that are gathered or cast at a time, and so stay in the cache */
};

typedef enum {
    TYPE_BOOL,
    TYPE_INT8,
    TYPE_INT16,
    TYPE_INT32,
    TYPE_INT64,
    TYPE_UINT8,
    TYPE_UINT16,
    TYPE_UINT32,
    TYPE_UINT64,
    TYPE_FLOAT16,
    TYPE_BFLOAT16,
    TYPE_FLOAT32,
    TYPE_FLOAT64,
    TYPE_OTHER,
} Dtype;

static inline bool is_float(Dtype dtype) { return dtype >= TYPE_FLOAT16; }

static inline Py_ssize_t width_of(Dtype dtype)
{
    static const unsigned char widths[] = {1, 1, 2, 4, 8, 1, 2, 4, 8, 2, 2, 4, 8};
    return widths[dtype];
}

static inline Py_ssize_t at_most(Py_ssize_t most, Py_ssize_t size)
{
    return size < most ? size : most;
}

static inline void prefetch_bytes(uintptr_t address, size_t bytes)
{
    for (size_t at = 0; at < bytes; at += CACHE_LINE)
        PREFETCH((const void *)(address + at));
}

/* Multiplies `*total` by a size. False if the size is negative, or the product overflows. */
static inline bool multiply(Py_ssize_t *total, Py_ssize_t size)
{
    bool are_small = ((size_t)*total | (size_t)size) < (size_t)1 << (4 * sizeof(size_t) - 1);
    if (!are_small && (size < 0 || (size > 0 && *total > PY_SSIZE_T_MAX / size)))
        return false;
    *total *= size;
    return true;
}

/* What became of a value. Of several verdicts on its parts, the greatest counts. */
typedef enum {
    GOOD,
    OUT_OF_BOUNDS, /* it was written all the same */
    DECLINED,      /* its part of the batch holds nothing of use */
} Verdict;

static inline Verdict worse(Verdict one, Verdict other) { return one > other ? one : other; }

/* Bounds are compared as ranks: an integer is its own, and a float's is the bits of its magnitude,
 * with its sign. So one comparison of unsigned integers serves every dtype. */
typedef struct {
    enum { UNBOUNDED, ONLY_FINITE, BOUNDED } kind;
    uint64_t low, span;
    uint64_t ignored;   /* passes although it lies outside. It is `low` if there is none */
    uint64_t forbidden; /* fails although it lies inside */
    bool has_forbidden;
    uint64_t greatest_judged; /* a greater magnitude passes, as NaN's does where it is allowed */
    uint64_t infinity;
} Bounds;

typedef struct {
    Py_ssize_t size; /* or ANY_SIZE */
    Py_ssize_t max_length;
    bool cuts_left, pads_left;
} Axis;

/* All that the kernel is told about a field. It never changes, so threads share it. */
typedef struct {
    Dtype dtype;
    int rank;
    Axis axes[MAX_RANK];
    int packed_axis; /* or NOT_PACKED */
    char pad[WIDEST];
    Bounds bounds;
    unsigned array_dtypes; /* a bit for each dtype that a tensor or an array may have */
    bool takes_numbers;    /* Python's own, and lists of them */
    bool takes_empty;
    PyObject *class_ids; /* a dict from exact str to exact int */
} Field;

/* What is read of torch and numpy, neither of which is linked. */
typedef struct {
    PyObject *tensor_type, *requires_grad, *is_neg;
    const DLPackExchangeAPI *dlpack;
    PyObject *array_types[MAX_ARRAY_TYPES]; /* classes whose buffer holds just their numbers */
    Py_ssize_t array_type_count;
} Libraries;

/* One sample's numbers. */
typedef struct {
    const char *data;
    Dtype dtype;
    enum { PRESENT, ABSENT, UNREADABLE } state;
    Py_ssize_t count;
    Py_ssize_t shape[MAX_RANK];
    Py_ssize_t strides[MAX_RANK]; /* in bytes */
    char *unpacked;               /* a list's numbers, which the view owns */
    char number[WIDEST];          /* a single Python number */
} View;

/* A vector of numbers in a table's memory. */
typedef struct {
    const char *data;
    Py_ssize_t count, stride;
} Segment;

/* Some rows of a column. Value `i` begins at `places[i]` in the segment `owners[i]`. */
typedef struct {
    Dtype dtype;
    const Segment *segments;
    Py_ssize_t segment_count;
    const int64_t *owners;  /* NULL with one segment */
    const int64_t *places;
    const int64_t *lengths; /* on the first axis. NULL if all values have `shape` */
    Py_ssize_t shape[MAX_RANK];
} Table;

/* The memory of a field in the batch: rows of `shape`, each of which holds one sample, or if an
 * axis is packed several. Then sample `i` begins at `starts[i]`, counted through all the rows. */
typedef struct {
    char *data; /* NULL if values are only to be judged */
    Py_ssize_t rows, row_bytes;
    Py_ssize_t shape[MAX_RANK];
    Py_ssize_t strides[MAX_RANK];
    const int64_t *starts;
} Output;

typedef struct {
    Py_ssize_t count;        /* of values */
    unsigned char *verdicts; /* one for each */
    Py_ssize_t written;      /* elements other than padding */
} Result;

static inline bool fail(PyObject *kind, const char *message)
{
    PyErr_SetString(kind, message);
    return false;
}

/* field.c. A function that returns false has set an exception. */
const DLPackExchangeAPI *dlpack_of(PyObject *tensor_type); /* NULL if it has none that we know */
int parse_dtype(PyObject *name, Dtype *dtype);
bool parse_field(PyObject *args, PyObject *keywords, Field *field, Libraries *libraries);
void release_field(Field *field, Libraries *libraries);

/* read.c. These need the GIL, and leave no exception set. */
void prefetch_contents(const Libraries *libraries, PyObject *value);
bool is_plain_value(const Libraries *libraries, PyObject *value);
bool describe(const Field *field, const Libraries *libraries, PyObject *value, View *view);
bool unpack(const Field *field, PyObject *value, View *view);

/* write.c. These and the rest touch no Python object. */
bool has_declared_shape(const Field *field, View *view);
void prefetch_view(const View *view);
Verdict copy_run(const Field *field, char *to, const char *from, Dtype source, Py_ssize_t count,
                 Py_ssize_t stride);
Verdict write_view(const Field *field, const View *view, const Output *output, Py_ssize_t index,
                   Result *result);
void write_views(const Field *field, const View *views, const Output *output, Result *result);

/* table.c */
void write_table(const Field *field, const Table *table, const Output *output, Result *result);

/* cast.c. At most CHUNK numbers. False if a value would change by more than a float's rounding. */
bool cast_run(char *to, Dtype target, const char *from, Dtype source, Py_ssize_t count);

/* bounds.c. False if a number is out of bounds. */
bool copy_within_bounds(char *to, const char *from, Py_ssize_t count, const Field *field);

#endif
