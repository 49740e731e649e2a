"""Which axes are fixed, which vary together, and what to call those."""

import re
from dataclasses import dataclass, field
from typing import Any

from typedata._infer.consensus import Draft, Outliers, commonest, is_image_shape, is_rare

DISAGREEING = 0.1
"""Two axes are one dim if they differ in at most this share of the samples that tell anything."""

_NAMES_BY_WORD = {
    "time": "audio wav wave waveform signal speech",
    "frames": "mel spectrogram spec frames video",
    "edges": "edge edges",
    "bonds": "bond bonds",
    "atoms": "atom atoms element elements",
    "nodes": "node nodes",
    "points": "point points",
    "words": "word words chars heads",
    "seq": "input token tokens ids text",
    "n": "box boxes bbox bboxes",
}


@dataclass(eq=False)
class Varying:
    """The axes that share one ragged dim."""

    sizes: dict[int, Any]
    members: list[tuple[Draft, int]] = field(default_factory=list)
    outer: "Varying | None" = None
    name: str = ""


def name_axes(drafts: list[Draft], outliers: Outliers) -> list[Varying]:
    """Fill in each draft's `axes`, and return the ragged dims."""
    dims: list[Varying] = []
    for draft in drafts:
        draft.axes = [""] * draft.rank
        own: list[Varying] = []
        for axis in range(draft.rank):
            sizes = _sizes(draft, axis)
            usual = commonest(sizes.values())
            odd = [position for position, size in sizes.items() if size != usual]
            nests = draft.depth and axis <= draft.depth
            if not nests and (is_rare(len(odd), len(sizes)) or _is_channel(draft, axis, sizes)):
                draft.axes[axis] = str(usual)
                converted = axis == 0 and "image_mode" in draft.options
                if odd and not converted:
                    outliers[draft.name, f"axis {axis} is not {usual}"] += odd
            elif draft.depth and not nests:
                draft.axes[axis] = "_"
            else:
                own.append(dim := _dim_for(draft, axis, sizes, dims, own))
                dim.members.append((draft, axis))
                if odd := [p for p, size in sizes.items() if dim.sizes.setdefault(p, size) != size]:
                    outliers[draft.name, f"a size unlike that of {dim.members[0][0].name}"] += odd
    keys = {draft.path[-1] for draft in drafts if len(draft.path) == 1}
    for dim in dims:
        taken = {other.name for other in dims}
        dim.name = next(n for n in _names(dim) if n not in taken and f"{n}_lengths" not in keys)
        for draft, axis in dim.members:
            draft.axes[axis] = dim.name
    return dims


def _sizes(draft: Draft, axis: int) -> dict[int, Any]:
    """An empty list gives the size of the first axis only."""
    if 0 < axis <= draft.depth:
        return {position: value.sizes_on(axis) for position, value in draft.seen.items()}
    return {p: value.shape[axis] for p, value in draft.seen.items() if axis < len(value.shape)}


def image_axes(draft: Draft) -> tuple[int, ...]:
    """Those of the channels, the height and the width, if this looks like an image."""
    shapes = [value.shape for value in draft.seen.values() if len(value.shape) == 3]
    if draft.depth or draft.rank != 3 or not commonest(map(is_image_shape, shapes)):
        return ()
    for axes in ((0, 1, 2), (2, 0, 1)):
        sizes = [shape[axes[0]] for shape in shapes]
        usual = commonest(sizes)
        if usual in (1, 3, 4) and sizes.count(usual) > len(sizes) / 2:
            return axes
    return ()


def _is_channel(draft: Draft, axis: int, sizes: dict[int, Any]) -> bool:
    """Grey among colour, or stereo among mono, is a fault however common: it must not be padded."""
    if image_axes(draft)[:1] == (axis,):
        return is_rare(sum(size not in (1, 3, 4) for size in sizes.values()), len(sizes))
    is_audio = draft.rank == 2 and _name_by_words(draft) == "time"
    return is_audio and set(sizes.values()) == {1, 2}


def _dim_for(
    draft: Draft, axis: int, sizes: dict[int, Any], dims: list[Varying], own: list[Varying]
) -> Varying:
    outer = own[-1] if 0 < axis <= draft.depth else None
    # Square images have a height and a width all the same; an adjacency matrix has one dim twice.
    candidates = [dim for dim in dims if dim not in own] + ([] if image_axes(draft) else own)
    for dim in candidates:
        if dim.outer is outer and _agree(dim.sizes, sizes):
            return dim
    dims.append(Varying(dict(sizes), outer=outer))
    return dims[-1]


def _agree(ours: dict[int, Any], theirs: dict[int, Any]) -> bool:
    pairs = [(size, theirs[position]) for position, size in ours.items() if position in theirs]
    if not pairs:
        return False
    # Two axes that mostly have one size agree there by chance.
    usual = commonest(first for first, _ in pairs)
    telling = [pair for pair in pairs if pair != (usual, usual)]
    return sum(first != second for first, second in telling) <= DISAGREEING * len(telling)


def words_of(draft: Draft) -> list[str]:
    return re.findall(r"[a-z]+", re.sub(r"(?<=[a-z])(?=[A-Z])", "_", draft.path[-1]).lower())


def _name_by_words(draft: Draft) -> str | None:
    words = set(words_of(draft))
    return next((name for name, text in _NAMES_BY_WORD.items() if words & {*text.split()}), None)


def _names(dim: Varying) -> list[str]:
    """Names for a dim, the best first."""
    found: list[str] = []
    for draft, axis in dim.members:
        if axis in (image := image_axes(draft))[1:]:
            found.insert(0, "h" if axis == image[1] else "w")
        elif dim.outer is None and (name := _name_by_words(draft)):
            found.append(name)
    draft, _ = dim.members[0]
    stem = "_".join(words_of(draft)) or "item"
    if len(draft.path) > 1 and re.fullmatch(r"[a-z]\w*", draft.path[-2], re.ASCII):
        found += [f"{draft.path[-2]}_{name}" for name in found]
    found = [*found, *(f"{stem}_{name}" for name in found if name in ("h", "w")), f"{stem}_len"]
    found = [stem, *found] if dim.outer else found
    return [*found, *(f"{stem}_len{number}" for number in range(2, 1000))]
