"""Checked samples as tuples, which `output="tuple"` asks for."""

from collections.abc import Sequence
from operator import itemgetter
from typing import Any, ClassVar, Self

from typedata._schema.sample import Origin, Sample, Traced, new_sample, summarise
from typedata._schema.torch_registries import register_collate, register_record


class TupleSample(Traced, tuple[Any, ...]):
    """A named tuple of a sample's fields. Each schema has a subclass."""

    _schema: ClassVar[type[Sample]]
    _fields: ClassVar[tuple[str, ...]]
    _sample: Sample
    """The tuple's values as a mapping, which knows whether they were checked."""

    def __new__(cls, *values: object) -> Self:
        """Make an unchecked sample, for code that rebuilds any named tuple."""
        named = dict(zip(cls._fields, values, strict=True))
        return as_tuple(new_sample(cls._schema, named, checked=False))

    @property
    def _origin(self) -> Origin | None:  # type: ignore[override]
        return self._sample._origin

    def _asdict(self) -> dict[str, Any]:
        return dict(zip(self._fields, self, strict=True))

    def _replace(self, **values: object) -> Self:
        if unknown := values.keys() - self._fields:
            raise ValueError(f"{self._schema.__name__} has no field {min(unknown)!r}.")
        return self._rebuilt(self._asdict() | values)

    def _rebuilt(self, values: dict[str, Any]) -> Self:
        return as_tuple(self._sample._rebuilt(values))

    def __repr__(self) -> str:
        fields = ", ".join(f"{key}={summarise(value)}" for key, value in self._asdict().items())
        return f"{self._schema.__name__}({fields})"

    def __reduce__(self) -> tuple[Any, ...]:
        return as_tuple, (self._sample,)


def as_tuple(sample: Sample) -> Any:
    classes = type(sample).__compiled__.batch_classes
    cls = classes.get(tuple) or classes.setdefault(tuple, _tuple_class(type(sample)))
    result = tuple.__new__(cls, map(sample._values.__getitem__, cls._fields))
    result._sample = sample
    return result


def _tuple_class(schema: type[Sample]) -> type[TupleSample]:
    root = schema.__compiled__.layout.root
    keys = tuple(field.key for field in root.fields if field.kind != "computed")
    attributes = {key: property(itemgetter(place)) for place, key in enumerate(keys)}
    namespace = {**attributes, "_schema": schema, "_fields": keys, "__module__": "typedata"}
    cls = type(schema.__name__, (TupleSample,), namespace)
    register_record(cls, TupleSample._asdict, TupleSample._rebuilt)
    return cls


def _collate(samples: Sequence[Any]) -> object:
    return samples[0]._schema.collate(samples).as_tuple()


register_collate(TupleSample, _collate)
