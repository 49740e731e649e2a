"""Faults of a reader that no single sample shows: it reuses a buffer, or edits its own cache."""

import random
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import numpy as np
import torch
from torch import Tensor

from typedata._audit.collector import ReadWatcher, Rereader
from typedata._audit.held_objects import HeldObjects
from typedata._audit.reader import Reader
from typedata._check.arrays import numbers
from typedata._check.checker import Checker
from typedata._check.convert.many import Item
from typedata._collate.screening import Screen
from typedata._datasets import hugging_face
from typedata._schema.errors import Problem, SampleError
from typedata._schema.spec.layout import Field, Record

WATCH_RATIO = 8
REREAD_BYTES = 1 << 19
REREAD_SECONDS = 2.0
"""The time that second reads may take.

They end when this or `REREAD_BYTES` is spent. Bytes count only past `REREAD_SHARE` of the samples.
"""
REREAD_SHARE = 0.01
TREND_READS, TREND_STEPS = 12, 5
"""How many reads must move a field one way only, and how many first steps must each move it.

The field then drifts. Random augmentation passes for that less than once in a million tries.
"""


class Snapshot:
    """A raw sample's numeric fields as they are now, and a way to see if they stay so."""

    def __init__(self, checker: Checker, raw: object) -> None:
        if type(raw) is Item:
            raw = raw[0]
        self._checker, self._raw = checker, raw
        self.given = dict(self._walk(checker.layout.root, raw))
        self.copies = {field: _copied(value) for field, value in self.given.items()}

    def _walk(self, record: Record, raw: object) -> Iterator[tuple[Field, Any]]:
        values = self._checker.plan.records[record].as_dict(raw)
        for field in record.fields:
            if (value := values.get(field.key)) is None:
                continue
            if field.record is not None:
                yield from self._walk(field.record, value)
            elif field.kind in ("tensor", "scalar"):
                yield field, value

    def differences(self, other: "Snapshot") -> set[Field]:
        return self._unlike(other.copies)

    def changed(self) -> set[Field]:
        """The fields of this very sample that were written to since."""
        if isinstance(self._raw, dict):  # the dict itself may be filled again
            try:
                return self.differences(Snapshot(self._checker, self._raw))
            except Exception:  # with a bad sample
                return set()
        return self._unlike({field: _copied(value) for field, value in self.given.items()})

    def _unlike(self, copies: dict[Field, np.ndarray]) -> set[Field]:
        shared = self.copies.keys() & copies.keys()
        return {
            field for field in shared if self.copies[field].tobytes() != copies[field].tobytes()
        }

    def narrowed(self) -> Iterator[Problem]:
        """A warning for each float64 field that came with fewer digits."""
        for field, value in self.given.items():
            dtype = str(getattr(value, "dtype", "")).removeprefix("torch.")
            if field.spec.type == "float64" and dtype in ("float32", "float16", "bfloat16"):
                yield Problem(
                    field.name,
                    "precision",
                    f"declared float64 but arrives as {dtype}, so digits were lost on the way",
                    hugging_face.FORMATS_NARROW,
                )


class Overwritten(ReadWatcher):
    """Watches the 1st, 8th, 64th... sample of a task for what the next read does to it."""

    needs_single_samples = True

    @contextmanager
    def watching(self, source: Reader, screen: Screen) -> Iterator[None]:
        self._checker, self._count, self._next_watched = screen.checker, 0, 1
        self._watched: Snapshot | None = None
        self._has_found = False
        yield
        del self._checker, self._watched

    def note_read(self, position: int, raw: object) -> None:
        if self._watched is not None:
            for field in self._watched.changed():
                self.note(position, _overwritten(field))
                self._has_found = True
            self._watched, self.needs_single_samples = None, self._has_found
        self._count += 1
        if self._count < self._next_watched or type(raw) is SampleError:
            return
        try:
            self._watched = Snapshot(self._checker, raw)
        except Exception:  # a bad sample: the next one will do
            return
        self._next_watched = self._count * WATCH_RATIO
        for problem in self._watched.narrowed():
            self.note(position, problem)


