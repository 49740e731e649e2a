"""`infer_schema`: the schema that most of a dataset's samples follow."""

import logging
from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import cached_property
from typing import Any, cast

from typedata._audit.infer.consensus import Outliers, Tolerance
from typedata._audit.infer.drafted import Drafted
from typedata._audit.infer.guesses import Options
from typedata._audit.infer.observe import SeenRecord
from typedata._audit.infer.survey import Observation, survey
from typedata._audit.reader import ENDLESS, Reader, reader_of
from typedata._datasets.sources.composed import leaves_of
from typedata._datasets.wrapped_table import WrappedTable
from typedata._schema.errors import DeclarationError, SampleError, TypedataError
from typedata._schema.files.dump import as_data, styled, yaml_text
from typedata._schema.schema import RuntimeSchema, Schema
from typedata._schema.text import FIRST_INDICES, brief, counted, listed, printable

DEFAULT_LIMIT = 10_000
LEAST_SAY = 0.05
"""About the least share of the votes that a split has, where a schema must fit several."""
_CONTAINERS = ("Subset", "Concat", "Iterable", "Tensor", "DataFrame", "Table")

_TO_ADOPT = "Guesses are not checked. To adopt one, put it in place of the field's type."
_ADOPTED = "Some options are guesses. Correct those that are wrong."
_ROOT = "If they lie elsewhere, give their root."
_MANY = "Each item of the dataset is a list of such samples: pass many=True to typed."


def infer_schema(
    dataset: Any, *, name: str | None = None, limit: int = DEFAULT_LIMIT, adopt: bool = False
) -> type[RuntimeSchema]:
    """The schema of a dataset or stream, from up to `limit` samples. A few bad ones do not bend it.

    ```python
    Scene = infer_schema(dataset, name="Scene", adopt=True)
    dump_schema(Scene, "scene.yaml")
    ```

    It takes the majority's keys, ranks and dtypes, and gives one ragged dim to axes that nearly
    always agree. A key that a fair share of samples has is optional; a rare one stays a fault.
    Samples that differ from most are named in one warning to the `typedata` logger.

    Args:
        dataset: A dataset, list, table, data file, stream or `DataLoader`, typed or not. Its
            samples are mappings, dataclasses or tuples.
        name: The name of the class. By default it is made from the dataset's.
        limit: The most samples to read: drawn from all over a dataset, or a stream's first.
        adopt: Also declare what the data only suggests, such as box formats and class counts.

    Returns:
        A subclass of `Schema`.
    """
    inference = Inference(dataset, name, limit)
    if outliers := inference.outliers():
        lines = "\n  ".join(outliers)
        logging.getLogger("typedata").warning("Some samples differ from most:\n  %s", lines)
    if adopt:
        return cast(Any, inference.adopted)
    return cast(Any, inference.schema)


