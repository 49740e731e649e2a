"""Schemas from files, functions and notebooks have no name to import, so they pickle by value."""

import copyreg
import hashlib
import pickle
import pkgutil
import sys
import uuid
import weakref
from functools import partial, reduce
from typing import Any

import cloudpickle
from beartype import vale

from typedata._spec.models import SchemaSpec

BY_FINGERPRINT: "weakref.WeakValueDictionary[str, Any]" = weakref.WeakValueDictionary()
"""The latest class with each fingerprint, so that a schema that returns from a worker is itself."""


def fingerprint(
    module: str, name: str, bases: tuple[Any, ...], spec: SchemaSpec, code: bool
) -> str:
    relatives = [*bases, *(field.record for field in spec.fields.values())]
    parts = [module.replace("__mp_main__", "__main__"), name, repr(spec)]
    parts += [getattr(each, "__fingerprint__", "") for each in relatives]
    code = code or any(field.checks or field.annotation for field in spec.fields.values())
    if code and "<locals>" in name:  # another call of that function may close over other values
        parts.append(uuid.uuid4().hex)
    return hashlib.sha256(repr(parts).encode()).hexdigest()


def reduce_schema(cls: Any) -> Any:
    module: Any = sys.modules.get(cls.__module__) if cls.__module__ != "__main__" else None
    found = reduce(lambda at, name: getattr(at, name, None), cls.__qualname__.split("."), module)
    if found is cls:
        return cls.__qualname__
    if cls.__compiled__.pickled is None:
        cls.__compiled__.pickled = cloudpickle.dumps(cls)
    return _restore, (cls.__fingerprint__, cls.__compiled__.pickled)


def _restore(key: str, pickled: bytes) -> Any:
    cls = BY_FINGERPRINT.get(key)
    if cls is None:
        cls = BY_FINGERPRINT[key] = pickle.loads(pickled)
        cls.__compiled__.pickled = pickled
    return cls


def _reduce_factory(name: str, _: Any) -> tuple[Any, ...]:
    return pkgutil.resolve_name, (f"beartype.vale:{name}",)


# Each Is[...] refers to `Is` itself, whose class has no importable name and cannot go by value.
for _name in ("Is", "IsAttr", "IsEqual", "IsInstance", "IsSubclass"):
    copyreg.pickle(type(getattr(vale, _name)), partial(_reduce_factory, _name))
