"""What tells a dataset from another of its length, found without reading a sample.

A checkpoint holds it, and ranks compare it. It is a few checksums, each under the name of what it
covers: a `Subset`'s indices, a table, a list of samples or of files. Two datasets are compared by
the names that both have, since a dataset may build a list only when it is first read.
"""

import os
import zlib
from collections.abc import Iterator, Sequence
from contextlib import suppress
from typing import Any, NamedTuple

import numpy as np
from torch.utils.data import ConcatDataset, IterableDataset, Subset

from typedata._datasets import hugging_face
from typedata._datasets.holdings import ENTRIES, Holding, entries_of, holdings, is_path, outline_of
from typedata._workers.fingerprints import PortableFingerprints, attributes_of

NAMES_PER_ENTRY = 16
ENTRIES_PER_FILE = 32
"""With `NAMES_PER_ENTRY`, how much of a list of files is looked at.

More names are looked at than in another list, and only a few files are opened.
"""
FILE_END_BYTES = 4096
LONGEST_LISTED_RANGE = 1 << 22

EXACT = "exact"
"""The kind of a checksum that covers indices, or a table."""
SAMPLE_FILES = "a file for each sample"
FILES = "files"
DISTINCT_VALUES = "distinct values"
VALUES = "values"
_OUTWEIGHED_BY = {
    FILES: [SAMPLE_FILES],
    DISTINCT_VALUES: [SAMPLE_FILES, DISTINCT_VALUES],
    VALUES: [SAMPLE_FILES, DISTINCT_VALUES],
}
"""For each kind of checksum, the kinds whose agreement excuses its difference.

While one list of a dataset tells its samples apart, another may differ, as weights do.
"""

Identity = dict[str, Sequence[Any]]
"""By name, a checksum and what kind of thing it covers. What follows a `#` is not shown."""


def differences(then: Identity, now: Identity) -> list[str]:
    """The names under which two identities show other samples, or another order."""
    shared = [name for name in now if name in then]
    different = [name for name in shared if now[name][0] != then[name][0]]
    same = {(_owner(name), now[name][1]) for name in set(shared).difference(different)}
    decisive = (
        name.partition("#")[0]
        for name in different
        if not any((_owner(name), kind) in same for kind in _OUTWEIGHED_BY.get(now[name][1], ()))
    )
    return list(dict.fromkeys(decisive))


def _owner(name: str) -> str:
    return name.rpartition(".")[0]


class _HoldingsSnapshot(NamedTuple):
    address: int
    checksum: int
    entries: list[Any]


class DataIdentity:
    """Notes what a dataset holds at first. What changes in place, like a cache, is no evidence."""

    def __init__(self, dataset: object) -> None:
        self._dataset, self._is_stream = dataset, isinstance(dataset, IterableDataset)
        self._at_first = {
            held.name: _snapshot(held) for held in holdings(dataset) if self._may_change(held)
        }

    def _may_change(self, held: Holding) -> bool:
        if held.is_dataset:
            return False
        if self._is_stream:
            return is_path(held.value) or isinstance(held.value, list | tuple | range)
        is_read_only = isinstance(held.value, np.ndarray) and not held.value.flags.writeable
        if is_read_only or isinstance(held.value, range) or hugging_face.is_dataset(held.value):
            return False
        return held.per_sample or is_path(held.value)

    def now(self, stream_state: object = None) -> Identity:
        """The dataset's identity as it is now.

        `stream_state` is what a stream's own `state_dict` has given.
        """
        identity: Identity = {}
        for held in holdings(self._dataset):
            if held.is_dataset:
                _add_composition(identity, held)
            elif not (self._is_stream or is_path(held.value)):
                identity |= {} if self._changed_in_place(held) else _of_list(held)
            elif not self._is_as_at_first(held):
                continue
            elif is_path(held.value):
                identity |= _of_files(held._replace(value=[os.fspath(held.value)]), named=False)
            else:
                identity |= _of_streams_list(held, stream_state)
        return identity

    def _is_as_at_first(self, held: Holding) -> bool:
        first = self._at_first.get(held.name)
        return first is not None and first.checksum == _snapshot(held).checksum

    def _changed_in_place(self, held: Holding) -> bool:
        """Whether a list has changed since we first saw it. One that was only shuffled has not."""
        first = self._at_first.get(held.name)
        if first is None or first.address != id(held.value):
            return False
        if first.checksum == _snapshot(held).checksum or _is_permutation(held):
            return False
        addresses = set(map(id, first.entries))
        return not (
            2 * len(addresses) > len(first.entries)
            and _checksum_of(first.entries) == first.checksum
            and addresses.issubset(map(id, held.value))
        )


def _snapshot(held: Holding) -> _HoldingsSnapshot:
    if is_path(held.value):
        status = os.stat(held.value)
        return _HoldingsSnapshot(0, hash((status.st_size, status.st_mtime_ns)), [])
    entries = entries_of(held.value, held.entries)
    kept = entries if isinstance(held.value, list) else []
    return _HoldingsSnapshot(id(held.value), _checksum_of(entries), kept)


def _checksum_of(entries: Sequence[object]) -> int:
    return _joined(list(map(PortableFingerprints().of, entries)))


def _joined(numbers: Sequence[int]) -> int:
    return zlib.crc32(repr(numbers).encode())


# Datasets


