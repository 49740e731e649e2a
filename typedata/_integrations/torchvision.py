"""torchvision's tensor subclasses, known by their attributes."""


def box_format_of(boxes: object) -> str | None:
    """The format that `BoundingBoxes` carry, in lower case, or `None` for any other tensor."""
    found = getattr(boxes, "format", None)
    if found is None:
        return None
    return str(getattr(found, "name", found)).lower()
