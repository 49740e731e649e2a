"""Keeping the meaning of a wrapped dataset that is read sample by sample, and not as a table."""

import copy
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

from typedata._check.convert.many import as_mapping
from typedata._check.convert.meaning import Translation, translation_of
from typedata._datasets.sources.class_names import meaning_of
from typedata._datasets.sources.composed import leaves_of
from typedata._datasets.sources.source import name_of
from typedata._schema.errors import TypedataError, sample_error
from typedata._schema.sample import Sample, same
from typedata._schema.spec.layout import KeyPath

Transform = Callable[[Any], object]


def meaning_kept(dataset: object, schema: type, transform: Transform | None) -> Transform | None:
    """The transform to read `dataset` with, so that its ids and boxes mean what `schema` says."""
    meanings = {meaning_of(leaf) for _, leaf in leaves_of(dataset)}
    translations = [translation_of(meaning, schema) for meaning in meanings]
    differing = [each for each in translations if any(each.columns())]
    if not differing:
        return transform
    if transform is not None:
        return MustConvert(transform, differing[0]) if len(meanings) == 1 else transform
    if len(meanings) > 1:
        raise TypedataError(
            f"The parts of this {name_of(dataset)} mean different things by the same numbers. Give "
            "each part to typed first: ConcatDataset([typed(a, MySchema), typed(b, MySchema)])."
        )
    differing[0].require_possible(name_of(dataset))
    return differing[0]


@dataclass
class MustConvert:
    """A user's transform between two schemas that differ in meaning.

    It may convert the values itself, so nothing is mapped. But where it hands back a sample of the
    first schema with such a value untouched, it has not, and the sample is bad.
    """

    transform: Transform
    translation: Translation

    def __call__(self, raw: object) -> object:
        given = as_mapping(raw)
        if not isinstance(given, Sample):
            return self.transform(raw)
        columns = list(self.translation.columns())
        before = [copy.deepcopy(_value_at(path, given)) for path, _ in columns]
        result = self.transform(raw)
        if type(as_mapping(result)) is type(given):
            for (path, column), old in zip(columns, before, strict=True):
                keeps_meaning = column.convert is not None and same(column(old), old)
                if not keeps_meaning and same(_value_at(path, as_mapping(result)), old):
                    raise sample_error(None, "was not converted", [column.problem(path)])
        return result


def _value_at(path: KeyPath, value: object) -> object:
    if not path:
        return value
    if isinstance(value, list):
        return [_value_at(path, item) for item in value]
    if isinstance(value, Mapping):
        return _value_at(path[1:], value.get(path[0]))
    return None
