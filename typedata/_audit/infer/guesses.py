"""Options that the data suggests but cannot prove. They count only if they are adopted."""

import itertools
import math
from collections import Counter
from collections.abc import Iterator
from typing import Any

from typedata._audit.infer.consensus import LABELS, Draft, is_rare
from typedata._audit.infer.coordinates import BOXES, MASKS, guess_coordinates
from typedata._audit.infer.dims import POINTS, RaggedDim, image_axes, is_video
from typedata._audit.infer.observe import MOST_NAMES, VOID, SeenNumbers
from typedata._check.rules.padded_labels import IGNORED
from typedata._schema.spec.dtypes import kind_of

MOST_CLASSES = 100_000
MOST_CLASSES_BESIDE_VOID = 200
REFERENCE_SAMPLES = 3
"""How many samples must have the last class for the count to be known from part of a dataset."""

LEAST_CLASS_SHARE = 0.1
"""The size of a target's rarer classes, as a share of the mean, below which it is a count."""
MOST_UNLABELLED = 0.25
"""The share of -1 beside 0 and 1 from which it is a class, as in a sentiment."""

_TARGETS = {"target", "targets", "y"}
_CLASSES = {*LABELS, *_TARGETS, "upos", "digit"}
_NODES = {"x", "node", "nodes", "atom", "atoms", "elements", "pos", "z"}
_HEADS = {"head", "heads"}
_INDICES = {"index", "indices", "edge", "edges", *_HEADS}

Options = dict[str, Any]


def guess(draft: Draft, drafts: list[Draft], dims: list[RaggedDim], is_whole: bool) -> Options:
    """The options that a field's values suggest. `is_whole` says that every sample was seen."""
    if draft.names:
        return _named_classes(draft, is_whole)
    if _has_gaps(draft):
        return {"finite": True, "missing": math.nan}
    seen = {position: value for position, value in draft.seen.items() if value.low is not None}
    if not seen or draft.options.keys() & {"views", "boxes", "points", "missing"}:
        return {}
    if coordinates := guess_coordinates(draft, drafts):
        return coordinates
    field = _Evidence(draft, seen)
    if field.kind == "float":
        return field.pixel_range()
    if mask := field.mask(dims):
        return mask
    may_be_ids = field.kind == "integer" and field.words & (_INDICES | _CLASSES | MASKS)
    if not may_be_ids or not field.are_ids():
        return {}
    options = field.indices(drafts, dims) or field.classes_beside_void() or field.classes(is_whole)
    if options and field.marks_missing_ids():
        return options | {"ignore_index": -1}
    return options


def _has_gaps(draft: Draft) -> bool:
    """Whether the NaN in a number or a series look like gaps. inf is never one."""
    is_series = draft.rank <= 2 and not draft.words & (BOXES | POINTS)
    if draft.options.get("finite", True) or not is_series:
        return False
    return is_rare(sum(value.has_inf for value in draft.seen.values()), len(draft.seen))


def _named_classes(draft: Draft, is_whole: bool) -> Options:
    if not draft.words & _CLASSES or None in draft.names.values():
        return {}
    counts = Counter(name for names in draft.names.values() for name in names or ())
    repeat = len(counts) <= min(MOST_NAMES, counts.total() / 2)
    if len(counts) < 2 or not repeat or not (is_whole or min(counts.values()) >= REFERENCE_SAMPLES):
        return {}
    if draft.options["type"] == "str":
        return {"type": "int", "classes": sorted(counts)}
    if draft.options["type"] != "list[str]" or "along" not in draft.options:
        return {}
    tensor = {"type": "int64", "shape": draft.options["along"], "along": None}
    return tensor | {"classes": sorted(counts), "ignore_index": IGNORED}


