"""Which axes are fixed, which vary together, and what to call those."""

import re
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from typedata._audit.infer.consensus import (
    Draft,
    Outliers,
    commonest,
    is_image_shape,
    is_rare,
    words_of,
)

DISAGREEING = 0.1
"""The greatest share of the telling samples in which two axes of one dim may differ."""

LEAST_VOTERS = 10
"""The fewest samples among which one size can be called the usual one."""
SMALL_COUNT = 4
"""The greatest size that most samples may share only because they count few things."""

AUDIO = {"audio", "wav", "wave", "waveform", "signal", "speech"}
_NAMES_BY_WORD = {
    "time": " ".join(AUDIO),
    "frames": "mel spectrogram spec frames video",
    "edges": "edge edges",
    "bonds": "bond bonds",
    "atoms": "atom atoms element elements",
    "nodes": "node nodes",
    "points": "point points",
    "words": "word words chars heads",
    "seq": "input token tokens ids text",
    "turns": "messages conversation conversations",
    "n": "box boxes bbox bboxes objects annotations people keypoints",
}
POINTS = {"keypoints", "keypoint", "kpts", "landmarks", "joints", "polygon", "polygons"}


Sizes = dict[int, Any]
"""An axis's size, by the sample's position. Where it varies inside a sample, a tuple of sizes."""


class ImageAxes(NamedTuple):
    """The positions of an image's three axes in its shape."""

    channels: int
    height: int
    width: int


@dataclass(eq=False)
class RaggedDim:
    """The axes that share one ragged dim."""

    first: Draft
    sizes: Sizes
    members: list[tuple[Draft, int]] = field(default_factory=list)
    outer: "RaggedDim | None" = None
    name: str = ""
    lists: list[Draft] = field(default_factory=list)
    """The lists that go `along` the dim."""
    owner: Draft | None = None
    """The list of records in which the dim varies from item to item."""
    shifted: list[tuple[Draft, int, int]] = field(default_factory=list)
    """The axes that are one longer or shorter than the dim, each with that difference."""


def name_axes(drafts: list[Draft], outliers: Outliers) -> list[RaggedDim]:
    """Fill in each draft's `axes`, and return the ragged dims."""
    dims: list[RaggedDim] = []
    for draft in drafts:
        if draft.lengths and draft.fields:
            _join_list(draft, dims, outliers)
        elif "views" not in draft.options:
            _sort_axes(draft, dims, outliers)
    for draft in drafts:
        if not draft.fields and len(set(draft.lengths.values())) > 1:
            _join_list(draft, dims, outliers)
    dims = list(filter(_is_needed, dims))
    keys = {draft.path[-1] for draft in drafts if len(draft.path) == 1}
    taken: set[str] = set()
    for dim in dims:
        names = _names_for(dim)
        dim.name = next(n for n in names if n not in taken and f"{n}_lengths" not in keys)
        taken.add(dim.name)
        for draft, axis in dim.members:
            draft.axes[axis] = dim.name
        for draft, axis, shift in dim.shifted:
            draft.axes[axis] = f"{dim.name}{shift:+}"
        for draft in dim.lists:
            draft.options["along"] = dim.name
    return dims


def _is_needed(dim: RaggedDim) -> bool:
    """A list of text that shares no length needs no dim, unless edges may index it."""
    if dim.members or len(dim.lists) > 1 or dim.lists[0].fields:
        return True
    return _name_by_words(dim.lists[0]) in ("atoms", "nodes")


def _join_list(draft: Draft, dims: list[RaggedDim], outliers: Outliers) -> None:
    dim = _dim_for(draft, 0, draft.lengths, dims, [])
    dim.lists.append(draft)
    _note_sizes(dim, draft, draft.lengths, outliers)


def _sort_axes(draft: Draft, dims: list[RaggedDim], outliers: Outliers) -> None:
    """Give each fixed axis its size, and make each other one a member of a dim in `dims`."""
    draft.axes = [""] * draft.rank
    own: list[RaggedDim] = []
    for axis in range(draft.rank):
        if axis == 0 and draft.in_list is not None:
            own += [dim for dim in dims if draft.in_list in dim.lists]
            own[0].members.append((draft, axis))
            continue
        sizes = _sizes(draft, axis)
        if axis and draft.holds_arrays and (size := _size_of_all_items(draft, axis, sizes)):
            draft.axes[axis] = str(size)
            odd = [at for at, each in sizes.items() if set(each) - {size}]
            if odd and "image_mode" not in draft.options:
                outliers[draft.name, f"axis {axis} is not {size}"] += odd
            continue
        usual = commonest(sizes.values())
        odd = [position for position, size in sizes.items() if size != usual]
        is_nesting = draft.depth > 0 and (axis == 0 or draft.varies_inside(axis))
        if not is_nesting and _is_fixed(draft, axis, sizes, usual):
            draft.axes[axis] = str(usual)
            is_converted = axis == draft.rank - 3 and "image_mode" in draft.options
            if odd and not is_converted:
                outliers[draft.name, f"axis {axis} is not {usual}"] += odd
        elif draft.depth and not is_nesting:  # no ragged axis may follow a dim with per
            draft.axes[axis] = "_"
        elif not is_nesting and (near := _off_by_one(draft, sizes, dims)):
            near[0].shifted.append((draft, axis, near[1]))
        else:
            dim = _dim_for(draft, axis, sizes, dims, own)
            own.append(dim)
            dim.members.append((draft, axis))
            _note_sizes(dim, draft, sizes, outliers)


