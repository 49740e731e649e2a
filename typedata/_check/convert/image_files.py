"""Image files as arrays, for fields with `image_mode`. Pillow decodes, and `images` converts."""

from functools import cache, cached_property
from typing import Any

import numpy as np

from typedata._check.convert.files import Decoder, File, is_file
from typedata._check.convert.images import frame_of, is_pil_image
from typedata._check.convert.mismatch import Mismatch, describe
from typedata._schema.spec.layout import Field
from typedata._schema.spec.shapes import MAX_AXES

SUFFIXES = (
    *(".jpg", ".jpeg", ".jfif", ".png", ".bmp", ".gif", ".tif", ".tiff", ".webp", ".avif"),
    *(".jp2", ".ppm", ".pgm", ".pbm"),
)
"""The endings by which a path is taken for an image's, where no schema says so."""
FORMATS = ("JPEG", "PNG", "WEBP", "TIFF", "BMP", "GIF", "PPM", "AVIF", "JPEG2000")
"""The formats that are opened. Pillow knows more, but for EPS it would run Ghostscript."""
CHANNELS = {
    **dict.fromkeys(["1", "L", "P", "I", "F", "I;16"], 1),
    "LA": 2,
    **dict.fromkeys(["RGBA", "CMYK"], 4),
    **dict.fromkeys(["RGB", "YCbCr", "HSV"], 3),
}
"""The modes that a field may declare, and the count of channels in each."""
DEEP_FORMATS = ("PNG", "TIFF", "PPM", "JPEG2000")
"""The formats that hold measurements in colours of up to 16 bits."""

_CODESTREAM = b"\xff\x4f\xff\x51"
"""How the pixels of a JPEG 2000 file begin. 42 bytes on, seven bits hold their depth less one."""
_ORIENTATION = 0x0112
_ON_ITS_SIDE = (5, 6, 7, 8)


def open_image(file: File) -> Any:
    """An image of which only the header has been read. Raises a `Mismatch` if it is too large."""
    from PIL import Image

    try:
        image = Image.open(file.source, formats=_formats())
    except (Image.DecompressionBombError, Image.DecompressionBombWarning):
        raise _too_large(Image.MAX_IMAGE_PIXELS) from None
    limit = Image.MAX_IMAGE_PIXELS
    if limit is not None and image.width * image.height * count_frames(image) > limit:
        image.close()
        raise _too_large(limit)
    return image


@cache
def _formats() -> tuple[str, ...]:
    from PIL import Image

    Image.init()
    return tuple(name for name in FORMATS if name in Image.OPEN)


def _too_large(limit: int | None) -> Mismatch:
    message = f"expected an image of at most {limit:,} pixels, in all its frames, got a larger one"
    return Mismatch("too large", message, "If you trust it, raise PIL.Image.MAX_IMAGE_PIXELS.")


def count_frames(image: Any) -> int:
    """The frames of a file. A camera's MPO is one JPEG with a preview."""
    return 1 if image.format == "MPO" else getattr(image, "n_frames", 1)


def has_deep_colours(image: Any) -> bool:
    """Whether a file has more bits a colour than the 8 that Pillow reads. Ask before decoding."""
    if image.format not in DEEP_FORMATS or len(image.getbands()) == 1 or not image.tile:
        return False
    codec, _, _, arguments = image.tile[0]
    if codec in ("ppm", "ppm_plain"):
        return bool(arguments[-1] > 255)
    if codec == "jpeg2k":
        image.fp.seek(0)
        content = image.fp.read()
        start = content.find(_CODESTREAM)
        return start >= 0 and any(size & 0x7F >= 8 for size in content[start + 42 : start + 43])
    return ";16" in str(arguments)


def orientation_of(image: Any) -> int:
    """An image's EXIF orientation, in which 1 is upright. Pillow turns a TIFF by itself."""
    if image.format == "TIFF" or "exif" not in image.info:
        return 1
    orientation = image.getexif().get(_ORIENTATION)
    return orientation if orientation in range(2, 9) else 1


def upright_sides(image: Any) -> tuple[int, int]:
    """The height and the width that an image has once it is turned upright."""
    if orientation_of(image) in _ON_ITS_SIDE:
        return image.width, image.height
    return image.height, image.width