class _Evidence:
    """A numeric field's name and values. Each method gives the options that they suggest."""

    def __init__(self, draft: Draft, seen: dict[int, SeenNumbers]) -> None:
        self.draft = draft
        self.seen = seen
        self.words = draft.words
        self.kind = kind_of(draft.options["type"])
        self.low = min(value.low for value in seen.values())
        self.high = max(value.high for value in seen.values())

    def is_common(self, marks: list[bool]) -> bool:
        return not self.draft.tolerance.is_fault(sum(marks), len(marks))

    def marks_missing_ids(self) -> bool:
        """Whether -1 is an ordinary value here, and no fault."""
        marks = [value.negative for value in self.seen.values()]
        highs = {value.high for value in self.seen.values()}
        is_sign = highs == {-1, 1} or (self.high == 1 and sum(marks) > MOST_UNLABELLED * len(marks))
        if is_sign and not self.draft.rank:
            return not is_rare(sum(marks), len(marks))
        return self.is_common(marks)

    def are_ids(self) -> bool:
        """Whether the values are ids: they count from 0, and -1 may mark a missing one."""
        return not self.is_common([each.negative and each.low != -1 for each in self.seen.values()])

    def pixel_range(self) -> Options:
        outside = [value.low < 0 or value.high > 1 for value in self.seen.values()]
        has_pixels = image_axes(self.draft) or is_video(self.draft)
        if has_pixels and self.low < self.high and not self.is_common(outside):
            return {"min": 0, "max": 1}
        return {}

    def mask(self, dims: list[RaggedDim]) -> Options:
        if "mask" in self.words and self.low == self.high == 1 and not self.draft.in_list:
            for dim in dims:
                if self.draft.axes == [dim.name] and len(dim.members) > 1:
                    return {"mask_of": dim.name}
        return {}

    def indices(self, drafts: list[Draft], dims: list[RaggedDim]) -> Options:
        if not self.words & _INDICES or self.draft.rank == 0:
            return {}
        # A word's head is a word, but an edge's ends are no edges.
        dims = [
            dim
            for dim in dims
            if not dim.outer and (dim.name not in self.draft.axes or self.words & _HEADS)
        ]
        if sides := self._two_sides(dims):
            return {"index_into": sides}
        highs = {at: each.high for at, each in self.seen.items()}
        for dim in self._holding(highs, dims):
            return {"index_into": dim.name}
        return self._into_nodes(drafts)

    def _into_nodes(self, drafts: list[Draft]) -> Options:
        """For a strict schema, the bounds of a graph's edges, however many graphs break them."""
        axes = self.draft.own_axes
        is_named = self.words - {"index", "indices", "list"} in ({"edge"}, {"edges"})
        if not is_named or len(axes) != 2 or "2" not in axes:
            return {}
        beside = [each for each in drafts if each.path[:-1] == self.draft.path[:-1]]
        of_nodes = [each for each in beside if each.words & _NODES]
        counts = {each.options.get("along") or "".join(each.axes[:1]) for each in of_nodes}
        counts -= {"", "_", *axes}
        if len(counts) != 1:
            return {}
        [nodes] = counts
        if not self.draft.tolerance.overrules(not nodes.isdigit() or self.high >= int(nodes)):
            return {}
        if nodes.isdigit():
            return {"min": 0, "max": int(nodes) - 1}
        return {"index_into": nodes}

    def _holding(self, highs: dict[int, int], dims: list[RaggedDim]) -> Iterator[RaggedDim]:
        """The dims that have room for each sample's greatest index."""
        for dim in dims:
            if not self.is_common([high >= dim.sizes.get(at, 0) for at, high in highs.items()]):
                yield dim

    def _two_sides(self, dims: list[RaggedDim]) -> str | None:
        """The dims of bipartite edges: for each row the smallest that holds it, if these differ."""
        rows = {at: each.row_highs for at, each in self.seen.items() if each.row_highs}
        if not rows or self.draft.rank != 2 or self.draft.axes[0] != "2":
            return None
        sides = []
        for side in range(2):
            holding = list(self._holding({at: highs[side] for at, highs in rows.items()}, dims))
            if not holding:
                return None
            sides.append(min(holding, key=lambda dim: sum(dim.sizes.values())).name)
        if sides[0] == sides[1]:
            return None
        return " ".join(sides)

    def classes_beside_void(self) -> Options:
        if not self.words & (_CLASSES | MASKS) or self.low < 0 or self.high != VOID:
            return {}
        highest = max(map(_highest_class, self.seen.values()))
        if 0 < highest < MOST_CLASSES_BESIDE_VOID:
            return {"classes": highest + 1, "ignore_index": VOID}
        return {}

    def classes(self, is_whole: bool) -> Options:
        if not self.words & _CLASSES or not max(self.low, 0) < self.high < MOST_CLASSES:
            return {}
        if self.words & _CLASSES <= _TARGETS and self._may_be_counts():
            return {}
        if (count := self._classes_below_strays()) is not None:
            return {"classes": count}
        with_highest = sum(value.high == self.high for value in self.seen.values())
        if is_whole or with_highest >= REFERENCE_SAMPLES:
            return {"classes": self.high + 1}
        return {}

    def _may_be_counts(self) -> bool:
        """Whether single values have the gaps or the thin tail that counts have, and ids lack."""
        if self.draft.rank:
            return False
        counts = Counter(value.high for value in self.seen.values() if value.high >= 0)
        has_gaps = len(counts) < self.high
        # One rare class is no tail.
        second_rarest = sorted(counts.values())[:2][-1]
        return has_gaps or second_rarest < LEAST_CLASS_SHARE * counts.total() / len(counts)

    def _classes_below_strays(self) -> int | None:
        """The count of classes, if labels fill a range from 0 or 1 and a rare few lie far above."""
        if self.draft.rank:
            return None
        labels = [value.high for value in self.seen.values()]
        present = set(labels)
        count = next(number for number in itertools.count(1) if number not in present)
        strays = [label for label in labels if label >= count]
        if count > 1 and strays and is_rare(len(strays), len(labels)) and min(strays) > 2 * count:
            return count
        return None


def _highest_class(value: SeenNumbers) -> float:
    if value.high_but_void is None:
        return value.high
    return value.high_but_void