def _overwritten(field: Field) -> Problem:
    return Problem(
        field.name,
        "overwritten",
        "the next read overwrites this value, so a batch would hold its last sample many times",
        "The reader fills one buffer again and again. Return a copy.",
    )


class Drift(Rereader):
    """Reads good samples twice, with the global generators rewound, and explains what differs."""

    looks_for = "whether values drift between reads, or workers repeat random draws"

    def reread(
        self, source: Reader, screen: Screen, held: HeldObjects, positions: Sequence[int]
    ) -> int:
        settled: set[Field] = set()
        spent, deadline = 0, time.monotonic() + REREAD_SECONDS
        for number, position in enumerate(positions):
            enough = spent > REREAD_BYTES and number >= int(REREAD_SHARE * source.size)
            if enough or time.monotonic() > deadline:
                return number
            read = _replayer(source, screen.checker, position)
            try:
                first, states = read(), held.generator_states()
                second, states_after = read(), held.generator_states()
                spent += sum(copy.nbytes for copy in first.copies.values())
                differing = first.differences(second) - settled
                edited = differing & first.changed() if differing else set()
                drifting = edited | _trending(read, [first, second], differing - edited)
            except _UnreadableNow:
                continue
            settled |= differing
            for field in drifting:
                self.note(number, _drift(field, source.origin(position).index))
            for path in states:
                # One that is seeded anew for each sample ends both reads in the same state.
                if states[path] != states_after[path]:
                    self.note(number, _repeated_draws(path))
        return len(positions)


def _repeated_draws(path: str) -> Problem:
    return Problem(
        None,
        "generator",
        f"{path} is a random generator that every worker gets a copy of, so workers will repeat "
        "its draws, in every epoch",
        "Draw from self.rng(i), which differs by sample and by epoch.",
    )


class _UnreadableNow(Exception):
    """The sample was good in the scan, and cannot be read now."""


def _replayer(source: Reader, checker: Checker, position: int) -> Callable[[], Snapshot]:
    python, numpy, ours = random.getstate(), np.random.get_state(), torch.get_rng_state()

    def read() -> Snapshot:
        random.setstate(python)
        np.random.set_state(numpy)
        torch.set_rng_state(ours)
        raw = source.read(position)
        try:
            return Snapshot(checker, raw)
        except Exception:
            raise _UnreadableNow from None

    return read


def _trending(
    read: Callable[[], Snapshot], reads: list[Snapshot], fields: set[Field]
) -> set[Field]:
    """The `fields` that go on moving one way. The others have randomness of their own."""
    totals = {field: [_total(each, field) for each in reads] for field in fields}
    for _ in range(TREND_READS - len(reads)):
        if not totals:
            break
        snapshot = read()
        for field, seen in list(totals.items()):
            seen.append(_total(snapshot, field))
            signs = np.sign(np.diff(seen))
            if not (signs[:TREND_STEPS] * signs[0] > 0).all() or (signs == -signs[0]).any():
                del totals[field]
    return set(totals)


def _total(snapshot: Snapshot, field: Field) -> float:
    copy = snapshot.copies.get(field, np.zeros(0))
    if copy.dtype.kind not in "iuf":
        return 0.0
    return float(np.abs(copy[np.isfinite(copy)]).sum(dtype=float))


def _drift(field: Field, index: object) -> Problem:
    return Problem(
        field.name,
        "drift",
        f"drifts each time that sample {index} is read, so every epoch sees other values",
        "__getitem__ changes cached data in place. Copy it first, with clone() or copy().",
    )


def _copied(value: Any) -> np.ndarray:
    if isinstance(value, Tensor):
        value = numbers(value.as_subclass(Tensor).resolve_conj().resolve_neg())
    elif isinstance(value, list | tuple) and value and not isinstance(value[0], int | float | str):
        return np.concatenate([_copied(item) for item in value])
    array = np.asarray(value)
    if array.dtype == object:
        return array.astype(str).ravel()
    return array.flatten("K")
