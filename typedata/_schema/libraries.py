"""Find another library's classes without importing it.

A user's project may have a package of its own under a library's name, as DETR has `datasets`. So
a name is sought in the library's inner module that defines it, and never in the top package.
"""

import sys
from typing import Any


def imported(module: str, name: str) -> Any:
    """The class or function `name` of `module`, or `None` if the user has not imported it."""
    found = getattr(sys.modules.get(module), name, None)
    if found is None or found.__module__.partition(".")[0] != module.partition(".")[0]:
        return None
    return found


def is_instance(value: object, module: str, name: str) -> bool:
    cls = imported(module, name)
    return cls is not None and isinstance(value, cls)
