"""What a file of an older format lacks, and how it is made up for.

Checkpoints: format 2 adds `sampler_seeds`, `deals_whole_batches` and a stream's checksums to format
1. Format 3 adds the proofs: a checksum of the keys consumed, and what identifies the data. It also
has other checksums for a stream. Format 4 adds the `stages` of an epoch that was resumed with other
sizes. The keys keep the names that they were first stored under.

Saved datasets: format 2 adds checksums, and the `sources` that had been read, to format 1.
"""

from collections.abc import Iterator
from itertools import count, islice
from pathlib import Path
from typing import Any

from typedata._datasets.saved.folder import as_stored, sources_of
from typedata._schema.errors import TypedataError
from typedata._schema.files.dump import dump_schema
from typedata._schema.spec.models import spec_of
from typedata._schema.text import printable
from typedata._workers.fingerprints import combined, fingerprint


def upgraded_checkpoint(state: dict[str, Any], version: int) -> dict[str, Any]:
    """A loader's state, with every key of today's format."""
    if version == 1:
        state = {"sampler_seeds": [], "deals_whole_batches": True, **state}
    if version <= 2:
        state = {"rank": None, "data": {}, "seeds_stream": False, "starts": [], **state}
    if version <= 3:
        state = {"stages": [], **state}
    return state


def upgraded_stream_part(part: dict[str, Any]) -> dict[str, Any]:
    """One worker's place in a stream, with the keys that format 2 lacks."""
    return {"earlier": {"consumed": 0}, "taken": "0", **part}


def format_2_checksum(items: Iterator[object], window: int) -> int:
    """What a checkpoint of format 2 holds for these items, which are whole windows."""
    total = 0
    for number in count():
        counts = number <= 16 or number % 16 == 0 or window >= 1024
        checksum, place = 0, -1
        for place, item in enumerate(islice(items, window)):
            if counts and place in (0, window - 1):
                checksum = combined(checksum, fingerprint(item))
        if place < 0:
            break
        total = combined(total, checksum)
    return total


def sources_in_format_1(folder: Path, own: type, schema: type) -> dict[str, Any]:
    """The sources that were read before saving, which are `schema`'s if that is the saved one."""
    in_doubt = next(_saved_beside_their_sources(own, schema), None)
    if in_doubt is None:
        return {}
    if dump_schema(as_stored(schema)) == dump_schema(own):
        return sources_of(schema)
    message = (
        f"{folder} holds {in_doubt!r} and also its source, and its format does not say which of "
        "them to read. Leave the source out of the schema, or choose in a transform."
    )
    raise TypedataError(printable(message))


def _saved_beside_their_sources(own: type, schema: type) -> Iterator[str]:
    saved = spec_of(own).fields
    for key, spec in spec_of(schema).fields.items():
        if key not in saved:
            continue
        if spec.source_keys not in ((), (key,)) and saved.keys() >= set(spec.source_keys):
            yield key
        elif spec.record is not None and saved[key].record is not None:
            yield from _saved_beside_their_sources(saved[key].record, spec.record)
