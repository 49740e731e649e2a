"""Pickling of schema classes.

Schemas from files, functions and notebooks have no name to import, so they pickle by value.
"""

import copyreg
import hashlib
import io
import marshal
import pickle
import pkgutil
import sys
import uuid
import weakref
from collections import ChainMap
from functools import partial
from types import CodeType
from typing import Any

import cloudpickle
from beartype import vale

from typedata._schema.spec.models import SchemaSpec

BY_FINGERPRINT: "weakref.WeakValueDictionary[str, Any]" = weakref.WeakValueDictionary()
"""The latest class with each fingerprint, so that a schema that returns from a worker is itself."""


def fingerprint(
    module: str, name: str, bases: tuple[type, ...], spec: SchemaSpec, *, has_code: bool
) -> str:
    """A key that is equal, in any process, for classes of one declaration."""
    parts = [module.replace("__mp_main__", "__main__"), name, repr(spec)]
    records = [field.record for field in spec.fields.values()]
    parts += [getattr(each, "__fingerprint__", "") for each in (*bases, *records)]
    fields_have_code = any(field.checks or field.annotation for field in spec.fields.values())
    if (has_code or fields_have_code) and "<locals>" in name:
        parts.append(uuid.uuid4().hex)  # another call of that function may close over other values
    return hashlib.sha256(repr(parts).encode()).hexdigest()


def reduce_schema(cls: type) -> str | tuple[Any, ...]:
    if _is_importable(cls):
        return cls.__qualname__
    compiled = vars(cls)["__compiled__"]
    if compiled.pickled is None:
        file = io.BytesIO()
        _ByValue(file).dump(cls)
        compiled.pickled = file.getvalue()
    return _restore, (vars(cls)["__fingerprint__"], compiled.pickled)


def _reduce_code(code: CodeType) -> tuple[Any, ...]:
    return marshal.loads, (marshal.dumps(code),)


class _ByValue(cloudpickle.Pickler):  # type: ignore[misc]
    """A pickler that keeps the file names in code objects.

    cloudpickle alone drops the file name from code, which an error in a worker should quote.
    """

    dispatch_table = ChainMap({CodeType: _reduce_code}, cloudpickle.Pickler.dispatch_table)


def _is_importable(cls: type) -> bool:
    if cls.__module__ == "__main__":
        return False
    found = sys.modules.get(cls.__module__)
    for name in cls.__qualname__.split("."):
        found = getattr(found, name, None)
    return found is cls  # type: ignore[comparison-overlap]


def _restore(key: str, pickled: bytes) -> type:
    cls = BY_FINGERPRINT.get(key)
    if cls is None:
        cls = BY_FINGERPRINT[key] = pickle.loads(pickled)
        cls.__compiled__.pickled = pickled
    return cls


def _reduce_factory(name: str, _: object) -> tuple[Any, ...]:
    return pkgutil.resolve_name, (f"beartype.vale:{name}",)


# Each Is[...] refers to `Is` itself, whose class has no importable name and cannot go by value.
for _name in ("Is", "IsAttr", "IsEqual", "IsInstance", "IsSubclass"):
    copyreg.pickle(type(getattr(vale, _name)), partial(_reduce_factory, _name))
