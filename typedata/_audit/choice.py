"""The schema that an audit goes by: the one that was named, the dataset's own, or one inferred."""

import os
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from typing import NamedTuple, TypeVar

from typedata._audit.infer.infer import DEFAULT_LIMIT, Inference, spelled
from typedata._audit.infer.survey import survey
from typedata._audit.reader import ENDLESS, Reader
from typedata._check.diagnosis.state import without_numbers
from typedata._datasets.sources.agreement import require_agreement
from typedata._datasets.sources.composed import leaves_of, typed_parts
from typedata._schema.call_stack import user_frames
from typedata._schema.errors import Problem, SampleError, TypedataError
from typedata._schema.files.load import find_schema
from typedata._schema.sample import Sample
from typedata._schema.text import counted
from typedata._workers import ranks

SchemaArgument = type | str | os.PathLike[str] | None
P = TypeVar("P", bound=Problem)

PROBED_ITEMS = 15
"""The number of a dataset's items that tell whether they are lists of samples."""

_OF_OPTIONS = {
    *("tiny boxes", "tiny points", "no foreground", "no label", "class names"),
    *("only one split", "class shares"),
}
"""The kinds of warning that only a declared option leads to."""


class Inferred(NamedTuple):
    """A schema that nobody declared, and the guesses that it has adopted."""

    schema: type[Sample]
    without_guesses: type[Sample]
    strict: type[Sample] | None
    """The schema of the majority, if a minority has made `schema` looser."""
    guesses: Mapping[str, str]
    is_whole: bool
    """Whether the schema was inferred from every sample."""
    samples: int
    many: bool
    text: str
    unopened: Sequence[str] = ()
    """The fields that name files which could not be opened."""

    def notes(self) -> list[str]:
        said = f"No schema was given, so one was inferred from {counted(self.samples, 'sample')}."
        if not self.guesses:
            return [f"{said} `typedata infer` prints it."]
        guesses = [f"  {name}: {options}" for name, options in self.guesses.items()]
        return [f"{said} `typedata infer --adopt` prints it. It has these guesses:", *guesses]

    def unchecked(self) -> list[str]:
        """Says which fields have a type that takes whatever they hold."""
        fields = self.schema.__compiled__.layout.all_fields
        vague = [each.name for each in fields if each.spec.type in ("Any", "list", "tuple", "dict")]
        lines = [f"the values in {', '.join(vague)}, for which no type could be inferred"] * bool(
            vague
        )
        for name in self.unopened:
            lines.append(f"the files in {name}, most of which cannot be opened. Is root right?")
        return lines

    def marked(self, problem: P) -> P:
        name = without_numbers(problem.field or "")
        if name not in self.guesses:
            return problem
        mark = f"This rests on a guess: {self.guesses[name]}."
        return replace(problem, hint="\n".join(filter(None, [problem.hint, mark])))

    def marked_warning(self, warning: P) -> P:
        if warning.kind in _OF_OPTIONS:
            return self.marked(warning)
        return warning

    def marked_problems(self, raw: object, problems: Sequence[Problem]) -> list[Problem]:
        """The problems, marked where they rest on a guess. Those that do not stay as they are."""
        certain = set()
        try:
            self.without_guesses.__compiled__.checker.validate(raw)
        except SampleError as error:
            certain = {(each.field, each.kind) for each in error.problems}
        return [p if (p.field, p.kind) in certain else self.marked(p) for p in problems]


def declared_schema(schema: SchemaArgument, sources: Sequence[Reader]) -> type[Sample] | None:
    """The schema that was named, or else that of the first of `sources` that has one."""
    if schema is not None:
        named = find_schema(schema, next(user_frames()).f_globals.get("__name__"))
        _read_by(named, sources)
        return named
    return next(filter(None, map(_own_schema, sources)), None)


def _read_by(schema: type, sources: Sequence[Reader]) -> None:
    for source in sources:
        source.read_by(schema)


def _own_schema(source: Reader) -> type[Sample] | None:
    dataset, name = source.given, source.name
    schemas = list(dict.fromkeys(part._typedata_schema for part in typed_parts(dataset)))
    if not schemas:
        return None
    have_other_fields = len({frozenset(schema.__spec__.fields) for schema in schemas}) > 1
    if have_other_fields or any(_has_several_schemas(leaf) for _, leaf in leaves_of(dataset)):
        names = " and ".join(schema.__name__ for schema in schemas)
        raise TypedataError(f"The parts of {name} have the schemas {names}. Check them one by one.")
    require_agreement(dataset)
    source.check_parts_unlike(schemas[0])
    return schemas[0]


def _has_several_schemas(dataset: object) -> bool:
    return len({part._typedata_schema for part in typed_parts(dataset)}) > 1


def inferred_schema(
    sources: Sequence[Reader],
    workers: int,
    place: ranks.Share,
    progress: Callable[[int, int], object] | None,
    extent: int = ENDLESS,
) -> Inferred:
    """A schema that fits all `sources`. Rank 0 infers it, as augmentation may differ by rank."""
    for source in sources:
        _refuse_columns(source.given)
    first, *others = (source.restarted() for source in sources)

    def infer() -> Inferred:
        return _as_inferred(
            Inference(
                first, None, DEFAULT_LIMIT, progress, others=others, extent=extent, workers=workers
            )
        )

    inferred = ranks.on_first(place, infer)
    for source in sources:
        source.many = inferred.many
    _read_by(inferred.schema, sources)
    return inferred


def _refuse_columns(dataset: object) -> None:
    """Raise for a tuple of columns.

    `(texts, labels)` would pass for two samples, with nothing wrong in them.
    """
    if type(dataset) is not tuple or not all(isinstance(part, list) for part in dataset):
        return
    lengths = set(map(len, dataset))
    if len(lengths) == 1 and lengths.pop() > len(dataset) > 1:
        raise TypedataError(
            f"This tuple looks like {len(dataset)} columns, and not like {len(dataset)} samples. "
            "Name them in a dict, as in {'text': texts, 'label': labels}."
        )


def reader_of_items(source: Reader, extent: int, workers: int, place: ranks.Share) -> Reader | None:
    """A reader that starts anew, if `source` is untyped and gives lists of samples."""
    if any(True for _ in typed_parts(source.given)) or not source.can_restart:
        return None

    def gives_items() -> bool:
        observations = survey(source.restarted(), extent, PROBED_ITEMS, workers)
        are_items = [each.is_item for each in observations]
        return 2 * sum(are_items) > len(are_items)

    if not ranks.on_first(place, gives_items):  # all ranks must agree on a second scan
        return None
    items = source.restarted()
    items.many = True
    return items


def _as_inferred(found: Inference) -> Inferred:
    return Inferred(
        schema=found.adopted,
        without_guesses=found.schema,
        strict=found.strict.adopted if found.strict else None,
        guesses={name: spelled(options) for name, options in found.guesses().items()},
        is_whole=found.is_whole,
        samples=found.samples,
        many=found.many,
        text=found.yaml(adopt=True),
        unopened=found.unopened(),
    )
