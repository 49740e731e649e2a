/* Values into the batch's memory. Each value has a slot there, which it fills with its numbers and
 * the padding around them, so that each byte is written once.
 */
#include "kernel.h"

enum { PREFETCHED_BYTES = 4096 }; /* of the next value. The processor itself fetches the rest */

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

Verdict copy_run(const Field *field, char *to, const char *from, Dtype source, Py_ssize_t count,
                 Py_ssize_t stride)
{
    const Py_ssize_t width = width_of(field->dtype);
    if (to != NULL && source == field->dtype && stride == width)
        return copy_contiguous(field, to, from, count);
    Verdict verdict = GOOD;
    for (Py_ssize_t done = 0; done < count; done += CHUNK) {
        Py_ssize_t size = at_most(CHUNK, count - done);
        char *part = to == NULL ? NULL : to + done * width;
        Verdict own = copy_chunk(field, part, from + done * stride, source, size, stride);
        verdict = worse(verdict, own);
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
            Verdict own = move_from_axis(move, axis + 1, row, from + i * span->from_stride);
            verdict = worse(verdict, own);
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
    move.field = field;
    move.source = view->dtype;
    move.rank = 0;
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
    slot->data = NULL;
    slot->strides = output->strides;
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

Verdict write_view(const Field *field, const View *view, const Output *output, Py_ssize_t index,
                   Result *result)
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
void prefetch_view(const View *view)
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
            prefetch_view(&views[i + 1]);
        result->verdicts[i] = (unsigned char)write_view(field, &views[i], output, i, result);
    }
}
