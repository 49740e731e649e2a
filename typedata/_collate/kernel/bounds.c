/* The copy of a run of numbers. Comparing them on the way costs less than reading them again.
 *
 * No loop here has a branch or an early exit, so that the compiler vectorises it. Numbers are
 * loaded and stored by memcpy, since an array need not be aligned.
 */
#include "kernel.h"

#define DEFINE_COPY_INTEGERS(BITS)                                                                 \
    VECTORISED static bool copy_integers_##BITS(char *restrict to, const char *restrict from,      \
                                                Py_ssize_t count, const Bounds *bounds)            \
    {                                                                                              \
        typedef uint##BITS##_t Word;                                                               \
        const Word low = (Word)bounds->low, span = (Word)bounds->span;                             \
        const Word ignored = (Word)bounds->ignored, forbidden = (Word)bounds->forbidden;           \
        Word outside = 0, met_forbidden = 0;                                                       \
        for (Py_ssize_t i = 0; i < count; i++) {                                                   \
            Word rank;                                                                             \
            memcpy(&rank, from + i * (BITS / 8), sizeof rank);                                     \
            memcpy(to + i * (BITS / 8), &rank, sizeof rank);                                       \
            outside |= (Word)(((Word)(rank - low) > span) & (rank != ignored));                    \
            met_forbidden |= (Word)(rank == forbidden);                                            \
        }                                                                                          \
        return !outside && !(met_forbidden && bounds->has_forbidden);                              \
    }

#define DEFINE_COPY_FLOATS(BITS)                                                                   \
    VECTORISED static bool copy_floats_##BITS(char *restrict to, const char *restrict from,        \
                                              Py_ssize_t count, const Bounds *bounds)              \
    {                                                                                              \
        typedef uint##BITS##_t Word;                                                               \
        const Word low = (Word)bounds->low, span = (Word)bounds->span;                             \
        const Word ignored = (Word)bounds->ignored, judged = (Word)bounds->greatest_judged;        \
        Word outside = 0;                                                                          \
        for (Py_ssize_t i = 0; i < count; i++) {                                                   \
            Word bits;                                                                             \
            memcpy(&bits, from + i * (BITS / 8), sizeof bits);                                     \
            memcpy(to + i * (BITS / 8), &bits, sizeof bits);                                       \
            Word magnitude = bits & INT##BITS##_MAX;                                               \
            Word rank = bits == magnitude ? magnitude : (Word)(0 - magnitude);                     \
            bool is_far = (Word)(rank - low) > span;                                               \
            outside |= (Word)(is_far & (rank != ignored) & (magnitude <= judged));                 \
        }                                                                                          \
        return !outside;                                                                           \
    }

/* The commonest rule by far. NaN and inf have a full exponent, which carries into the sign when its
 * lowest bit is added. */
#define DEFINE_COPY_FINITE(BITS)                                                                   \
    VECTORISED static bool copy_finite_##BITS(char *restrict to, const char *restrict from,        \
                                              Py_ssize_t count, const Bounds *bounds)              \
    {                                                                                              \
        typedef uint##BITS##_t Word;                                                               \
        const Word exponent = (Word)bounds->infinity;                                              \
        const Word lowest_bit = exponent & (Word)(0 - exponent);                                   \
        Word carries = 0;                                                                          \
        for (Py_ssize_t i = 0; i < count; i++) {                                                   \
            Word bits;                                                                             \
            memcpy(&bits, from + i * (BITS / 8), sizeof bits);                                     \
            memcpy(to + i * (BITS / 8), &bits, sizeof bits);                                       \
            carries |= (Word)((bits & exponent) + lowest_bit);                                     \
        }                                                                                          \
        return carries <= INT##BITS##_MAX;                                                         \
    }

DEFINE_COPY_INTEGERS(8)
DEFINE_COPY_INTEGERS(16)
DEFINE_COPY_INTEGERS(32)
DEFINE_COPY_INTEGERS(64)
DEFINE_COPY_FLOATS(16)
DEFINE_COPY_FLOATS(32)
DEFINE_COPY_FLOATS(64)
DEFINE_COPY_FINITE(16)
DEFINE_COPY_FINITE(32)
DEFINE_COPY_FINITE(64)

typedef bool (*Copy)(char *, const char *, Py_ssize_t, const Bounds *);

/* By the width of the dtype. */
static const Copy COPY_INTEGERS[] = {
    [1] = copy_integers_8, [2] = copy_integers_16, [4] = copy_integers_32, [8] = copy_integers_64};
static const Copy COPY_FLOATS[] = {
    [2] = copy_floats_16, [4] = copy_floats_32, [8] = copy_floats_64};
static const Copy COPY_FINITE[] = {
    [2] = copy_finite_16, [4] = copy_finite_32, [8] = copy_finite_64};

bool copy_within_bounds(char *to, const char *from, Py_ssize_t count, const Field *field)
{
    const Bounds *bounds = &field->bounds;
    Py_ssize_t width = width_of(field->dtype);
    if (bounds->kind == UNBOUNDED) {
        memcpy(to, from, (size_t)(count * width));
        return true;
    }
    if (!is_float(field->dtype))
        return COPY_INTEGERS[width](to, from, count, bounds);
    if (bounds->kind == ONLY_FINITE)
        return COPY_FINITE[width](to, from, count, bounds);
    return COPY_FLOATS[width](to, from, count, bounds);
}
