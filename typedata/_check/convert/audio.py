"""Recordings as floats, for fields with `sample_rate`. soundfile decodes, and soxr resamples."""

import re
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from typedata._check.convert.files import Decoder, File, is_file
from typedata._check.convert.mismatch import Mismatch
from typedata._schema.spec.layout import Field
from typedata._schema.text import brief

if TYPE_CHECKING:
    from soundfile import SoundFile
else:
    SoundFile = Any

SUFFIXES = (".wav", ".flac", ".mp3", ".ogg", ".opus", ".oga", ".aif", ".aiff", ".au", ".sph")
"""The endings by which a path is taken for a recording's, where no schema says so."""
FORMATS = ("WAV", "WAVEX", "RF64", "W64", "FLAC", "OGG", "MP3", "AIFF", "AU", "CAF", "NIST")
"""The formats that are read. libsndfile knows more, but would not tell that one of those is cut."""
MAX_SECONDS = 4 * 3600
MAX_VALUES = 2**30
"""The most numbers that one recording may have, over all its channels."""
MANY_CHANNELS = 64

_SHORT_DATA = re.compile(
    r"^ *(?:data|SSND|Data Size|riff|Riff size) *: (\d+) \(should be (\d+)\)", re.MULTILINE
)
"""libsndfile reads a cut file as a shorter one, and says so only in its log."""
_STREAM_STARTS = {
    "OGG": re.compile(rb"OggS\x00\x02"),
    "MP3": re.compile(rb"(?:Xing|Info)\x00{3}[\x01-\x0f]"),
}
"""Of files that were joined end to end, libsndfile reads only the first."""
_OGG_PAGE = b"OggS\0"
_OGG_HEADER_BYTES = 27
_OGG_LAST_PAGE_FLAG = 0x04
_MAX_WAV_HEADER_BYTES = 1024
_SPHERE_COUNT = re.compile(rb"sample_count -i (\d+)")
_UNKNOWN_SIZES = range(0x7F000000, 2**32)
"""A program that writes to a pipe cannot know the size, and claims about the greatest."""


def open_recording(file: File) -> SoundFile:
    """A recording of which only the header has been read."""
    import soundfile

    return soundfile.SoundFile(file.source)


def is_rated_array(value: object) -> bool:
    """Whether a value is Hugging Face's `{array, sampling_rate}`."""
    return isinstance(value, Mapping) and "array" in value and "sampling_rate" in value


def is_time_first(shape: tuple[int, ...]) -> bool:
    """Whether an array looks like `[time, channels]`, as soundfile gives it."""
    return len(shape) == 2 and shape[0] > MANY_CHANNELS >= shape[1]


