"""From what was seen of the samples to a schema, with its guesses and without."""

from collections import defaultdict
from collections.abc import Mapping
from functools import cached_property

from typedata._audit.infer.consensus import Draft, Outliers, Tolerance, draft_record
from typedata._audit.infer.coordinates import canvas_for
from typedata._audit.infer.dims import image_axes, name_axes
from typedata._audit.infer.guesses import Options, guess
from typedata._audit.infer.observe import SeenRecord
from typedata._check.rules import has_rule
from typedata._check.rules.padded_labels import IGNORED, PaddedLabels
from typedata._schema.errors import DeclarationError
from typedata._schema.files.load import name_from
from typedata._schema.schema import Schema, derive
from typedata._schema.spec.models import RECORD, FieldSpec, RaggedSpec, SchemaSpec
from typedata._schema.variants import declared_inside

_ON_A_CANVAS = ("BoundingBoxes", "KeyPoints")


class Drafted:
    """The fields and dims that some records have, at one tolerance for odd samples."""

    def __init__(
        self, name: str, records: dict[int, SeenRecord], tolerance: Tolerance, is_whole: bool
    ) -> None:
        """Draft the fields. `is_whole` says that the records are all of the dataset's."""
        self._name, self._is_whole = name, is_whole
        self.outliers: Outliers = defaultdict(list)
        self.root = Draft((), tolerance)
        self.root.fields = draft_record(self.root, records, self.outliers)
        self._drafts = list(self.root.walk())
        self._dims = name_axes(self._drafts, self.outliers)
        follow_conventions(self.root)

    @cached_property
    def schema(self) -> type[Schema]:
        """The schema without guesses."""
        return self._built({})

    def _built(self, guesses: Mapping[Draft, Options]) -> type[Schema]:
        schema = self._record(self.root, self._name, guesses)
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
            if (dim.owner or self.root) is record:
                is_nested = dim.outer is not None and dim.outer.owner is dim.owner
                per = dim.outer.name if dim.outer and is_nested else None
                ragged[dim.name] = RaggedSpec.of({"per": per})
        return derive(Schema, SchemaSpec(name=name, fields=fields, ragged=ragged))

    @cached_property
    def guessed(self) -> dict[Draft, Options]:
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
        return self._built(self.guessed)

    def guesses(self) -> dict[str, Options]:
        """The guessed options of each field that has any, by its dotted name."""
        beside = ("type", "shape", "along", "finite")
        return {
            draft.name: {key: value for key, value in options.items() if key not in beside}
            for draft, options in self.guessed.items()
        }


def _options(draft: Draft) -> Options:
    if draft.own_axes:
        return draft.options | {"shape": " ".join(draft.own_axes)}
    return dict(draft.options)


def _reaches_ignored(draft: Draft) -> bool:
    return any(seen.low is not None and seen.low <= IGNORED for seen in draft.seen.values())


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
