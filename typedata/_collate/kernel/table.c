/* The rows of a table's column, read where they lie. No Python object is made for a number. */
#include "kernel.h"

/* Shuffled rows are not in the cache, so later ones are fetched while one is copied. */
enum { ROWS_AHEAD = 8, NUMBERS_AHEAD = 32, PREFETCHED_ROW_BYTES = 512 };

/* The address of a value of `count` numbers, or NULL if they are not all within its segment. */
static inline const char *find_in_table(const Table *table, Py_ssize_t index, Py_ssize_t count,
                                        Py_ssize_t *stride)
{
    const int64_t owner = table->owners ? table->owners[index] : 0, place = table->places[index];
    if (owner < 0 || owner >= table->segment_count)
        return NULL;
    const Segment *segment = &table->segments[owner];
    if (place < 0 || place > segment->count - count)
        return NULL;
    *stride = segment->stride;
    return segment->data + place * segment->stride;
}

static void view_in_table(const Field *field, const Table *table, Py_ssize_t index, View *view)
{
    view->dtype = table->dtype;
    view->state = UNREADABLE;
    memcpy(view->shape, table->shape, sizeof view->shape);
    if (table->lengths != NULL)
        view->shape[0] = (Py_ssize_t)table->lengths[index];
    if (!has_declared_shape(field, view))
        return;
    if (view->count > 0) {
        Py_ssize_t stride;
        if ((view->data = find_in_table(table, index, view->count, &stride)) == NULL)
            return;
        for (int axis = field->rank - 1; axis >= 0; axis--) {
            view->strides[axis] = stride;
            stride *= view->shape[axis];
        }
    }
    view->state = PRESENT;
}

static void write_rows(const Field *field, const Table *table, const Output *output, Result *result)
{
    View views[ROWS_AHEAD]; /* a ring: each is made when its numbers are fetched */
    for (Py_ssize_t i = -ROWS_AHEAD; i < result->count; i++) {
        View *view = &views[(i + ROWS_AHEAD) % ROWS_AHEAD];
        if (i >= 0)
            result->verdicts[i] = (unsigned char)write_view(field, view, output, i, result);
        if (i + ROWS_AHEAD < result->count) {
            view_in_table(field, table, i + ROWS_AHEAD, view);
            prefetch_view(view);
        }
    }
}

/* Whether there is one segment, and each value of `count` numbers lies within it. */
VECTORISED static bool all_in_one_segment(const Table *table, Py_ssize_t total, Py_ssize_t count)
{
    if (table->segment_count != 1 || table->owners != NULL)
        return false;
    const int64_t last = table->segments[0].count - count;
    int64_t outside = 0;
    for (Py_ssize_t i = 0; i < total; i++)
        outside |= (table->places[i] < 0) | (table->places[i] > last);
    return !outside;
}

/* The fewer instructions a number takes, the more of them the processor waits for at once. */
static inline void take_with(char *restrict to, Segment from, const int64_t *restrict places,
                             Py_ssize_t count, Py_ssize_t known, Py_ssize_t width)
{
    for (Py_ssize_t i = 0; i < count; i++) {
        if (i + NUMBERS_AHEAD < known)
            PREFETCH(from.data + places[i + NUMBERS_AHEAD] * from.stride);
        memcpy(to + i * width, from.data + places[i] * from.stride, (size_t)width);
    }
}

/* The first `count` of the `known` places. */
static void take(char *to, Segment from, const int64_t *places, Py_ssize_t count, Py_ssize_t known,
                 Py_ssize_t width)
{
    switch (width) {
    case 1: take_with(to, from, places, count, known, 1); break;
    case 2: take_with(to, from, places, count, known, 2); break;
    case 4: take_with(to, from, places, count, known, 4); break;
    default: take_with(to, from, places, count, known, 8);
    }
}

/* Single numbers are judged a chunk at a time. */
static bool stack_numbers(const Field *field, const Table *table, char *to, Py_ssize_t total)
{
    const Py_ssize_t width = width_of(table->dtype);
    char taken[CHUNK * WIDEST];
    for (Py_ssize_t first = 0; first < total; first += CHUNK) {
        Py_ssize_t count = at_most(CHUNK, total - first);
        take(taken, table->segments[0], table->places + first, count, total - first, width);
        char *part = to + first * width_of(field->dtype);
        if (copy_run(field, part, taken, table->dtype, count, width) != GOOD)
            return false;
    }
    return true;
}

static bool stack_items(const Field *field, const Table *table, char *to, Py_ssize_t total,
                        Py_ssize_t count)
{
    const Segment from = table->segments[0];
    const size_t ahead = (size_t)at_most(PREFETCHED_ROW_BYTES, count * width_of(table->dtype));
    for (Py_ssize_t i = 0; i < total; i++, to += count * width_of(field->dtype)) {
        const int64_t later = table->places[at_most(total - 1, i + ROWS_AHEAD)];
        prefetch_bytes((uintptr_t)(from.data + later * from.stride), ahead);
        const char *item = from.data + table->places[i] * from.stride;
        if (copy_run(field, to, item, table->dtype, count, from.stride) != GOOD)
            return false;
    }
    return true;
}

/* A column of fixed shape needs no slots. False if it is none, or if some value is not good. */
static bool stack(const Field *field, const Table *table, const Output *output, Result *result)
{
    if (output->data == NULL || table->lengths != NULL || field->packed_axis != NOT_PACKED)
        return false;
    for (int axis = 0; axis < field->rank; axis++) {
        Py_ssize_t size = field->axes[axis].size;
        if (size < 1 || table->shape[axis] != size || output->shape[axis] != size)
            return false;
    }
    const Py_ssize_t count = output->row_bytes / width_of(field->dtype), total = result->count;
    if (!all_in_one_segment(table, total, count))
        return false;
    bool is_good = count == 1 ? stack_numbers(field, table, output->data, total)
                              : stack_items(field, table, output->data, total, count);
    result->written = is_good ? total * count : 0;
    return is_good;
}

void write_table(const Field *field, const Table *table, const Output *output, Result *result)
{
    if (!stack(field, table, output, result))
        write_rows(field, table, output, result);
}