class AudioDecoder(Decoder):
    extra, packages, medium = "audio", ("soundfile", "soxr"), "audio"

    def __init__(self, field: Field) -> None:
        super().__init__(field)
        self.rate = field.spec.sample_rate or 0
        self.has_channels = len(field.axes) - field.depth == 2
        self.dtype = "float64" if field.spec.dtypes == ("float64",) else "float32"

    def open(self, file: File) -> SoundFile:
        return open_recording(file)

    def decoded(self, value: Any) -> Any:
        if is_file(value):
            return self.read(value, self._frames)
        if is_rated_array(value):
            return self._of_array(value["array"], value["sampling_rate"])
        return value

    def shape_of(self, value: object) -> tuple[int, ...]:
        return self.read(value, self._shape)

    def _shape(self, recording: SoundFile) -> tuple[int, ...]:
        count, channels, rate = self._checked_header(recording)
        length = int(count * self.rate / rate + 0.5)  # as soxr rounds it
        return (channels, length) if self.has_channels else (length,)

    def _frames(self, recording: SoundFile) -> np.ndarray:
        count, channels, rate = self._checked_header(recording)
        stream_start = _STREAM_STARTS.get(recording.format)
        streams = _content_of(recording) if stream_start else b""
        if stream_start and len(stream_start.findall(streams)) > 1:
            message = "expected one recording, got a file that joins several streams"
            raise Mismatch("undecodable", message, "Encode it again as one, or split it.")
        frames = np.empty((count, channels) if self.has_channels else count, self.dtype)
        read = recording.buffer_read_into(frames, self.dtype) if count else 0
        if read < count or _is_cut(recording, streams):
            message = f"the file is cut short, after {read / rate:.3g} s"
            raise Mismatch("undecodable", message, "Replace the file, or exclude it.")
        return self._resampled(frames, rate).T

    def _of_array(self, array: Any, rate: Any) -> Any:
        self._check_rate(rate)
        if isinstance(array, list):
            array = _unless_pcm(array)
        if self.has_channels and np.ndim(array) == 1:
            array = np.asarray(array)[None]
        if self.has_channels and is_time_first(shape := tuple(np.shape(array))):
            message = f"expected {self.spec.notation}, got an array of shape {list(shape)}"
            raise Mismatch("shape", message, "The channels come first. Give array.T.")
        if rate == self.rate:
            return array
        array = np.asarray(array)
        if array.dtype.kind != "f" or array.ndim != 1 + self.has_channels:
            return array  # which the field then refuses
        self._check_size(array.shape[-1] / rate, len(array) if self.has_channels else 1, rate)
        self._require_packages()
        return self._resampled(array.astype(self.dtype, copy=False).T, rate).T

    def _resampled(self, frames: np.ndarray, rate: float) -> np.ndarray:
        if rate == self.rate:
            return frames
        import soxr

        return soxr.resample(frames, rate, self.rate)

    def _checked_header(self, recording: SoundFile) -> tuple[int, int, int]:
        """A recording's length, its count of channels, and its rate."""
        if recording.format not in FORMATS:
            message = f"expected audio in a usual format, got {recording.format}"
            raise Mismatch("undecodable", message, "Convert it to WAV or FLAC.")
        count, channels, rate = recording.frames, recording.channels, recording.samplerate
        if rate != self.rate:
            self._check_rate(rate)
        self._check_size(count / rate, channels, rate)
        if channels > 1 and not self.has_channels:
            message = f"expected {self.spec.notation}, got a recording with {channels} channels"
            hint = "Declare the shape 'channels time', or mix the file down to mono."
            raise Mismatch("shape", message, hint)
        return count, channels, rate

    def _check_rate(self, rate: Any) -> None:
        is_rate = isinstance(rate, int | float | np.number) and rate >= 1
        if not is_rate or (rate != self.rate and not self.spec.resample):
            message = f"expected a sample rate of {self.rate}, got {brief(rate)}"
            hint = "Declare resample=True to convert it." if is_rate else ""
            raise Mismatch("sample rate", message, hint)

    def _check_size(self, seconds: float, channels: int, rate: float) -> None:
        if seconds > MAX_SECONDS or seconds * max(rate, self.rate) * channels > MAX_VALUES:
            limits = f"{MAX_SECONDS:,} seconds and {MAX_VALUES:,} numbers"
            got = f"{seconds:,.0f} seconds of {channels} x {rate} Hz"
            message = f"expected a recording of at most {limits}, got {got}"
            raise Mismatch("too large", message, "Cut it into clips.")


def _unless_pcm(numbers: list[Any]) -> Any:
    """The list, or an array if it holds integers beyond -1..1, which must not pass for floats."""
    with suppress(ValueError):  # the field words what is no array
        array = np.asarray(numbers)
        if array.dtype.kind == "i" and np.abs(array).max() > 1:
            return array.astype(np.int16) if np.abs(array + 0.5).max() < 2**15 else array
    return numbers


def _content_of(recording: SoundFile) -> bytes:
    source = recording.name
    return Path(source).read_bytes() if isinstance(source, str) else source.getvalue()


def _has_last_page(ogg: bytes) -> bool:
    """Whether an Ogg stream ends in a whole page that is marked as its last."""
    page = ogg[ogg.rfind(_OGG_PAGE) :]
    header, rest = page[:_OGG_HEADER_BYTES], page[_OGG_HEADER_BYTES:]
    if len(header) < _OGG_HEADER_BYTES:
        return False
    flags, segments = header[5], header[-1]
    return bool(flags & _OGG_LAST_PAGE_FLAG) and len(rest) >= segments + sum(rest[:segments])


def _is_cut(recording: SoundFile, streams: bytes) -> bool:
    """`streams` is the content of an Ogg or MP3 file, which has been read already."""
    if recording.format == "NIST":  # libsndfile goes by the file's size, and not by its header
        claimed = _SPHERE_COUNT.search(_content_of(recording), 0, 1024)
        return claimed is not None and int(claimed[1]) > recording.frames
    if recording.format == "OGG":
        return not _has_last_page(streams)
    if not recording.frames and recording.format.startswith("WAV"):
        # A recorder that is killed leaves the sizes in the header at 0.
        return len(_content_of(recording)) > _MAX_WAV_HEADER_BYTES
    log = recording.extra_info
    sizes = _SHORT_DATA.search(log) if "should be" in log else None
    if sizes is None or (int(sizes[1]) in _UNKNOWN_SIZES and recording.format != "RF64"):
        return False
    return int(sizes[2]) < int(sizes[1])
