"""A `__getitem__` that gives another index's sample, as `except OSError: return self[i + 1]` does.

Nothing in such a sample shows it, so for the time of a scan the class's method is watched.
"""

import functools
import types
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from typing import Any, NamedTuple

from typedata._audit.collector import ReadWatcher
from typedata._audit.reader import Reader
from typedata._collate.screening import Screen
from typedata._datasets.sources.composed import nested_datasets
from typedata._schema.errors import Problem
from typedata._schema.text import brief

KIND = "substitute"
HINT = "Let __getitem__ raise, and give the loader on_error='skip' or 'replace'."


class _Read(NamedTuple):
    """One call of `dataset[key]`, and its result."""

    dataset: object
    key: object
    sample: object


class Substitutes(ReadWatcher):
    """Notes every `dataset[key]` that happens while one sample is read."""

    @contextmanager
    def watching(self, source: Reader, screen: Screen) -> Iterator[None]:
        self._source = source
        self._reads: list[_Read] = []
        with ExitStack() as stack:
            datasets = () if source.is_columnar() else nested_datasets(source.given)
            kinds: set[Any] = set(map(type, datasets))
            for kind in filter(_is_users, kinds):
                own = vars(kind).get("__getitem__")
                kind.__getitem__ = self._watched(kind.__getitem__)
                stack.callback(_restore, kind, own)
            yield
        del self._source, self._reads

    def _watched(self, method: types.FunctionType) -> Any:
        @functools.wraps(method)
        def watched(dataset: object, key: object, *more: object, **named: object) -> object:
            sample = method(dataset, key, *more, **named)
            self._reads.append(_Read(dataset, key, sample))
            return sample

        return watched

    def note_read(self, position: int, raw: object) -> None:
        if not self._reads:
            return
        dataset, sample_id = self._source.locate(position)
        reads, self._reads = [*self._reads, _Read(dataset, sample_id.index, raw)], []
        first: dict[tuple[int, int], _Read] = {}
        for read in reads:
            inner = first.setdefault((id(read.dataset), id(read.sample)), read)
            if isinstance(read.key, int) and isinstance(inner.key, int) and inner.key != read.key:
                message = (
                    f"{sample_id} is the sample of index {brief(inner.key)}, which so comes twice "
                    "and hides a failure"
                )
                # The first substitute stands for all.
                self.note(position, Problem(None, KIND, message, HINT), subject=KIND)
                return


def _is_users(kind: type) -> bool:
    method = getattr(kind, "__getitem__", None)
    is_ours = kind.__module__.partition(".")[0] in ("torch", "typedata")
    return isinstance(method, types.FunctionType) and not is_ours


def _restore(kind: Any, own: object) -> None:
    if own is None:
        delattr(kind, "__getitem__")
    else:
        kind.__getitem__ = own
