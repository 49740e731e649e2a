"""A running checksum of a sampler's keys, which shows whether two readings drew the same."""

import struct
import zlib
from collections.abc import Sequence

from typedata._datasets.sources.source import Key
from typedata._workers.fingerprints import PortableFingerprints


class KeysChecksum:
    def __init__(self) -> None:
        self.value = 0
        self._fingerprints = PortableFingerprints()

    def add(self, keys: Sequence[Key]) -> Sequence[Key]:
        """Add the keys to the checksum, and return them."""
        try:
            self.value = zlib.crc32(struct.pack(f"<{len(keys)}q", *keys), self.value)
        except (struct.error, TypeError):  # a sampler may give any key
            self.value = zlib.crc32(self._text_of(keys).encode(errors="replace"), self.value)
        return keys

    def _text_of(self, keys: Sequence[Key]) -> str:
        text = repr(keys)
        if "/" in text or " at 0x" in text:  # a folder or an address would differ in another run
            return repr(list(map(self._fingerprints.of, keys)))
        return text
