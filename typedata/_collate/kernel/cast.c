/* Casts. A run is widened to int64 or to double and then narrowed, so each dtype needs two loops
 * and not one for each other dtype. The results are those of `casts.py`, bit for bit.
 */
#include <math.h>

#include "kernel.h"

/* Runs STATEMENT with `value` set to each number of `from`, which need not be aligned. */
#define FOR_EACH(Type, STATEMENT)                                                                  \
    for (Py_ssize_t i = 0; i < count; i++) {                                                       \
        Type value;                                                                                \
        memcpy(&value, from + i * (Py_ssize_t)sizeof value, sizeof value);                         \
        STATEMENT;                                                                                 \
    }

#define STORE(Type, number)                                                                        \
    do {                                                                                           \
        Type stored = (Type)(number);                                                              \
        memcpy(to + i * (Py_ssize_t)sizeof stored, &stored, sizeof stored);                        \
    } while (0)

static inline uint64_t bits_of(double value)
{
    uint64_t bits;
    memcpy(&bits, &value, sizeof bits);
    return bits;
}

static inline float float_from_bits(uint32_t bits)
{
    float value;
    memcpy(&value, &bits, sizeof value);
    return value;
}

static inline double from_float16(uint16_t bits)
{
    uint32_t magnitude = bits & 0x7fffu;
    /* With its bits in a float's places, only the bias of the exponent is still wrong. */
    float value = float_from_bits((magnitude << 13) + ((127u - 15u) << 23));
    if (magnitude < 0x0400u) /* subnormal */
        value = (float)magnitude * 0x1p-24f;
    if (magnitude >= 0x7c00u)
        value = magnitude == 0x7c00u ? INFINITY : NAN;
    return bits == magnitude ? value : -value;
}

/* Rounds to the nearest, and a tie to the even one. `value` is no NaN. */
static inline uint16_t to_float16(double value)
{
    uint64_t sign = bits_of(value) >> 63 << 15;
    double magnitude = fabs(value);
    if (magnitude >= 65520.0)
        return (uint16_t)(sign | 0x7c00u);
    if (magnitude < 0x1p-14) /* The last bit of this sum is worth 2^-24, as a subnormal's is. */
        return (uint16_t)(sign | (bits_of(magnitude + 0x1p28) & 0xffffu));
    uint64_t bits = bits_of(magnitude);
    bits += (UINT64_C(1) << 41) - 1 + (bits >> 42 & 1);
    return (uint16_t)(sign | ((bits >> 42) - ((1023u - 15u) << 10)));
}

/* By way of float32, as torch does. `value` is no NaN. */
static inline uint16_t to_bfloat16(double value)
{
    float single = (float)value;
    uint32_t bits;
    memcpy(&bits, &single, sizeof bits);
    return (uint16_t)((bits + 0x7fffu + (bits >> 16 & 1)) >> 16);
}

VECTORISED static bool widen_to_int64(int64_t *restrict wide, const char *restrict from,
                                      Dtype source, Py_ssize_t count)
{
    uint64_t high_bits = 0;
    switch (source) {
    case TYPE_BOOL: FOR_EACH(uint8_t, wide[i] = value != 0) break;
    case TYPE_INT8: FOR_EACH(int8_t, wide[i] = value) break;
    case TYPE_INT16: FOR_EACH(int16_t, wide[i] = value) break;
    case TYPE_INT32: FOR_EACH(int32_t, wide[i] = value) break;
    case TYPE_INT64: FOR_EACH(int64_t, wide[i] = value) break;
    case TYPE_UINT8: FOR_EACH(uint8_t, wide[i] = value) break;
    case TYPE_UINT16: FOR_EACH(uint16_t, wide[i] = value) break;
    case TYPE_UINT32: FOR_EACH(uint32_t, wide[i] = value) break;
    case TYPE_UINT64: FOR_EACH(int64_t, wide[i] = value; high_bits |= (uint64_t)value) break;
    default: return false; /* whether a float is a whole number is left to Python */
    }
    return high_bits <= INT64_MAX;
}

VECTORISED static bool narrow_int64(char *restrict to, Dtype target, const char *restrict from,
                                    Py_ssize_t count)
{
    int64_t changed = 0;
#define NARROW(Type) FOR_EACH(int64_t, STORE(Type, value); changed |= value ^ (Type)value)
    switch (target) {
    case TYPE_BOOL: FOR_EACH(int64_t, STORE(uint8_t, value); changed |= value & ~1) break;
    case TYPE_INT8: NARROW(int8_t) break;
    case TYPE_INT16: NARROW(int16_t) break;
    case TYPE_INT32: NARROW(int32_t) break;
    case TYPE_INT64: NARROW(int64_t) break;
    case TYPE_UINT8: NARROW(uint8_t) break;
    case TYPE_UINT16: NARROW(uint16_t) break;
    case TYPE_UINT32: NARROW(uint32_t) break;
    case TYPE_UINT64: FOR_EACH(int64_t, STORE(uint64_t, value); changed |= value & INT64_MIN) break;
    default: return false;
    }
#undef NARROW
    return !changed;
}

