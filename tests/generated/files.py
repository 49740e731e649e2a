"""Drawn images and recordings as the files that samples name or hold."""

import atexit
import hashlib
import io
import tempfile
import zlib
from pathlib import Path

import soundfile
from PIL import Image

FOLDER = tempfile.TemporaryDirectory()
atexit.register(FOLDER.cleanup)


def as_file(field, array):
    """A field has one form in all its samples, so that they make a table."""
    content = io.BytesIO()
    if "sample_rate" in field.options:
        soundfile.write(content, array.T, 8000, "FLOAT", format="WAV")
    elif array.ndim == 4:
        return [as_file(field, frame) for frame in array]
    elif field.options["image_mode"] == "RGB":
        Image.fromarray(array.transpose(1, 2, 0)).save(content, "PNG")
    else:
        Image.fromarray(array.reshape(array.shape[-2:])).save(content, "PNG")
    path = Path(FOLDER.name, hashlib.sha1(content.getvalue()).hexdigest())
    path.write_bytes(content.getvalue())
    forms = [str(path), content.getvalue(), {"bytes": content.getvalue(), "path": "name"}]
    return forms[zlib.crc32(field.key.encode()) % 3]
