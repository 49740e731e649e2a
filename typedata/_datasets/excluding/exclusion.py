"""From an exclude file to the indices that stay, and from indices to an exclude file."""

import os
from collections import defaultdict
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from torch.utils.data import get_worker_info

from typedata._datasets.excluding.file import Entry, ExcludeFile, read_file, write_file
from typedata._datasets.excluding.leaves import Leaf, exclusions_in, ids_in, leaves_in, traced
from typedata._datasets.excluding.places import Id, Places, Stale, other_id
from typedata._datasets.sources.composed import typed_parts
from typedata._datasets.sources.excluding import Exclusion
from typedata._datasets.tables.table import scanning
from typedata._schema.errors import TypedataError, UnreadableFileError
from typedata._schema.spec.layout import Field
from typedata._schema.text import brief, counted, printable
from typedata._workers.seeds import seeded

NO_STREAMS = (
    "An exclude file names samples by their place, and a stream has no places that stay the same. "
    "Filter the stream, load it with on_error='skip', or save it with save_dataset first."
)
SPREAD_IDS = 32
"""About how many ids each worker verifies beyond its own share, so that any one sees a shuffle."""

_WHAT_TO_DO = (
    "If the data is meant to have changed, delete such lines, or the whole file. "
    "`typedata check --write-exclude` then lists the samples that are bad now."
)


class Marked(NamedTuple):
    """A sample that is to be excluded."""

    position: int
    """The sample's index in the dataset that is given with it."""
    reason: str
    id: Id | None = None


class _Found(NamedTuple):
    """An entry, and the row that it means today."""

    where: str
    entry: Entry
    leaf: Leaf
    row: int


def exclusion_of(dataset: Any, path: str | os.PathLike[str], schema: Any) -> Exclusion:
    """What a file leaves out of a map-style dataset. Raises if an entry may mean another sample."""
    listing, leaves = read_file(path), leaves_in(dataset)
    id_key = listing.id_key or _id_key_in(leaves, schema)
    found = _found(listing.entries, leaves, id_key)
    rows: dict[Leaf, list[int]] = defaultdict(list)
    for each in found:
        rows[each.leaf].append(each.row)
    stays = np.ones(len(dataset), bool)
    for leaf, (which, own) in zip(leaves, traced(dataset, np.arange(len(stays))), strict=True):
        stays[which[np.isin(own, rows[leaf])]] = False
    samples = ExcludedSamples(found, id_key, _schemas_of(dataset, schema))
    samples.verify_ids([each for each in samples.named if not each.leaf.runs_code])
    return Exclusion(os.fspath(path), stays, samples)


