"""`infer_schema`: the schema that most of a dataset's samples follow."""

from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from functools import cached_property
from typing import Any

from typedata._audit.infer.consensus import Draft, Outliers, draft_record
from typedata._audit.infer.coordinates import canvas_for
from typedata._audit.infer.dims import image_axes, name_axes
from typedata._audit.infer.guesses import Options, guess
from typedata._audit.infer.observe import SeenRecord
from typedata._audit.infer.survey import Observation, survey
from typedata._audit.reader import ENDLESS, Reader, reader_of
from typedata._check.rules import has_rule
from typedata._check.rules.padded_labels import IGNORED, PaddedLabels
from typedata._schema.errors import DeclarationError, SampleError, TypedataError
from typedata._schema.files.dump import as_data, styled, yaml_text
from typedata._schema.files.load import name_from
from typedata._schema.schema import Schema, derive
from typedata._schema.spec.models import RECORD, FieldSpec, RaggedSpec, SchemaSpec
from typedata._schema.text import FIRST_INDICES, counted, listed, printable
from typedata._schema.variants import declared_inside

DEFAULT_LIMIT = 10_000
_CONTAINERS = ("Subset", "Concat", "Iterable", "Tensor", "DataFrame", "Table")

_TO_ADOPT = "Guesses are not checked. To adopt one, put it in place of the field's type."
_ADOPTED = "Some options are guesses. Correct those that are wrong."
_MANY = "Each item of the dataset is a list of such samples: pass many=True to typed."
_ON_A_CANVAS = ("BoundingBoxes", "KeyPoints")


