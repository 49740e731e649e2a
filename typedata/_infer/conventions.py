"""Options that follow from how a library takes its batches, and from no single field's values."""

from typedata._infer.consensus import Draft
from typedata._infer.coordinates import canvas_for
from typedata._infer.dims import image_axes
from typedata._rules.padded_labels import IGNORED

_ON_A_CANVAS = ("BoundingBoxes", "KeyPoints")


def follow_conventions(root: Draft) -> None:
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
    """Or a language model would learn to predict token 0 for all padding."""
    if labels.axes and labels.axes == tokens.axes and labels.options["type"].startswith("int"):
        labels.options["ignore_index"] = IGNORED


def _is_detector_target(fields: dict[str, Draft]) -> bool:
    """torchvision's detectors take a list of images, and a list of such dicts."""
    if any(draft.options.get("array_type") == "BoundingBoxes" for draft in fields.values()):
        return True
    return "labels" in fields and "boxes" in fields and fields["boxes"].rank == 2


def _put_on_canvas(draft: Draft, drafts: list[Draft]) -> None:
    """Without an image the class cannot be declared, but a listed field keeps it all the same."""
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
