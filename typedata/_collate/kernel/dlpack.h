/* The little of DLPack's binary interface, version 1, by which torch describes a tensor. */
#ifndef TYPEDATA_DLPACK_H
#define TYPEDATA_DLPACK_H

#include <stdint.h>

#define DLPACK_CAPSULE "dlpack_exchange_api"

enum { DLPACK_MAJOR = 1, DLPACK_CPU = 1 };
enum { DLPACK_INT = 0, DLPACK_UINT = 1, DLPACK_FLOAT = 2, DLPACK_BFLOAT = 4, DLPACK_BOOL = 6 };

typedef struct {
    void *data;
    int32_t device_type, device_id;
    int32_t rank;
    uint8_t type_code, bits;
    uint16_t lanes;
    const int64_t *shape;
    const int64_t *strides; /* in elements */
    uint64_t byte_offset;
} DLTensor;

typedef struct {
    uint32_t major, minor;
    const void *older_version;
    void (*unused[3])(void);
    /* Returns 0, or else sets a Python exception. `out` points into the tensor's own metadata. */
    int (*describe)(void *tensor, DLTensor *out);
} DLPackExchangeAPI;

#endif
