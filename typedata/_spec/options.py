"""What is wrong with one field's options, whatever the rest of the schema says."""

from typing import Any

from typedata._errors import DeclarationError, suggest
from typedata._spec import dtypes
from typedata._spec.shapes import parse_shape

COMPUTED = ("mask_of", "lengths_of", "positions_of")
_BANDS = {"1": 1, "L": 1, "P": 1, "I": 1, "F": 1, "I;16": 1, "LA": 2, "RGBA": 4, "CMYK": 4}
_BANDS |= {"RGB": 3, "YCbCr": 3, "HSV": 3}


def require(holds: Any, option: str, message: str) -> None:
    if not holds:
        raise DeclarationError(message, option)


def check_options(spec: Any) -> None:
    """Raise a `DeclarationError` if a `FieldSpec` has no meaning."""
    is_tensor = spec.type in dtypes.MEMBERS
    require(is_tensor or spec.shape is None, "shape", f"a {spec.type} has no shape")
    for name in ("shape", "within", "index_into", *COMPUTED):
        try:
            parse_shape(getattr(spec, name) or "")
        except DeclarationError as error:
            raise error.inside(name) from None
    _check_options_apply(spec)
    if spec.dtypes and not spec.computed:
        _check_values(spec)
    if spec.kind == "tensor":
        _check_boxes(spec)
    if spec.image_mode is not None:
        _check_image(spec, spec.image_mode)


def _check_options_apply(spec: Any) -> None:
    allowed = {"type", "shape", "doc"}
    if spec.computed:
        subject = "a computed field"
        allowed.add(spec.computed)
        require(len(spec.dtypes) == 1, "type", "a computed field needs one exact dtype")
        require(not spec.checks, "type", "a computed field takes no checks")
    else:
        subject = "a record" if spec.kind == "record" else f"a field of type {spec.notation}"
        allowed |= {"optional", "default", "collate"}
        kinds = set(map(dtypes.kind_of, spec.dtypes))
        if kinds:
            allowed |= {"pad", "cast", "finite"}
        if kinds & {"integer", "float"} and "complex" not in kinds:
            allowed |= {"min", "max", "ignore_index"}
        if kinds == {"integer"}:
            allowed |= {"classes", "index_into"}
        if spec.kind == "tensor":
            allowed |= {"ignore_first", "image_mode", "boxes", "within", "normalized", "repair"}
    for name in spec.options():
        require(name in allowed, name, f"{name} has no meaning for {subject}")


def _check_values(spec: Any) -> None:
    count = spec.class_count
    needs = {"pad": spec.pad, "ignore_index": spec.ignore_index, "classes": count and count - 1}
    for name, value in needs.items():
        require(
            value is None or any(dtypes.fits(value, dtype) for dtype in spec.dtypes),
            name,
            f"{name}={count if name == 'classes' else value} does not fit {spec.type}. "
            "Choose another value or a wider dtype",
        )
    for name in ("min", "max"):
        bound = getattr(spec, name) or 0
        require(bound == bound, name, f"{name} cannot be NaN")
        require(dtypes.fits(bound, "float64"), name, f"{name} is beyond every dtype")
    least, greatest = zip(*map(dtypes.range_of, spec.dtypes), strict=True)
    require((spec.min or 0) <= max(greatest), "min", f"no {spec.type} is at least {spec.min}")
    require((spec.max or 0) >= min(least), "max", f"no {spec.type} is at most {spec.max}")
    if spec.min is not None and spec.max is not None:
        require(spec.min <= spec.max, "min", f"min {spec.min} is above max {spec.max}")
    if isinstance(spec.classes, tuple):
        require(count, "classes", "classes needs at least one name")
        require(len(set(spec.classes)) == count, "classes", "classes repeats a name")
    require(
        not spec.ignore_first or spec.ignore_index is not None,
        "ignore_first",
        "ignore_first needs an ignore_index to write",
    )
    require(
        spec.index_into is None or len(spec.index_into.split()) == 1,
        "index_into",
        "index_into names one dim",
    )


def _check_image(spec: Any, mode: str) -> None:
    require(mode in _BANDS, "image_mode", f"unknown image_mode. {suggest(mode, _BANDS)}")
    axes, bands = parse_shape(spec.shape or ""), _BANDS[mode]
    first = axes[0].formula if len(axes) == 3 else None
    fits = len(axes) == 3 and (first == bands or not isinstance(first, int))
    fits |= (len(axes) == 2 and bands == 1) or any(axis.variadic for axis in axes)
    fits &= len(axes) < 3 or first == bands or axes[-1].formula != bands
    message = f"image_mode={mode!r} puts the channels first, in a shape such as '{bands} h w'"
    require(fits, "image_mode", message)


def _check_boxes(spec: Any) -> None:
    axes = parse_shape(spec.shape or "")
    if spec.boxes is None:
        for name in ("within", "normalized", "repair"):
            require(not getattr(spec, name), name, f"{name} needs a box format, as boxes='xyxy'")
        return
    require(axes and axes[-1].formula == 4, "boxes", "boxes need a last axis of 4, as in 'n 4'")
    kinds = set(map(dtypes.kind_of, spec.dtypes))
    require(kinds <= {"integer", "float"}, "boxes", f"boxes cannot be {spec.type}")
    require(spec.finite, "finite", "boxes must be finite")
    require(
        spec.within is None or len(spec.within.split()) == 2,
        "within",
        "within names the height and the width, as in 'h w'",
    )
    if spec.normalized or (spec.repair and spec.boxes == "cxcywh"):
        require(kinds == {"float"}, "type", "these boxes hold fractions: use a float dtype")
    if spec.repair:
        require(len(axes) == 2, "repair", "repair drops rows, so it needs a shape like 'n 4'")