VECTORISED static bool widen_to_double(double *restrict wide, const char *restrict from,
                                       Dtype source, Py_ssize_t count)
{
    int64_t inexact = 0;
#define WIDEN(Type) FOR_EACH(Type, wide[i] = (double)value)
#define WIDEN_LONG(Type)                                                                           \
    FOR_EACH(Type, wide[i] = (double)value; inexact |= fabs(wide[i]) >= (double)DOUBLE_WHOLE)
    switch (source) {
    case TYPE_BOOL: FOR_EACH(uint8_t, wide[i] = value != 0) break;
    case TYPE_INT8: WIDEN(int8_t) break;
    case TYPE_INT16: WIDEN(int16_t) break;
    case TYPE_INT32: WIDEN(int32_t) break;
    case TYPE_INT64: WIDEN_LONG(int64_t) break;
    case TYPE_UINT8: WIDEN(uint8_t) break;
    case TYPE_UINT16: WIDEN(uint16_t) break;
    case TYPE_UINT32: WIDEN(uint32_t) break;
    case TYPE_UINT64: WIDEN_LONG(uint64_t) break;
    case TYPE_FLOAT16: FOR_EACH(uint16_t, wide[i] = from_float16(value)) break;
    case TYPE_BFLOAT16: FOR_EACH(uint16_t, wide[i] = float_from_bits((uint32_t)value << 16)) break;
    case TYPE_FLOAT32: WIDEN(float) break;
    case TYPE_FLOAT64: WIDEN(double) break;
    default: return false;
    }
#undef WIDEN
#undef WIDEN_LONG
    return !inexact;
}

/* The least magnitude that rounds to inf. */
static double overflow_of(Dtype target)
{
    switch (target) {
    case TYPE_FLOAT16: return 65520.0;
    case TYPE_BFLOAT16: return 0x1.feffffp127;
    case TYPE_FLOAT32: return 0x1.ffffffp127;
    default: return INFINITY;
    }
}

VECTORISED static bool narrow_double(char *restrict to, Dtype target, const char *restrict from,
                                     Py_ssize_t count)
{
    const double overflow = overflow_of(target);
    int64_t overflows = 0;
#define NARROW(Type, rounded)                                                                      \
    FOR_EACH(double, STORE(Type, rounded);                                                         \
             overflows |= (fabs(value) >= overflow) & (fabs(value) < INFINITY))
    switch (target) {
    case TYPE_FLOAT16: NARROW(uint16_t, to_float16(value)) break;
    case TYPE_BFLOAT16: NARROW(uint16_t, to_bfloat16(value)) break;
    case TYPE_FLOAT32: NARROW(float, value) break;
    case TYPE_FLOAT64: NARROW(double, value) break;
    default: return false;
    }
#undef NARROW
    return !overflows;
}

VECTORISED static bool has_nan(const char *from, Py_ssize_t count)
{
    int64_t found = 0;
    FOR_EACH(double, found |= value != value)
    return found;
}

static bool cast_to_float(char *to, Dtype target, const char *from, Dtype source, Py_ssize_t count)
{
    double wide[CHUNK];
    if (source != TYPE_FLOAT64) {
        if (!widen_to_double(wide, from, source, count))
            return false;
        from = (const char *)wide;
    }
    /* Libraries differ in the bits that they give a NaN in a float of 16 bits. */
    bool has_short_float = width_of(target) == 2 || width_of(source) == 2;
    if (is_float(source) && has_short_float && has_nan(from, count))
        return false;
    return narrow_double(to, target, from, count);
}

static bool cast_to_integer(char *to, Dtype target, const char *from, Dtype source,
                            Py_ssize_t count)
{
    int64_t wide[CHUNK];
    if (source != TYPE_INT64) {
        if (!widen_to_int64(wide, from, source, count))
            return false;
        from = (const char *)wide;
    }
    return narrow_int64(to, target, from, count);
}

bool cast_run(char *to, Dtype target, const char *from, Dtype source, Py_ssize_t count)
{
    if (is_float(target))
        return cast_to_float(to, target, from, source, count);
    return cast_to_integer(to, target, from, source, count);
}
