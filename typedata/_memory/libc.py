"""The few things that are needed from glibc."""

import ctypes
import functools
import mmap
import os
import weakref

_M_TRIM_THRESHOLD, _M_MMAP_THRESHOLD = -1, -3


@functools.cache
def glibc() -> ctypes.CDLL | None:
    try:
        library = ctypes.CDLL("libc.so.6", use_errno=True)
    except OSError:
        return None
    pointer, size, number = ctypes.c_void_p, ctypes.c_size_t, ctypes.c_int
    library.mmap.argtypes = [pointer, size, number, number, number, ctypes.c_long]
    library.mmap.restype = pointer
    library.munmap.argtypes = [pointer, size]
    return library


def can_share() -> bool:
    return hasattr(os, "memfd_create") and glibc() is not None


def map_shared(descriptor: int, size: int) -> memoryview:
    """Map a file until the last view of it is gone. `mmap.mmap` would hold a descriptor open."""
    library = glibc()
    assert library is not None
    address = library.mmap(
        None, size, mmap.PROT_READ | mmap.PROT_WRITE, mmap.MAP_SHARED, descriptor, 0
    )
    if address == ctypes.c_void_p(-1).value:
        code = ctypes.get_errno()
        raise OSError(code, f"cannot map {size} bytes for a batch: {os.strerror(code)}")
    buffer = (ctypes.c_ubyte * size).from_address(address)
    weakref.finalize(buffer, library.munmap, address, size).atexit = False
    return memoryview(buffer).cast("B")


def keep_freed_memory() -> None:
    """Stop malloc from handing each decoded image's pages back, to fault them in again."""
    if (library := glibc()) is not None:
        library.mallopt(_M_MMAP_THRESHOLD, 32 << 20)
        library.mallopt(_M_TRIM_THRESHOLD, 256 << 20)
