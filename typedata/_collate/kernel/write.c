/* Values into the batch's memory. Each value has a slot there, which it fills with its numbers and
 * the padding around them, so that each byte is written once.
 */
#include "kernel.h"

enum {
    PREFETCHED_BYTES = 4096, /* of the next value. The processor itself fetches the rest */
    ROWS_AHEAD = 8,          /* a table's values are small, so later ones are fetched too */
    PREFETCHED_ROW_BYTES = 512,
    NUMBERS_AHEAD = 32,
};

/* One axis of a slot. */
typedef struct {
    Py_ssize_t before, length, after; /* padding, numbers, padding */
    Py_ssize_t from_stride, to_stride;
} Span;

/* One value on its way to its slot. It has at least one span. */
typedef struct {
    const Field *field;
    Dtype source;
    int rank;
    Span spans[MAX_RANK];
} Move;

/* Runs of numbers */

/* With a constant width and stride, the compiler makes vector shuffles of this. */
static inline void gather_with(char *restrict to, const char *restrict from, Py_ssize_t count,
                               Py_ssize_t width, Py_ssize_t stride)
{
    for (Py_ssize_t i = 0; i < count; i++)
        memcpy(to + i * width, from + i * stride, (size_t)width);
}

VECTORISED static void gather(char *restrict to, const char *restrict from, Py_ssize_t count,
                              Py_ssize_t width, Py_ssize_t stride)
{
    if (width == 1 && stride == 3) /* a channel of an RGB image that was permuted */
        gather_with(to, from, count, 1, 3);
    else if (width == 1)
        gather_with(to, from, count, 1, stride);
    else if (width == 2)
        gather_with(to, from, count, 2, stride);
    else if (width == 4)
        gather_with(to, from, count, 4, stride);
    else
        gather_with(to, from, count, 8, stride);
}

static void fill(const Field *field, char *to, Py_ssize_t count)
{
    static const char zeros[WIDEST];
    const Py_ssize_t width = width_of(field->dtype);
    if (memcmp(field->pad, zeros, WIDEST) == 0)
        memset(to, 0, (size_t)(count * width));
    else
        gather(to, field->pad, count, width, 0);
}

static Verdict copy_contiguous(const Field *field, char *to, const char *from, Py_ssize_t count)
{
    return copy_within_bounds(to, from, count, field) ? GOOD : OUT_OF_BOUNDS;
}

/* At most CHUNK numbers. If `to` is NULL, they are only judged. */
static Verdict copy_chunk(const Field *field, char *to, const char *from, Dtype source,
                          Py_ssize_t count, Py_ssize_t stride)
{
    char gathered[CHUNK * WIDEST], cast[CHUNK * WIDEST], discarded[CHUNK * WIDEST];
    if (stride != width_of(source)) {
        gather(gathered, from, count, width_of(source), stride);
        from = gathered;
    }
    if (source != field->dtype) {
        if (!cast_run(cast, field->dtype, from, source, count))
            return DECLINED;
        from = cast;
    }
    return copy_contiguous(field, to == NULL ? discarded : to, from, count);
}

static Verdict copy_run(const Field *field, char *to, const char *from, Dtype source,
                        Py_ssize_t count, Py_ssize_t stride)
{
    const Py_ssize_t width = width_of(field->dtype);
    if (to != NULL && source == field->dtype && stride == width)
        return copy_contiguous(field, to, from, count);
    Verdict verdict = GOOD;
    for (Py_ssize_t done = 0; done < count; done += CHUNK) {
        Py_ssize_t size = at_most(CHUNK, count - done);
        char *part = to == NULL ? NULL : to + done * width;
        verdict = worse(verdict, copy_chunk(field, part, from + done * stride, source, size, stride));
    }
    return verdict;
}

/* Slots */

static Py_ssize_t size_of(const Span *span) { return span->before + span->length + span->after; }

/* Pads `count` places on one axis of a slot, each with all that lies inside it. */
static void pad(const Move *move, int axis, char *to, Py_ssize_t count)
{
    Py_ssize_t inside = 1;
    for (int inner = axis + 1; inner < move->rank; inner++)
        inside *= size_of(&move->spans[inner]);
    const Span *span = &move->spans[axis];
    if (span->to_stride == inside * width_of(move->field->dtype)) {
        fill(move->field, to, count * inside);
        return;
    }
    for (Py_ssize_t i = 0; i < count; i++) /* other samples lie between, on a packed axis */
        pad(move, axis + 1, to + i * span->to_stride, size_of(span + 1));
}

static Verdict move_from_axis(const Move *move, int axis, char *to, const char *from)
{
    const Span *span = &move->spans[axis];
    if (span->before) {
        pad(move, axis, to, span->before);
        to += span->before * span->to_stride;
    }
    Verdict verdict = GOOD;
    if (axis + 1 == move->rank)
        verdict = copy_run(move->field, to, from, move->source, span->length, span->from_stride);
    else
        for (Py_ssize_t i = 0; i < span->length; i++) {
            char *row = to == NULL ? NULL : to + i * span->to_stride;
            verdict = worse(verdict, move_from_axis(move, axis + 1, row, from + i * span->from_stride));
        }
    if (span->after)
        pad(move, axis, to + span->length * span->to_stride, span->after);
    return verdict;
}

/* An axis that lies whole and in order on both sides becomes part of the one before it. */
static void add_span(Move *move, Span inner)
{
    Span *outer = move->rank ? &move->spans[move->rank - 1] : NULL;
    /* Unsigned, since the stride of a view need not be one that can be multiplied. */
    size_t read_bytes = (size_t)inner.length * (size_t)inner.from_stride;
    bool is_whole = !inner.before && !inner.after;
    if (outer && is_whole && outer->to_stride == inner.length * inner.to_stride &&
        (outer->length == 1 || (size_t)outer->from_stride == read_bytes)) {
        *outer = (Span){outer->before * inner.length, outer->length * inner.length,
                        outer->after * inner.length, inner.from_stride, inner.to_stride};
        return;
    }
    move->spans[move->rank++] = inner;
}

