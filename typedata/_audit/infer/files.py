"""Values that may be image or audio files, and what their headers say."""

from contextlib import suppress
from typing import NamedTuple

from typedata._check.convert import audio, image_files
from typedata._check.convert.files import file_for, is_hugging_face_file, path_in

_DTYPES = {"1": "bool", "I": "int32", "I;16": "uint16", "F": "float32"}


class Header(NamedTuple):
    """What a file would be decoded to."""

    dtype: str
    shape: tuple[int, ...]
    image_mode: str | None = None
    sample_rate: int | None = None


def may_be_file(value: object) -> bool:
    """Whether a value is bytes, or a path with the ending of an image or a recording."""
    if isinstance(value, bytes) or is_hugging_face_file(value):
        return True
    path = path_in(value)
    return path is not None and path[-8:].lower().endswith(image_files.SUFFIXES + audio.SUFFIXES)


def header_of(value: object) -> Header | None:
    """A file's header, or `None` if it is missing, may not be read, or is no image or audio."""
    is_audio = (path_in(value) or "").lower().endswith(audio.SUFFIXES)
    for read in (_of_recording,) if is_audio else (_of_image, _of_recording):
        with suppress(Exception):
            return read(value)
    return None


def _of_image(value: object) -> Header:
    with image_files.open_image(file_for(value)) as image:
        mode = "I;16" if image.mode.startswith("I;16") else image.mode
        mode = mode if mode in image_files.CHANNELS else "RGB"
        shape: tuple[int, ...] = (image_files.CHANNELS[mode], *image_files.upright_sides(image))
        if (frames := image_files.count_frames(image)) > 1:
            shape = (frames, *shape)
        return Header(_DTYPES.get(mode, "uint8"), shape, image_mode=mode)


def _of_recording(value: object) -> Header:
    with audio.open_recording(file_for(value)) as recording:
        shape = (recording.channels, recording.frames)[recording.channels == 1 :]
        return Header("float32", shape, sample_rate=recording.samplerate)
