"""`infer_schema`: the schema that most of a dataset's samples follow."""

import random
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from typing import Any

from typedata._columns.cells import UnreadableFileError
from typedata._errors import DeclarationError, SampleError, TypedataError, read_error
from typedata._files.dump import as_data, styled, yaml_text
from typedata._files.load import name_from
from typedata._infer.consensus import Draft, Outliers, draft_record
from typedata._infer.dims import name_axes
from typedata._infer.guesses import guess
from typedata._infer.observe import Seen, SeenRecord, observe
from typedata._reader import Ended, IndexedReader, Reader, reader_of
from typedata._schema.schema import Schema, derive
from typedata._schema.variants import declared_inside
from typedata._spec.models import RECORD, FieldSpec, RaggedSpec, SchemaSpec
from typedata._tables.table import scanning
from typedata._text import FIRST_INDICES, counted, listed, printable

DEFAULT_LIMIT = 10_000
TABLE_CHUNK = 64
_CONTAINERS = ("Subset", "Concat", "Iterable", "Tensor", "DataFrame", "Table")


def infer_schema(
    dataset: Any, *, name: str | None = None, limit: int = DEFAULT_LIMIT
) -> type[Schema]:
    """The schema of a dataset or stream, from up to `limit` samples. A few bad ones do not bend it.

    ```python
    Scene = infer_schema(dataset, name="Scene")
    dump_schema(Scene, "scene.yaml")
    ```

    It takes the majority's keys, ranks and dtypes, and gives one ragged dim to axes that nearly
    always agree. A key that a fair share of samples has is optional; a rare one stays a fault.

    Args:
        dataset: A dataset, list, table, data file, stream or `DataLoader`, typed or not. Its
            samples are mappings, dataclasses or tuples.
        name: The name of the class. By default it is made from the dataset's.
        limit: The most samples to read: drawn from all over a dataset, or a stream's first.

    Returns:
        A subclass of `Schema`. It has what the data proves; `typedata infer` prints guesses too.
    """
    return Inference(dataset, name, limit).schema