/* Where a value goes. If `data` is NULL it is only judged, and else it must fit `shape`. */
typedef struct {
    char *data;
    Py_ssize_t shape[MAX_RANK];
    const Py_ssize_t *strides;
} Slot;

static const Slot NOWHERE;

/* `lengths` are the view's sizes, or less where it is truncated. None of them is 0. */
static Verdict move_to_slot(const Field *field, const View *view, const Py_ssize_t *lengths,
                            const Slot *slot)
{
    Move move;
    move.field = field, move.source = view->dtype, move.rank = 0;
    const char *from = view->data;
    for (int axis = 0; axis < field->rank; axis++) {
        const Axis *declared = &field->axes[axis];
        Span span = {0, lengths[axis], 0, view->strides[axis], 0};
        if (declared->cuts_left)
            from += (view->shape[axis] - lengths[axis]) * view->strides[axis];
        if (slot->data != NULL) {
            Py_ssize_t padding = slot->shape[axis] - lengths[axis];
            if (padding < 0)
                return DECLINED;
            *(declared->pads_left ? &span.before : &span.after) = padding;
            span.to_stride = slot->strides[axis];
        }
        add_span(&move, span);
    }
    if (field->rank == 0)
        return copy_run(field, slot->data, from, view->dtype, 1, width_of(view->dtype));
    return move_from_axis(&move, 0, slot->data, from);
}

static void pad_slot(const Field *field, const Slot *slot)
{
    if (slot->data == NULL)
        return;
    if (field->rank == 0) {
        fill(field, slot->data, 1);
        return;
    }
    Move move = {.field = field, .rank = field->rank};
    for (int axis = 0; axis < field->rank; axis++)
        move.spans[axis] = (Span){.after = slot->shape[axis], .to_stride = slot->strides[axis]};
    pad(&move, 0, slot->data, slot->shape[0]);
}

/* On a packed axis, a sample owns all up to the next one. False if that is not within one row. */
static bool find_slot(const Field *field, const Output *output, Py_ssize_t index, Py_ssize_t count,
                      Slot *slot)
{
    slot->data = NULL, slot->strides = output->strides;
    if (output->data == NULL)
        return true;
    memcpy(slot->shape, output->shape, sizeof slot->shape);
    if (field->packed_axis == NOT_PACKED) {
        slot->data = output->data + index * output->row_bytes;
        return true;
    }
    const int axis = field->packed_axis;
    const int64_t size = output->shape[axis], span = size * output->rows;
    const int64_t start = output->starts[index];
    const int64_t end = index + 1 < count ? output->starts[index + 1] : span;
    if (start < 0 || end < start || end > span)
        return false;
    slot->shape[axis] = (Py_ssize_t)(end - start);
    slot->data = output->data;
    if (end == start)
        return true;
    slot->data += start / size * output->row_bytes + start % size * output->strides[axis];
    return start % size + (end - start) <= size;
}

static Verdict write_view(const Field *field, const View *view, const Output *output,
                          Py_ssize_t index, Result *result)
{
    Slot slot;
    if (view->state == UNREADABLE || !find_slot(field, output, index, result->count, &slot))
        return DECLINED;
    Py_ssize_t lengths[MAX_RANK], kept = view->state == PRESENT && view->count > 0;
    for (int axis = 0; kept && axis < field->rank; axis++) {
        lengths[axis] = at_most(field->axes[axis].max_length, view->shape[axis]);
        kept *= lengths[axis];
    }
    /* What is cut off need not keep the bounds, but it too must be of the dtype. */
    bool is_cut = view->state == PRESENT && kept < view->count;
    if (is_cut && view->dtype != field->dtype)
        if (move_to_slot(field, view, view->shape, &NOWHERE) == DECLINED)
            return DECLINED;
    if (kept == 0) {
        pad_slot(field, &slot);
        return GOOD;
    }
    Verdict verdict = move_to_slot(field, view, lengths, &slot);
    if (verdict != DECLINED && slot.data != NULL)
        result->written += kept;
    return verdict;
}

/* Also counts the view's elements. */
bool has_declared_shape(const Field *field, View *view)
{
    view->count = 1;
    for (int axis = 0; axis < field->rank; axis++) {
        Py_ssize_t due = field->axes[axis].size, size = view->shape[axis];
        if ((due != ANY_SIZE && size != due) || !multiply(&view->count, size))
            return false;
    }
    return true;
}

/* Shuffled samples are not in the cache. The wait for the next overlaps the copy of this one. */
static void prefetch(const View *view)
{
    if (view->state != PRESENT)
        return;
    size_t bytes = (size_t)view->count * (size_t)width_of(view->dtype);
    prefetch_bytes((uintptr_t)view->data, bytes < PREFETCHED_BYTES ? bytes : PREFETCHED_BYTES);
}

void write_views(const Field *field, const View *views, const Output *output, Result *result)
{
    for (Py_ssize_t i = 0; i < result->count; i++) {
        if (i + 1 < result->count)
            prefetch(&views[i + 1]);
        result->verdicts[i] = (unsigned char)write_view(field, &views[i], output, i, result);
    }
}

/* Tables */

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
    view->dtype = table->dtype, view->state = UNREADABLE;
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
            prefetch(view);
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
        if (i + ROWS_AHEAD < total)
            prefetch_bytes((uintptr_t)(from.data + table->places[i + ROWS_AHEAD] * from.stride), ahead);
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