def _size_of_all_items(draft: Draft, axis: int, sizes: Sizes) -> int | None:
    """The one size that the arrays in a list have on an axis, or should have as their channels."""
    every = [size for each in sizes.values() for size in each]
    usual = commonest(every)
    is_channels = axis == _channel_axis_of_items(draft)
    others = [size for size in every if size != usual and not (is_channels and size <= 4)]
    return usual if is_rare(len(others), len(every)) else None


def _channel_axis_of_items(draft: Draft) -> int | None:
    """In a list of images, the axis on which most have the same 1, 3 or 4 channels."""
    shapes = [shape for value in draft.seen.values() for shape in value.item_shapes]
    if draft.rank != 4 or not commonest(map(is_image_shape, shapes)):
        return None
    shares = {}
    for axis in (1, 3):
        every = [size for each in _sizes(draft, axis).values() for size in each]
        shares[axis] = max(map(every.count, (1, 3, 4))) / max(len(every), 1)
    likeliest = max(shares, key=shares.__getitem__)
    return likeliest if shares[likeliest] >= 0.5 else None


def _off_by_one(draft: Draft, sizes: Sizes, dims: list[RaggedDim]) -> tuple[RaggedDim, int] | None:
    """The dim that an axis exceeds or trails by one, as states do actions, and which of the two.

    A tree has an edge less than it has nodes, but the next graph may have a ring.
    """
    for dim in dims:
        is_edges = {_name_by_words(dim.first), _name_by_words(draft)} & {"edges", "bonds"}
        if dim.outer or not dim.members or is_edges or image_axes(draft):
            continue
        gaps = [size - dim.sizes[at] for at, size in sizes.items() if at in dim.sizes]
        if len(gaps) < LEAST_VOTERS or abs(usual := commonest(gaps)) != 1:
            continue
        if is_rare(len(gaps) - gaps.count(usual), len(gaps)):
            return dim, usual
    return None


def _is_fixed(draft: Draft, axis: int, sizes: Sizes, usual: int) -> bool:
    others = [size for size in sizes.values() if size != usual]
    if others and not usual:  # or every sample that holds anything would be bad
        return False
    if is_rare(len(others), len(sizes)) or _is_channel(draft, axis, sizes):
        return True
    # Most images have one object, or none, and yet it is no fault to have more.
    counts_things = usual <= 1 or (usual <= SMALL_COUNT and len(set(others)) > 1)
    if (axis == 0 and counts_things) or len(sizes) < LEAST_VOTERS:
        return False
    return draft.tolerance.overrules(2 * len(others) < len(sizes))


def _note_sizes(dim: RaggedDim, draft: Draft, sizes: Sizes, outliers: Outliers) -> None:
    for position, size in sizes.items():
        if dim.sizes.setdefault(position, size) != size:
            outliers[draft.name, f"a size unlike that of {dim.first.name}"].append(position)


def _sizes(draft: Draft, axis: int) -> Sizes:
    """Each sample's size on `axis`. An empty list gives the size of the first axis only."""
    if axis and draft.holds_arrays:
        items = {position: value.item_shapes for position, value in draft.seen.items()}
        return {
            position: tuple(shape[axis - 1] for shape in shapes if axis <= len(shape))
            for position, shapes in items.items()
        }
    if draft.varies_inside(axis):
        return {position: value.sizes_on(axis) for position, value in draft.seen.items()}
    shapes = {position: value.shape for position, value in draft.seen.items()}
    return {position: shape[axis] for position, shape in shapes.items() if axis < len(shape)}


