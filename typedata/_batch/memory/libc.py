"""The few things that are needed from glibc."""

import ctypes
import functools
import mmap
import os
import weakref
from multiprocessing import reduction

_M_TRIM_THRESHOLD = -1
_M_MMAP_THRESHOLD = -3
_MFD_CLOEXEC = 1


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
    """Whether a process can make a file in memory, and send its descriptor to another."""
    return hasattr(glibc(), "memfd_create") and hasattr(reduction, "DupFd")


def memory_file() -> int:
    """The descriptor of a new file in memory, which a container's small /dev/shm does not bound.

    `os.memfd_create` is missing from a Python that was built against an old glibc, as conda's is.
    """
    library = glibc()
    assert library is not None
    descriptor: int = library.memfd_create(b"typedata", _MFD_CLOEXEC)
    if descriptor < 0:
        raise _last_error("cannot make shared memory for a batch")
    return descriptor


def _last_error(message: str) -> OSError:
    code = ctypes.get_errno()
    return OSError(code, f"{message}: {os.strerror(code)}")


def map_shared(descriptor: int, size: int) -> memoryview:
    """Map a file until the last view of it is gone. `mmap.mmap` would hold a descriptor open."""
    library = glibc()
    assert library is not None
    address = library.mmap(
        None, size, mmap.PROT_READ | mmap.PROT_WRITE, mmap.MAP_SHARED, descriptor, 0
    )
    if address == ctypes.c_void_p(-1).value:
        raise _last_error(f"cannot map {size} bytes for a batch")
    buffer = (ctypes.c_ubyte * size).from_address(address)
    weakref.finalize(buffer, library.munmap, address, size).atexit = False
    return memoryview(buffer).cast("B")


def keep_freed_memory() -> None:
    """Stop malloc from handing each decoded image's pages back, to fault them in again."""
    if (library := glibc()) is not None:
        library.mallopt(_M_MMAP_THRESHOLD, 32 << 20)
        library.mallopt(_M_TRIM_THRESHOLD, 256 << 20)
