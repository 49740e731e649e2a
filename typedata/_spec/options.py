"""What every check of a declaration shares."""

from typedata._errors import DeclarationError

COMPUTED = ("mask_of", "lengths_of", "positions_of", "offsets_of", "segments_of", "max_length_of")


def require(holds: object, option: str, message: str) -> None:
    """Raise a `DeclarationError` about `option` unless `holds` is true."""
    if not holds:
        raise DeclarationError(message, option)