def image_axes(draft: Draft) -> ImageAxes | None:
    """The axes of an image, with its channels first or last. `None` if this looks like none."""
    shapes = [value.shape for value in draft.seen.values() if len(value.shape) == 3]
    if draft.depth or draft.rank != 3 or draft.in_list or draft.words & POINTS:
        return None
    if "views" in draft.options or not commonest(map(is_image_shape, shapes)):
        return None
    for axes in (ImageAxes(0, 1, 2), ImageAxes(2, 0, 1)):
        sizes = [shape[axes.channels] for shape in shapes]
        usual = commonest(sizes)
        if usual in (1, 3, 4) and sizes.count(usual) > len(sizes) / 2:
            return axes
    return None


def is_video(draft: Draft) -> bool:
    """Whether a field looks like frames in colour, with the channels on any usual axis."""
    if draft.depth or len(draft.axes) != 4 or draft.words & POINTS:
        return False
    return "3" in (draft.axes[0], draft.axes[1], draft.axes[3])


def _is_channel(draft: Draft, axis: int, sizes: Sizes) -> bool:
    """Whether `axis` counts the channels of an image or of audio.

    Grey among colour, or stereo among mono, is a fault however common: it must not be padded.
    """
    image = image_axes(draft)
    if image is not None and axis == image.channels:
        return is_rare(sum(size not in (1, 3, 4) for size in sizes.values()), len(sizes))
    is_audio = draft.rank == 2 and _name_by_words(draft) == "time"
    return is_audio and set(sizes.values()) == {1, 2}


def _dim_for(
    draft: Draft, axis: int, sizes: Sizes, dims: list[RaggedDim], own: list[RaggedDim]
) -> RaggedDim:
    """The dim that has these sizes, or else a new one. `own` are those of the earlier axes."""
    outer = owner = None
    if draft.varies_inside(axis):
        outer, owner = own[0 if draft.holds_arrays else -1], draft.in_list
    candidates = [dim for dim in dims if dim not in own]
    # Square images have a height and a width all the same; an adjacency matrix has one dim twice.
    if image_axes(draft) is None and not (draft.holds_arrays or "image_mode" in draft.options):
        candidates += own
    for dim in candidates:
        if dim.outer is outer and dim.owner is owner and _agree(dim, draft, sizes):
            return dim
    dims.append(RaggedDim(draft, dict(sizes), outer=outer, owner=owner))
    return dims[-1]


def _agree(dim: RaggedDim, draft: Draft, sizes: Sizes) -> bool:
    pairs = [(size, sizes[position]) for position, size in dim.sizes.items() if position in sizes]
    if not pairs:
        return False
    # Two axes that mostly have one size agree there by chance.
    usual = commonest(first for first, _ in pairs)
    telling = [pair for pair in pairs if pair != (usual, usual)]
    differing = sum(first != second for first, second in telling)
    if differing <= DISAGREEING * len(telling):
        return bool(telling)
    # A molecule with one ring has as many bonds as atoms.
    is_edges = [_name_by_words(each) in ("edges", "bonds") for each in (dim.first, draft)]
    if is_edges[0] != is_edges[1] or len(telling) < LEAST_VOTERS:
        return False
    return draft.tolerance.overrules(2 * differing < len(telling))


def _name_by_words(draft: Draft) -> str | None:
    if "sample_rate" in draft.options:
        return "time"
    words = draft.words
    return next((name for name, text in _NAMES_BY_WORD.items() if words & {*text.split()}), None)


def _side_of_image(draft: Draft, axis: int) -> str | None:
    """The name `h` or `w`, if an axis is that side of an image, or of each image in a list."""
    image = image_axes(draft)
    if image is None and (draft.holds_arrays or "image_mode" in draft.options):
        last = draft.rank - 1 - (draft.rank == 4 and draft.axes[-1] in ("1", "3", "4"))
        image = ImageAxes(-1, last - 1, last)
    if image is None:
        return None
    return {image.height: "h", image.width: "w"}.get(axis)


def _names_for(dim: RaggedDim) -> list[str]:
    """Names for a dim, the best first."""
    names = list(filter(None, map(_name_by_words, dim.lists)))
    for draft, axis in dim.members:
        if side := _side_of_image(draft, axis):
            names.insert(0, side)
        elif draft.holds_arrays and axis == 0:
            names.append("n")
        elif dim.outer is None and (name := _name_by_words(draft)):
            names.append(name)

    # Where those are taken, they are told apart by the first field's record or by its key.
    *records, _ = dim.first.path
    if records and re.fullmatch(r"[a-z]\w*", records[-1], re.ASCII):
        names += [f"{records[-1]}_{name}" for name in names]
    stem = "_".join(words_of(dim.first.path[-1])) or "item"
    names += [f"{stem}_{name}" for name in names if name in ("h", "w")]
    if dim.outer and not dim.first.holds_arrays:
        names.insert(0, stem)
    return [*names, f"{stem}_len", *(f"{stem}_len{number}" for number in range(2, 1000))]