class ExcludedSamples:
    """The samples that one file excludes.

    Only a table's ids can be seen without running the user's code. Others are verified where the
    dataset is first read, since a read in the parent would break a lazily opened HDF5 file.
    """

    def __init__(self, found: list[_Found], id_key: Sequence[str], schemas: list[Any]) -> None:
        self.found, self.id_key, self._schemas = found, id_key, schemas
        self.named = [e for e in found if e.entry.id is not None and e.leaf.table is None]

    def verify(self) -> None:
        """Verify this process's share of the ids that are in no table."""
        named = self.named
        if (worker := get_worker_info()) is not None and len(named) > SPREAD_IDS:
            named = named[:: len(named) // SPREAD_IDS] + named[worker.id :: worker.num_workers]
        if named:
            with seeded(0):  # what the dataset draws here is not missing from its other samples
                self.verify_ids(named, UnreadableFileError)

    def verify_ids(self, named: Iterable[_Found], kind: type[Exception] = TypedataError) -> None:
        for where, entry, leaf, row in named:
            ids: set[Id] = set()
            try:
                for raw in leaf.stages(row):
                    ids |= ids_in(raw, self.id_key, self._schemas)
                    if entry.id in ids:
                        break
            except UnreadableFileError:
                raise
            except Exception:
                if not ids:  # whichever sample this is, it cannot be used
                    continue
            if entry.id not in ids:
                raise kind(_stale_message([(where, other_id(entry.id, ids))]))


def _found(
    entries: Iterable[tuple[str, Entry]], leaves: Sequence[Leaf], id_key: Sequence[str]
) -> list[_Found]:
    by_part: dict[str, list[tuple[str, Entry]]] = defaultdict(list)
    for where, entry in entries:
        by_part[entry.part].append((where, entry))
    leaf_of = {leaf.part: leaf for leaf in leaves}
    found, stale = [], []
    for part, own in by_part.items():
        if part not in leaf_of:
            whose = f"part {part} of a ConcatDataset" if part else "a dataset without parts"
            stale += [(where, Stale(f"it is for {whose}, unlike this one")) for where, _ in own]
            continue
        with scanning():
            rows = Places(leaf_of[part], id_key).rows_of([entry for _, entry in own])
        for (where, entry), row in zip(own, rows, strict=True):
            if isinstance(row, Stale):
                stale.append((where, row))
            else:
                found.append(_Found(where, entry, leaf_of[part], row))
    if stale:
        raise TypedataError(_stale_message(stale))
    return found


def _stale_message(stale: Sequence[tuple[str, Stale]]) -> str:
    where, reason = stale[0]
    lines = [f"{where}: this entry may no longer mean the same sample: {reason}."]
    if len(stale) > 1:
        numbers = ", ".join(where.rpartition(":")[2] for where, _ in stale[1:11])
        more = counted(len(stale) - 1, "more line")
        lines.append(f"That goes for {more}: {numbers}{', ...' if len(stale) > 11 else '.'}")
    return "\n".join(map(printable, [*lines, _WHAT_TO_DO]))


def _id_field_of(schema: Any) -> Field | None:
    return None if schema is None else schema.__compiled__.layout.id_field


def _id_key_in(leaves: Sequence[Leaf], schema: Any) -> tuple[str, ...]:
    """The keys that lead from a raw sample to a schema's id. Empty if it has none."""
    field = _id_field_of(schema)
    if field is None:
        return ()
    if field.path[0] in getattr(leaves[0].table, "sources_read", ()):  # as in a saved dataset
        return field.path
    steps = zip(field.path, field.parent.lineage, strict=True)
    return tuple((*record.spec.fields[key].source_keys, key)[0] for key, record in steps)


def _schemas_of(dataset: Any, schema: Any) -> list[Any]:
    own = [part._typedata_schema for part in typed_parts(dataset) if part.schema is not None]
    return [each for each in dict.fromkeys([schema, *own]) if _id_field_of(each)]


def write_exclude_file(
    path: str | os.PathLike[str],
    dataset: Any,
    marked: Sequence[Marked],
    schema: Any,
    applied: Exclusion | None = None,
) -> int:
    """Write the `marked` samples of a dataset, and return how many samples the file then lists.

    Those that are excluded already stay: by the file itself, by `applied`, or by a typed dataset.
    """
    leaves, old = leaves_in(dataset), _existing_file(path)
    earlier = [each.samples for each, _ in exclusions_in(dataset)]
    earlier += [applied.samples] if applied else []
    keys = [old.id_key, *(each.id_key for each in earlier if each.found)]
    id_key = _one_id_key(path, [*keys, _id_key_in(leaves, schema)])
    samples: dict[Leaf, dict[int, tuple[Id | None, str]]] = {leaf: {} for leaf in leaves}
    positions = np.array([each.position for each in marked], np.int64)
    for leaf, (which, rows) in zip(leaves, traced(dataset, positions), strict=True):
        for at, row in zip(which.tolist(), rows.tolist(), strict=True):
            if 0 <= row < leaf.length:  # else a Subset's index is at fault, and no sample
                samples[leaf].setdefault(row, (marked[at].id, marked[at].reason))
    kept = [found for each in earlier for found in each.found]
    listed = ExcludedSamples(
        _found(old.entries, leaves, id_key), id_key, _schemas_of(dataset, schema)
    )
    listed.verify_ids(listed.named)
    for _, entry, own, row in [*kept, *listed.found]:
        for leaf in leaves:
            if leaf is own or _is_inside(own, leaf):
                new_id, new_reason = samples[leaf].get(row, (None, ""))
                own_id = new_id if entry.id is None else entry.id
                samples[leaf][row] = own_id, entry.reason or new_reason
    entries: list[Entry] = []
    for leaf in filter(samples.get, leaves):
        with scanning():
            entries += Places(leaf, id_key).entries_for(samples[leaf]).values()
    write_file(path, id_key, entries)
    return len(entries)


def require_extendable(path: str | os.PathLike[str], dataset: Any, schema: Any) -> None:
    """Raise if a file that is about to be written has entries that could not stay in it."""
    leaves, old = leaves_in(dataset), _existing_file(path)
    _found(old.entries, leaves, old.id_key or _id_key_in(leaves, schema))


def _is_inside(own: Leaf, leaf: Leaf) -> bool:
    """Whether `leaf` is `own`, as a dataset further out sees it."""
    is_same = own.dataset is leaf.dataset and f".{leaf.part}".endswith(f".{own.part}".rstrip("."))
    return is_same and all(a is b for a, b in zip(own.around, leaf.around, strict=False))


def _existing_file(path: str | os.PathLike[str]) -> ExcludeFile:
    """What a file lists that is about to be written. One that is no exclude file is refused."""
    file = Path(path).expanduser()
    if not file.exists() or (file.is_file() and not file.stat().st_size):
        return ExcludeFile((), [])
    return read_file(path)


def _one_id_key(path: object, keys: Iterable[Sequence[str]]) -> Sequence[str]:
    first, *others = list(dict.fromkeys(filter(None, keys))) or [()]
    if others:
        names = " and ".join(brief(".".join(each)) for each in (first, others[0]))
        message = f"{path}: samples would be named by two ids, {names}. Declare one of them as id."
        raise TypedataError(printable(message))
    return first
