"""Options that the data suggests but cannot prove. They are written as comments, never applied."""

from typedata._infer.consensus import Draft, is_rare
from typedata._infer.dims import RaggedDim, image_axes, words_of
from typedata._infer.observe import VOID, SeenNumbers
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
_HEADS = {"head", "heads"}
_INDICES = {"index", "indices", "edge", "edges", *_HEADS}


def guess(draft: Draft, drafts: list[Draft], dims: list[RaggedDim]) -> str | None:
    """Options as a file spells them, such as `classes: 20`."""
    seen = {position: value for position, value in draft.seen.items() if value.low is not None}
    if not seen:
        return None
    field = _Evidence(draft, seen)
    if boxes := field.boxes(drafts):
        return boxes
    if field.kind == "float":
        return field.pixel_range()
    if mask := field.mask(dims):
        return mask
    if field.kind == "integer" and (field.low >= 0 or field.low in IGNORED):
        return field.indices(dims) or field.classes_beside_void() or field.classes()
    return None


class _Evidence:
    """A numeric field's name and values. Each method gives the options that they suggest."""

    def __init__(self, draft: Draft, seen: dict[int, SeenNumbers]) -> None:
        self.draft = draft
        self.seen = seen
        self.words = set(words_of(draft))
        self.kind = kind_of(draft.options["type"])
        self.low = min(value.low for value in seen.values())
        self.high = max(value.high for value in seen.values())

    def boxes(self, drafts: list[Draft]) -> str | None:
        draft = self.draft
        if draft.axes[-1:] != ["4"] or draft.rank > 2:
            return None
        is_xyxy = is_rare(sum(not value.is_xyxy for value in self.seen.values()), len(self.seen))
        if not self.words & _BOXES and not (is_xyxy and draft.rank == 2):
            return None
        is_normalized = self.high <= 1
        if is_xyxy:
            box_format = "xyxy"
        elif is_normalized:
            box_format = "cxcywh"  # as YOLO has them
        else:
            box_format = "xywh"  # as COCO has them
        if is_normalized:
            return f"boxes: {box_format}, normalized: true"
        for other in drafts:
            if image := image_axes(other):
                canvas = f"{other.axes[image.height]} {other.axes[image.width]}"
                return f"boxes: {box_format}, within: {canvas}"
        return f"boxes: {box_format}"

    def pixel_range(self) -> str | None:
        if image_axes(self.draft) and 0 <= self.low < self.high <= 1:
            return "min: 0, max: 1"
        return None

    def mask(self, dims: list[RaggedDim]) -> str | None:
        if "mask" in self.words and self.low == self.high == 1:
            for dim in dims:
                if self.draft.axes == [dim.name] and len(dim.members) > 1:
                    return f"mask_of: {dim.name}"
        return None

    def indices(self, dims: list[RaggedDim]) -> str | None:
        if not self.words & _INDICES or self.draft.rank == 0:
            return None
        for dim in dims:
            # A word's head is a word, but an edge's ends are no edges.
            if dim.outer or (dim.name in self.draft.axes and not self.words & _HEADS):
                continue
            too_high = sum(
                value.high >= dim.sizes.get(position, 0) for position, value in self.seen.items()
            )
            if is_rare(too_high, len(self.seen)):
                return self._with_ignore_index(f"index_into: {dim.name}")
        return None

    def classes_beside_void(self) -> str | None:
        if not self.words & (_CLASSES | _MASKS) or self.low < 0 or self.high != VOID:
            return None
        highest = max(map(_highest_class, self.seen.values()))
        if 0 < highest < MOST_CLASSES_BESIDE_VOID:
            return f"classes: {highest + 1}, ignore_index: {VOID}"
        return None

    def classes(self) -> str | None:
        if self.words & _CLASSES and 0 < self.high < MOST_CLASSES:
            return self._with_ignore_index(f"classes: {self.high + 1}")
        return None

    def _with_ignore_index(self, options: str) -> str:
        if self.low < 0:
            return f"{options}, ignore_index: {self.low}"
        return options


def _highest_class(value: SeenNumbers) -> float:
    if value.high_but_void is None:
        return value.high
    return value.high_but_void