class Inference:
    """An inferred schema, with the guesses and outliers that a class cannot hold."""

    def __init__(
        self,
        dataset: object,
        name: str | None,
        limit: int,
        progress: Callable[[int, int], object] | None = None,
        *,
        others: Sequence[Reader] = (),
        extent: int = ENDLESS,
        workers: int = 0,
    ) -> None:
        """Infer a schema that fits the `others` too, from among the first `extent` samples."""
        self.source = reader_of(dataset)
        self._name = name or _sample_name(self.source)
        self._outliers: Outliers = defaultdict(list)
        self._records: dict[int, SeenRecord] = {}
        self._origins: list[tuple[Reader, int]] = []
        """Where each sample that was seen is from. Their numbers in this list stand for them."""
        self._first_error: SampleError | None = None
        self.samples = self._items = 0
        self.is_whole = True
        """Whether every sample was seen."""
        for source in (self.source, *others):
            before, due = self.samples, min(extent, source.size)
            for observation in survey(source, due, limit, workers):
                self._note(source, observation)
                if progress is not None:
                    progress(self.samples, 0)
            self.is_whole &= self.samples - before < limit or due <= limit
        self._require_records()
        if others:
            self._give_small_splits_a_say()
        self._lenient = self._drafted(Tolerance(takes_nulls=_is_table(self.source)))
        if not self._lenient.root.fields:
            raise TypedataError(
                f"The samples of {self.source.name} share no keys that are text. "
                "If its columns are numbered, name them."
            )
        try:
            self.schema = self._lenient.schema
        except DeclarationError as error:
            raise error.at(f"The schema inferred for {self.source.name}") from None

    @property
    def many(self) -> bool:
        """Whether the dataset's items are lists of samples."""
        return 2 * self._items > self.samples

    def _note(self, source: Reader, observation: Observation) -> None:
        self.samples += 1
        self._items += observation.is_item
        for seen in observation.samples:
            number = len(self._origins)
            self._origins.append((source, observation.position))
            if isinstance(seen, SeenRecord):
                self._records[number] = seen
            elif isinstance(seen, SampleError):
                self._first_error = self._first_error or seen
                self._outliers["", f"could not be read ({seen.problems[0].kind})"].append(number)
            else:
                self._outliers["", "no mapping, dataclass or tuple"].append(number)

    def _give_small_splits_a_say(self) -> None:
        """Count a small split's samples several times, or all that it does would be a fault."""
        total = len(self._records)
        for source in dict.fromkeys(source for source, _ in self._origins):
            own = [number for number in self._records if self._origins[number][0] is source]
            for number in own * int(LEAST_SAY * total / max(len(own), 1)):
                self._records[len(self._origins)] = self._records[number]
                self._origins.append(self._origins[number])

    def _require_records(self) -> None:
        if self._records:
            return
        if self._first_error is not None:
            message = f"No sample could be read. The first:\n{self._first_error}"
            raise TypedataError(message) from self._first_error
        reason = "it is empty"
        if self.samples:
            reason = 'no sample is a mapping, a dataclass or a tuple. Return {"x": value}'
        if self.samples and _holds_whole_arrays(self.source.given):
            reason = 'arrays need names. Pass a dict of them, such as {"x": x, "y": y}'
        raise TypedataError(f"Cannot infer a schema for {self.source.name}: {reason}.")

    def _drafted(self, tolerance: Tolerance) -> Drafted:
        return Drafted(self._name, self._records, tolerance, self.is_whole)

    @property
    def adopted(self) -> type[Schema]:
        """The schema with its guesses."""
        return self._lenient.adopted

    def guesses(self) -> dict[str, Options]:
        """The guessed options of each field that has any, by its dotted name."""
        return self._lenient.guesses()

    @cached_property
    def strict(self) -> Drafted | None:
        """What the majority alone follows, if some minority has made the schema looser."""
        self.guesses()  # which may give way too
        tolerance = self._lenient.root.tolerance
        if not tolerance.has_given_way:
            return None
        strict = self._drafted(replace(tolerance, is_strict=True))
        return None if as_data(strict.adopted) == as_data(self.adopted) else strict

    def unopened(self) -> list[str]:
        """The fields that name images or recordings, most of which could not be opened."""
        return [draft.name for draft in self._lenient.root.walk() if draft.is_unopened]

    def outliers(self) -> list[str]:
        """A line for each way in which some samples differ from most."""
        lines = []
        for (name, reason), numbers in (
            self._outliers | (self.strict or self._lenient).outliers
        ).items():
            origins = list(dict.fromkeys(self._origins[number] for number in sorted(numbers)))
            first = [source.origin(at).index for source, at in origins[:FIRST_INDICES]]
            which = f"{counted(len(origins), 'sample')}: {listed(first, len(origins))}"
            lines.append(printable(f"{name or 'sample'}: {reason}, in {which}"))
        for name, options in self.strict.guesses().items() if self.strict else ():
            if options != self.guesses().get(name):
                said = f"most samples suggest {spelled(options)}. `check` names the others"
                lines.append(printable(f"{name}: {said}"))
        return lines

    def yaml(self, adopt: bool = False) -> str:
        """The schema file. Comments hold the guesses, or say which options were guessed."""
        with_guesses, guessed = as_data(self.adopted), self.guesses()
        document = styled(with_guesses if adopt else as_data(self.schema))
        header = [f"Inferred from {counted(self.samples, 'sample')} of {self.source.name}."]
        if self.many:
            header.append(_MANY)
        if unopened := self.unopened():
            header.append(f"The files in {', '.join(unopened)} could not be opened. {_ROOT}")
        if guessed:
            header.append(_ADOPTED if adopt else _TO_ADOPT)
        document.yaml_set_start_comment("\n".join(map(printable, header)))
        for draft in self._lenient.guessed:
            *records, key = draft.path
            if adopt:
                comment = f"guessed: {', '.join(guessed[draft.name])}"
            else:  # the whole entry, so that it is adopted by deleting what stands before it
                entry = _fields_of(with_guesses, records)[key]
                comment = " ".join(yaml_text(styled({"guess": entry})).splitlines())
            _fields_of(document, records).yaml_add_eol_comment(comment, key, column=0)
        return yaml_text(document)


def _fields_of(document: Any, records: Sequence[str]) -> Any:
    for key in records:
        document = document["fields"][key]
    return document["fields"]


def spelled(options: Options) -> str:
    return ", ".join(f"{name}={brief(value)}" for name, value in options.items())


def _is_table(source: Reader) -> bool:
    return all(isinstance(leaf, WrappedTable) for _, leaf in leaves_of(source.dataset))


def _sample_name(source: Reader) -> str:
    stem = source.name.removesuffix("Dataset")
    if stem[:1].isupper() and stem.isidentifier() and stem not in _CONTAINERS:
        return f"{stem}Sample"
    return "Sample"


def _holds_whole_arrays(dataset: object) -> bool:
    """Whether the dataset is bare arrays, as `X` or `(X, y)` is."""
    parts = dataset if isinstance(dataset, tuple) else [dataset]
    return all(hasattr(part, "__array__") for part in parts)