class Inference:
    """An inferred schema, with the guesses and outliers that a class cannot hold."""

    def __init__(
        self,
        dataset: object,
        name: str | None,
        limit: int,
        progress: Callable[[int, int], object] | None = None,
    ) -> None:
        self.source = reader_of(dataset)
        self._outliers: Outliers = defaultdict(list)
        self.samples = 0
        with scanning():
            records = self._read(limit, progress)
        self._root = Draft((), fields=draft_record((), records, self._outliers))
        if not self._root.fields:
            raise TypedataError(f"The samples of {self.source.name} share no keys that are text.")
        self._drafts = list(self._root.walk())
        self._dims = name_axes(self._drafts, self._outliers)
        ragged = {
            dim.name: RaggedSpec.of({"per": dim.outer and dim.outer.name}) for dim in self._dims
        }
        try:
            self.schema = _schema(self._root, name or _sample_name(self.source), ragged)
            self.schema.__compiled__.build()
        except DeclarationError as error:
            raise error.at(f"The schema inferred for {self.source.name}") from None

    def _read(
        self, limit: int, progress: Callable[[int, int], object] | None
    ) -> dict[int, SeenRecord]:
        """What was seen of each sample that is a record, by position."""
        records = {}
        first_error = None
        for position, seen in self._observations(limit):
            self.samples += 1
            if isinstance(seen, SeenRecord):
                records[position] = seen
            elif isinstance(seen, SampleError):
                first_error = first_error or seen
                self._outliers["", f"could not be read ({seen.problems[0].kind})"].append(position)
            else:
                self._outliers["", "no mapping, dataclass or tuple"].append(position)
            if progress is not None:
                progress(self.samples, self.samples - len(records))
        if records:
            return records
        if first_error is not None:
            message = f"No sample could be read. The first:\n{first_error}"
            raise TypedataError(message) from first_error
        reason = "it is empty"
        if self.samples:
            reason = "no sample is a mapping, a dataclass or a tuple"
        raise TypedataError(f"Cannot infer a schema for {self.source.name}: {reason}.")

    def _observations(self, limit: int) -> Iterator[tuple[int, Seen | SampleError | None]]:
        source = self.source
        positions: Sequence[int] = range(min(source.size, limit))
        if isinstance(source, IndexedReader) and source.size > limit:
            positions = sorted(random.Random(0).sample(range(source.size), limit))
        if isinstance(source, IndexedReader) and source.is_columnar():
            yield from self._observations_by_column(source, positions)
            return
        for position in positions:
            try:
                raw = source.read(position)
            except Ended as end:
                if not end.args:
                    return
                [raw] = end.args  # the error that broke the stream off
            yield position, self._observe(position, raw)

    def _observations_by_column(
        self, source: IndexedReader, positions: Sequence[int]
    ) -> Iterator[tuple[int, Seen | SampleError | None]]:
        for start in range(0, len(positions), TABLE_CHUNK):
            chunk = positions[start : start + TABLE_CHUNK]
            for position, raw in zip(chunk, source.read_columns(chunk).samples, strict=True):
                yield position, self._observe(position, raw)

    def _observe(self, position: int, raw: object) -> Seen | SampleError | None:
        if type(raw) is SampleError:
            return raw
        try:
            return observe(raw)
        except UnreadableFileError:
            raise
        except Exception as error:  # a lazy value, such as a truncated JPEG, is read only now
            return read_error(self.source.origin(position), error)

    def outliers(self) -> list[str]:
        """A line for each way in which some samples differ from the schema."""
        lines = []
        for (name, reason), positions in self._outliers.items():
            first = [self.source.origin(p).index for p in sorted(positions)[:FIRST_INDICES]]
            which = f"{counted(len(positions), 'sample')}: {listed(first, len(positions))}"
            lines.append(printable(f"{name or 'sample'}: {reason}, in {which}"))
        return lines

    def yaml(self) -> str:
        """The schema file, with the guesses as comments."""
        document = styled(as_data(self.schema))
        guesses = {draft: guess(draft, self._drafts, self._dims) for draft in self._drafts}
        header = printable(
            f"Inferred from {counted(self.samples, 'sample')} of {self.source.name}."
        )
        if any(guesses.values()):
            header += (
                "\nGuesses are not checked. To adopt one, put it in place of the field's type."
            )
        document.yaml_set_start_comment(header)
        for draft, options in guesses.items():
            record = document
            for key in draft.path[:-1]:
                record = record["fields"][key]
            if options is not None:
                comment = f"guess: {_with_options(draft, options)}"
                record["fields"].yaml_add_eol_comment(comment, draft.path[-1], column=0)
        return yaml_text(document)


def _options(draft: Draft) -> dict[str, Any]:
    """The options in a file's order: the type, the shape, and then the rest."""
    options = {"type": draft.options["type"]}
    if draft.axes:
        options["shape"] = " ".join(draft.axes)
    return options | draft.options


def _with_options(draft: Draft, guessed: str) -> str:
    """The field's whole entry, so that a guess is adopted by deleting what stands before it."""
    spelled = {"": "''", "True": "true", "False": "false"}
    proven = [f"{key}: {spelled.get(str(value), value)}" for key, value in _options(draft).items()]
    return "{" + ", ".join([*proven, guessed]) + "}"


def _schema(record: Draft, name: str, ragged: dict[str, RaggedSpec]) -> type[Schema]:
    fields = {}
    for draft in record.fields or ():
        key = draft.path[-1]
        with declared_inside("fields", key):
            if draft.fields is None:
                fields[key] = FieldSpec.of(_options(draft))
            else:
                nested = _schema(draft, name_from(key), {})
                fields[key] = FieldSpec.of({**draft.options, "type": RECORD}, record=nested)
    return derive(Schema, SchemaSpec(name=name, fields=fields, ragged=ragged))


def _sample_name(source: Reader) -> str:
    stem = source.name.removesuffix("Dataset")
    if stem[:1].isupper() and stem.isidentifier() and stem not in _CONTAINERS:
        return f"{stem}Sample"
    return "Sample"