def _add_composition(identity: Identity, held: Holding) -> None:
    dataset, selection = held.value, f"the Subset or the parts of {held.name}"
    checksum, _ = identity.setdefault(selection, (0, EXACT))
    if (exclusion := attributes_of(dataset).get("_typedata_exclusion")) is not None:
        checksum = _joined([checksum, _of_indices(exclusion.kept)]) if exclusion.count else checksum
        identity[selection] = checksum, EXACT
    if isinstance(dataset, Subset):
        identity[selection] = _joined([checksum, _of_indices(dataset.indices)]), EXACT
    elif isinstance(dataset, ConcatDataset):
        identity[selection] = _joined([checksum, _of_indices(dataset.cumulative_sizes)]), EXACT
        # Parts may be renamed or moved, so they are compared only with the very same parts.
        outlines = list(map(outline_of, dataset.datasets))
        name = f"the order of the parts of {held.name}#{_joined(sorted(outlines))}"
        identity[name] = _joined(outlines), EXACT
    elif hasattr(type(dataset), "_identity") and (own := dataset._identity()) is not None:
        identity[f"{held.name}#table"] = own, EXACT


def _of_indices(indices: Any) -> int:
    """A checksum of indices.

    All of them count, since two that have changed places can repeat a sample.
    """
    if isinstance(indices, range) and len(indices) > LONGEST_LISTED_RANGE:
        return _joined([indices.start, indices.stop, indices.step])
    try:
        return zlib.crc32(_as_integers(indices).tobytes())
    except (TypeError, ValueError, OverflowError):  # a dataset may take any key
        return _checksum_of(entries_of(indices, ENTRIES))


def _as_integers(values: Any) -> np.ndarray:
    if isinstance(values, range):  # numpy would read it number by number
        return np.arange(values.start, values.stop, values.step, dtype=np.int64)
    return np.asarray(values, np.int64)


# Lists


def _of_list(held: Holding) -> Identity:
    files = _of_files(held) if _names_a_file(held) else {}
    if not held.per_sample or any(kind == SAMPLE_FILES for _, kind in files.values()):
        return files
    if isinstance(held.value, range) or _is_permutation(held):
        return {held.name: (_of_indices(held.value), EXACT)}
    entries = entries_of(held.value, held.entries)
    checksums = list(map(PortableFingerprints().of, entries))
    distinct = len(set(checksums))
    if distinct == 1 or any(entry is None for entry in entries):  # it is still to be filled
        return files
    kind = DISTINCT_VALUES if 2 * distinct > len(entries) else VALUES
    return files | {held.name: (_joined(checksums), kind)}


def _of_streams_list(held: Holding, state: object) -> Identity:
    """The identity of a list that a stream holds.

    Its order counts, unless the stream's own state may hold that.
    """
    identity: Identity = {}
    if _names_a_file(held):
        identity = _of_files(held._replace(value=sorted(held.value, key=str)))
    if not _holds_list(state, len(held.value)):
        identity[held.name] = _snapshot(held).checksum, FILES
    return identity


def _holds_list(state: Any, length: int) -> bool:
    if isinstance(state, dict):
        return any(_holds_list(part, length) for part in state.values())
    if isinstance(state, list | tuple):
        return len(state) == length or any(_holds_list(part, length) for part in state)
    return getattr(state, "shape", ())[:1] == (length,)


def _is_permutation(held: Holding) -> bool:
    entries, count = entries_of(held.value, held.entries), len(held.value)
    if not all(issubclass(type(each), int | np.integer) and 0 <= each < count for each in entries):
        return False
    if len(set(entries)) < len(entries):
        return False
    with suppress(TypeError, ValueError):  # another entry may be no number
        return np.array_equal(np.sort(_as_integers(held.value)), np.arange(count))
    return False


# Files


def _of_files(held: Holding, *, named: bool = True) -> Identity:
    """The names in a list of files, and the size and both ends of a few of these."""
    entries = entries_of(held.value, held.entries * NAMES_PER_ENTRY)
    names = [_texts_in(entry) for entry in entries]
    if not all(names):  # a transform puts what it has read in their place
        return {}
    are_distinct = 2 * len(set(names)) > len(names)
    kind = SAMPLE_FILES if held.per_sample and are_distinct else FILES
    identity: Identity = {f"{held.name}#names": (_checksum_of(names), kind)} if named else {}
    opened = entries_of(names, held.entries // ENTRIES_PER_FILE)
    paths = [next(_files_among(texts, held.folders), "") for texts in opened]
    with suppress(OSError):  # a file that is gone is named when its sample is read
        identity[f"{held.name}#contents"] = _joined(list(map(_of_file, paths))), kind
    return identity


def of_shards(shards: list[Any]) -> int:
    """A checksum of a stream's shards, in their order. They may be files, URLs or anything else."""
    checksums = [_checksum_of(entries_of(shards, ENTRIES * NAMES_PER_ENTRY))] if shards else []
    if paths := list(filter(is_path, shards)):
        files = _of_files(Holding("shards", paths, ENTRIES), named=False)
        checksums += [checksum for checksum, _ in files.values()]
    return _joined(checksums)


def _names_a_file(held: Holding) -> bool:
    return any(_files_among(_texts_in(entries_of(held.value, 1)[0]), held.folders))


def _texts_in(entry: Any) -> tuple[str, ...]:
    parts = [entry]
    if issubclass(type(entry), dict):
        parts = [entry[key] for key in sorted(entry, key=str)]
    elif issubclass(type(entry), list | tuple):
        parts = list(entry)
    return tuple(map(os.fspath, filter(is_path, parts)))


def _files_among(texts: Sequence[str], folders: Sequence[str]) -> Iterator[str]:
    paths = (os.path.join(folder, text) for text in texts for folder in folders)
    return filter(os.path.isfile, paths)


def _of_file(path: str) -> int:
    with open(path, "rb") as file:
        head, size = file.read(FILE_END_BYTES), os.fstat(file.fileno()).st_size
        file.seek(max(0, size - FILE_END_BYTES))
        return zlib.crc32(size.to_bytes(8) + head + file.read(FILE_END_BYTES))
