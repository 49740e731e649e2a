"""Options that the data suggests but cannot prove. They are written as comments, never applied."""

from typedata._infer.consensus import Draft, is_rare
from typedata._infer.dims import Varying, image_axes, words_of
from typedata._infer.observe import VOID
from typedata._spec.dtypes import kind_of

MOST_CLASSES = 100_000
MOST_CLASSES_BESIDE_VOID = 200
IGNORED = (-100, -1)

_BOXES = {"box", "boxes", "bbox", "bboxes"}
_CLASSES = {
    *("label", "labels", "class", "classes", "category", "categories", "target", "targets"),
    *("tag", "tags", "upos", "digit", "y"),
}
_MASKS = {"mask", "segmentation"}
_INDICES = {"index", "indices", "edge", "edges", "head", "heads"}


def guess(draft: Draft, drafts: list[Draft], dims: list[Varying]) -> str | None:
    """Options as a file spells them, such as `classes: 20`."""
    seen = {position: value for position, value in draft.seen.items() if value.low is not None}
    if not seen:
        return None
    words, kind = set(words_of(draft)), kind_of(draft.options["type"])
    low, high = min(v.low for v in seen.values()), max(v.high for v in seen.values())
    is_xyxy = is_rare(sum(not value.corners for value in seen.values()), len(seen))
    if (
        draft.axes[-1:] == ["4"]
        and draft.rank <= 2
        and (words & _BOXES or (is_xyxy and draft.rank == 2))
    ):
        if high <= 1:
            return f"boxes: {'xyxy' if is_xyxy else 'cxcywh'}, normalized: true"
        frames = [
            [each.axes[a] for a in image_axes(each)[1:]] for each in drafts if image_axes(each)
        ]
        within = f", within: {' '.join(frames[0])}" if frames else ""
        return f"boxes: {'xyxy' if is_xyxy else 'xywh'}{within}"
    if kind == "float":
        return "min: 0, max: 1" if image_axes(draft) and 0 <= low < high <= 1 else None
    shared = [[dim.name] for dim in dims if len(dim.members) > 1]
    if "mask" in words and low == high == 1 and draft.axes in shared:
        return f"mask_of: {draft.axes[0]}"
    if kind != "integer" or not (low >= 0 or low in IGNORED):
        return None
    ignored = f", ignore_index: {low}" if low < 0 else ""
    for dim in dims if words & _INDICES and draft.rank else ():
        # A word's head is a word, but an edge's ends are no edges.
        if dim.outer or (dim.name in draft.axes and not words & {"head", "heads"}):
            continue
        if is_rare(sum(v.high >= dim.sizes.get(p, 0) for p, v in seen.items()), len(seen)):
            return f"index_into: {dim.name}{ignored}"
    if words & (_CLASSES | _MASKS) and low >= 0 and high == VOID:
        top = max(v.high if v.high_but_void is None else v.high_but_void for v in seen.values())
        if 0 < top < MOST_CLASSES_BESIDE_VOID:
            return f"classes: {top + 1}, ignore_index: {VOID}"
    if words & _CLASSES and 0 < high < MOST_CLASSES:
        return f"classes: {high + 1}{ignored}"
    return None