def infer_schema(
    dataset: Any, *, name: str | None = None, limit: int = DEFAULT_LIMIT, adopt: bool = False
) -> type[Schema]:
    """The schema of a dataset or stream, from up to `limit` samples. A few bad ones do not bend it.

    ```python
    Scene = infer_schema(dataset, name="Scene", adopt=True)
    dump_schema(Scene, "scene.yaml")
    ```

    It takes the majority's keys, ranks and dtypes, and gives one ragged dim to axes that nearly
    always agree. A key that a fair share of samples has is optional; a rare one stays a fault.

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
    if adopt:
        return inference.adopted
    return inference.schema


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
        self._is_whole = True
        for source in (self.source, *others):
            before, due = self.samples, min(extent, source.size)
            for observation in survey(source, due, limit, workers):
                self._note(source, observation)
                if progress is not None:
                    progress(self.samples, 0)
            self._is_whole &= self.samples - before < limit or due <= limit
        self._require_records()
        self._root = Draft((), fields=draft_record((), self._records, self._outliers))
        if not self._root.fields:
            raise TypedataError(
                f"The samples of {self.source.name} share no keys that are text. "
                "If its columns are numbered, name them."
            )
        self._drafts = list(self._root.walk())
        self._dims = name_axes(self._drafts, self._outliers)
        follow_conventions(self._root)
        try:
            self.schema = self._built({})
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

    def _built(self, guesses: Mapping[Draft, Options]) -> type[Schema]:
        schema = self._record(self._root, self._name, guesses)
        layout = schema.__compiled__.build().layout
        undecided = {field.path for field in layout.all_fields if has_rule(field, PaddedLabels)}
        # These have no ignore_index, so a -100 in them is an ordinary value.
        signed = [d for d in self._drafts if d.path in undecided and _reaches_ignored(d)]
        if signed:
            return self._built({**guesses, **{d: guesses.get(d, {}) | {"pad": 0} for d in signed}})
        return schema

    def _record(self, record: Draft, name: str, guesses: Mapping[Draft, Options]) -> type[Schema]:
        fields = {}
        for draft in record.fields or ():
            key = draft.path[-1]
            with declared_inside("fields", key):
                if draft.fields is None:
                    fields[key] = FieldSpec.of(_options(draft) | guesses.get(draft, {}))
                else:
                    nested = self._record(draft, name_from(key), guesses)
                    fields[key] = FieldSpec.of({**draft.options, "type": RECORD}, record=nested)
        ragged = {}
        for dim in self._dims:
            if (dim.owner or self._root) is record:
                is_nested = dim.outer is not None and dim.outer.owner is dim.owner
                per = dim.outer.name if dim.outer and is_nested else None
                ragged[dim.name] = RaggedSpec.of({"per": per})
        return derive(Schema, SchemaSpec(name=name, fields=fields, ragged=ragged))

    @cached_property
    def _guesses(self) -> dict[Draft, Options]:
        """The guesses that can be declared together."""
        made = {d: guess(d, self._drafts, self._dims, self._is_whole) for d in self._drafts}
        made = {draft: options for draft, options in made.items() if options}
        if self._can_declare(made):
            return made
        kept: dict[Draft, Options] = {}
        for draft, options in made.items():
            if self._can_declare(kept | {draft: options}):
                kept[draft] = options
        return kept

    def _can_declare(self, guesses: Mapping[Draft, Options]) -> bool:
        try:
            self._built(guesses)
        except DeclarationError:
            return False
        return True

    @cached_property
    def adopted(self) -> type[Schema]:
        """The schema with its guesses."""
        return self._built(self._guesses)

    def guesses(self) -> dict[str, Options]:
        """The guessed options of each field that has any, by its dotted name."""
        beside = ("type", "shape", "along")
        return {
            draft.name: {key: value for key, value in options.items() if key not in beside}
            for draft, options in self._guesses.items()
        }

    def outliers(self) -> list[str]:
        """A line for each way in which some samples differ from the schema."""
        lines = []
        for (name, reason), numbers in self._outliers.items():
            origins = list(dict.fromkeys(self._origins[number] for number in sorted(numbers)))
            first = [source.origin(at).index for source, at in origins[:FIRST_INDICES]]
            which = f"{counted(len(origins), 'sample')}: {listed(first, len(origins))}"
            lines.append(printable(f"{name or 'sample'}: {reason}, in {which}"))
        return lines

    def yaml(self, adopt: bool = False) -> str:
        """The schema file. Comments hold the guesses, or say which options were guessed."""
        with_guesses, guessed = as_data(self.adopted), self.guesses()
        document = styled(with_guesses if adopt else as_data(self.schema))
        header = [f"Inferred from {counted(self.samples, 'sample')} of {self.source.name}."]
        if self.many:
            header.append(_MANY)
        if guessed:
            header.append(_ADOPTED if adopt else _TO_ADOPT)
        document.yaml_set_start_comment("\n".join(map(printable, header)))
        for draft in self._guesses:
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


def _options(draft: Draft) -> Options:
    if draft.own_axes:
        return draft.options | {"shape": " ".join(draft.own_axes)}
    return dict(draft.options)


def _reaches_ignored(draft: Draft) -> bool:
    return any(seen.low is not None and seen.low <= IGNORED for seen in draft.seen.values())


def _sample_name(source: Reader) -> str:
    stem = source.name.removesuffix("Dataset")
    if stem[:1].isupper() and stem.isidentifier() and stem not in _CONTAINERS:
        return f"{stem}Sample"
    return "Sample"


def _holds_whole_arrays(dataset: object) -> bool:
    """Whether the dataset is bare arrays, as `X` or `(X, y)` is."""
    parts = dataset if isinstance(dataset, tuple) else [dataset]
    return all(hasattr(part, "__array__") for part in parts)


def follow_conventions(root: Draft) -> None:
    """Set the options that Hugging Face, torchvision and MONAI expect of fields like these."""
    drafts = list(root.walk())
    for record in [root, *drafts]:
        fields = {draft.path[-1]: draft for draft in record.fields or ()}
        if "input_ids" in fields and "labels" in fields:
            _pad_labels_as_ignored(fields["labels"], fields["input_ids"])
        if record.lengths and fields and not any(draft.seen for draft in record.walk()):
            record.options["collate"] = "list"  # messages stay as a chat template takes them
        is_nested = record is not root and not record.lengths and record.in_list is None
        if is_nested and _is_detector_target(fields):
            for draft in [record, *filter(image_axes, root.fields or ())]:
                draft.options["collate"] = "list"
    for draft in drafts:
        if draft.options.get("array_type") in _ON_A_CANVAS:
            _put_on_canvas(draft, drafts)
        elif draft.in_list and draft.options.get("array_type") == "MetaTensor":
            draft.in_list.options["collate"] = "list"


def _pad_labels_as_ignored(labels: Draft, tokens: Draft) -> None:
    """Give labels `ignore_index`, or a language model would learn token 0 for all padding."""
    if labels.axes and labels.axes == tokens.axes and labels.options["type"].startswith("int"):
        labels.options["ignore_index"] = IGNORED


def _is_detector_target(fields: dict[str, Draft]) -> bool:
    """Whether these are the fields of a detector's target.

    torchvision's detectors take a list of images, and a list of such dicts.
    """
    if any(draft.options.get("array_type") == "BoundingBoxes" for draft in fields.values()):
        return True
    return "labels" in fields and "boxes" in fields and fields["boxes"].rank == 2


def _put_on_canvas(draft: Draft, drafts: list[Draft]) -> None:
    """Declare the image that `BoundingBoxes` or `KeyPoints` lie in.

    Without an image the class cannot be declared, but a listed field keeps it all the same.
    """
    options, image = draft.options, canvas_for(draft, drafts)
    if options["array_type"] == "KeyPoints":
        options["points"] = "xy"
    if image is None or draft.in_list is not None:
        del options["array_type"]
    else:
        options["within"] = image.within
    in_listed = any("collate" in each.options and draft in each.walk() for each in drafts)
    if not in_listed:
        options["collate"] = "list"