def keeps_stored_pixels(field: Field) -> bool:
    """Whether boxes, points or a mask lie on this image, and would not turn with it.

    Coordinates that name no image may lie on any.
    """
    root = field.parent.outermost
    fields = [f for each in root.walk() for f in (each.items.all_fields if each.items else [each])]
    sides = field.formulas[-2:]
    for other in fields:
        within = tuple(axis.formula for axis in other.within)
        if (other.spec.boxes or other.spec.points) and within in ((), sides):
            return True
    planes = [other for other in fields if other.kind == "tensor" and other.formulas[-2:] == sides]
    # A mask may be in colour too. But photos that only have the same fixed size are unrelated.
    share_dims = not all(isinstance(side, int) for side in sides)
    has_mask = any(other.spec.image_mode != "RGB" for other in planes)
    return len(planes) > 1 and (share_dims or has_mask)


class ImageDecoder(Decoder):
    extra, packages, medium = "images", ("PIL",), "an image"

    @cached_property
    def turns_upright(self) -> bool:
        return not keeps_stored_pixels(self.field)

    def open(self, file: File) -> Any:
        return open_image(file)

    def decoded(self, value: Any) -> Any:
        if not _holds_images(value):
            return value
        return self._array(value, self.field.depth)

    def shape_of(self, value: object) -> tuple[int, ...]:
        return self.read(value, self._shape)

    def _shape(self, image: Any) -> tuple[int, ...]:
        sides = upright_sides(image) if self.turns_upright else (image.height, image.width)
        channels = CHANNELS[self.spec.image_mode or ""]
        frame = sides if channels == 1 else (channels, *sides)
        return self._with_frames(count_frames(image), frame, self.field.depth)

    def _array(self, value: Any, place: int) -> np.ndarray:
        """The pixels of an image or of lists of images, for the field's axes from `place` on."""
        if is_file(value):
            return self.read(value, self._frames, place)
        if is_pil_image(value):
            frame = frame_of(value, self.field)
            if frame.ndim == 2 and len(self.field.axes) - place == 3:
                return frame[None]
            return frame
        if not isinstance(value, list | tuple | np.ndarray) or not len(value) or place > MAX_AXES:
            message = f"expected {self.spec.notation}, got a list that holds {describe(value)}"
            raise Mismatch("type", message, "Give an image, a path or a file's bytes for each.")
        frames = [self._array(item, place + 1) for item in value]
        for number, frame in enumerate(frames):
            if frame.shape != frames[0].shape:
                raise self._uneven(number, frame, frames[0])
        return np.stack(frames)

    def _frames(self, image: Any, place: int) -> np.ndarray:
        count, first = count_frames(image), self._frame(image)
        shape = self._with_frames(count, first.shape, place)
        if count == 1:
            return first[(None,) * (len(shape) - first.ndim)]
        frames = [first]
        for number in range(1, count):
            image.seek(number)
            frames.append(self._frame(image))
        return np.stack(frames).reshape(shape)

    def _frame(self, image: Any) -> np.ndarray:
        if has_deep_colours(image):
            got = "up to 16 bits a colour, of which Pillow reads 8"
            message = f"expected {self.spec.notation}, got {got}"
            hint = "Save it with 8 bits, or return its pixels from tifffile or OpenCV."
            raise Mismatch("conversion", message, hint)
        image.load()
        if self.turns_upright and orientation_of(image) != 1:
            from PIL import ImageOps

            image = ImageOps.exif_transpose(image)
        return frame_of(image, self.field)

    def _with_frames(self, count: int, frame: tuple[int, ...], place: int) -> tuple[int, ...]:
        """The shape of a file's frames. Axes before a frame's count them, and then are 1."""
        before = [axis for axis in self.field.axes[place : -len(frame)] if not axis.variadic]
        if count > 1 and (not before or before[0].size == 1):
            message = f"expected one image for {self.spec.notation}, got {count} frames"
            hint = "Declare an axis for the frames, as in 't 3 h w', or save one frame."
            raise Mismatch("frames", message, hint)
        return *[count, 1][: len(before)], *frame

    def _uneven(self, number: int, frame: np.ndarray, first: np.ndarray) -> Mismatch:
        got = f"{list(first.shape)} in item 0 and {list(frame.shape)} in item {number}"
        message = f"expected {self.spec.notation}, got images of several sizes: {got}"
        return Mismatch("shape", message, "If sizes may differ, declare Ragged('h w', per='n').")


def _holds_images(value: Any) -> bool:
    """Whether a value is an image or a file, or lists that begin with one."""
    for _ in range(MAX_AXES):
        is_list = isinstance(value, list | tuple)
        if isinstance(value, np.ndarray):
            is_list = value.ndim > 0 and value.dtype.kind in "OUT"
        if not is_list or not len(value):
            break
        value = value[0]
    return is_file(value) or is_pil_image(value)
