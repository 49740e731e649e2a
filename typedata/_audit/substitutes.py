"""A `__getitem__` that gives another index's sample, as `except OSError: return self[i + 1]` does.

Nothing in such a sample shows it, so for the time of a scan the class's method is watched.
"""

import functools
import types
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from typing import Any, NamedTuple

from typedata._errors import Problem, SampleId
from typedata._sources.composed import nested_datasets
from typedata._text import brief

SUBSTITUTE = "substitute"


class _Read(NamedTuple):
    dataset: object
    key: object
    sample: object


class Substitutes:
    """Notes every `dataset[key]` that happens while one sample is read."""

    def __init__(self, dataset: object) -> None:
        kinds = {type(each) for each in nested_datasets(dataset)}
        self.kinds: list[Any] = [kind for kind in kinds if _is_users(kind)]
        self.reads: list[_Read] = []

    @contextmanager
    def watching(self) -> Iterator[None]:
        with ExitStack() as stack:
            for kind in self.kinds:
                own = vars(kind).get("__getitem__")
                kind.__getitem__ = self._watched(kind.__getitem__)
                stack.callback(_restore, kind, own)
            yield

    def _watched(self, method: types.FunctionType) -> Any:
        @functools.wraps(method)
        def watched(dataset: object, key: object, *more: object, **named: object) -> object:
            sample = method(dataset, key, *more, **named)
            self.reads.append(_Read(dataset, key, sample))
            return sample

        return watched

    def warning(self, dataset: object, sample_id: SampleId, sample: object) -> Problem | None:
        """Call this after each read, with the innermost dataset, and what came from it."""
        reads, self.reads = [*self.reads, _Read(dataset, sample_id.index, sample)], []
        first: dict[tuple[int, int], _Read] = {}
        for read in reads:
            inner = first.setdefault((id(read.dataset), id(read.sample)), read)
            if isinstance(read.key, int) and isinstance(inner.key, int) and inner.key != read.key:
                return Problem(
                    None,
                    SUBSTITUTE,
                    f"{sample_id} is the sample of index {brief(inner.key)}, which so comes twice "
                    "and hides a failure",
                    "Let __getitem__ raise, and give the loader on_error='skip' or 'replace'.",
                )
        return None


def _is_users(kind: type) -> bool:
    method = getattr(kind, "__getitem__", None)
    is_ours = kind.__module__.partition(".")[0] in ("torch", "typedata")
    return isinstance(method, types.FunctionType) and not is_ours


def _restore(kind: Any, own: object) -> None:
    if own is None:
        delattr(kind, "__getitem__")
    else:
        kind.__getitem__ = own
