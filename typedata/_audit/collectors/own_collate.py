"""The samples on which a `DataLoader`'s own collate fails.

What a collate takes cannot be read off it. So samples are sorted by their form, and the collate is
tried on a batch of the usual form, and on that batch with one sample of each other form.
"""

from collections.abc import Hashable, Iterator, Mapping, Sequence
from functools import partial
from itertools import islice
from numbers import Number
from typing import Any

from torch.utils.data import BatchSampler, DataLoader, IterableDataset

from typedata._audit.collector import CaseCollector, Chunk, Positions, Scan
from typedata._audit.reader import Reader
from typedata._audit.report.summary import Summary
from typedata._loader.loader import TypedLoader
from typedata._schema.errors import Problem, describe_exception

TRIED_FORMS, LARGEST_BATCH = 8, 64
STREAM_REACH = 10_000
"""How far a stream is read again, to find the samples to try."""

_MIXED = (
    "Most samples have other sizes, keys or types. Pad or crop to one size, or let "
    "typed(dataset, schema).dataloader() pad them."
)
_ANY = "It fails even on samples that are all alike. Is a transform such as ToTensor() missing?"


def has_own_collate(loader: DataLoader[Any] | None) -> bool:
    """Whether a loader makes batches, and not by its schema."""
    return not (loader is None or isinstance(loader, TypedLoader) or loader.batch_sampler is None)


class OwnCollate(CaseCollector):
    """Notes the form of each sample: its keys, shapes and kinds of value."""

    def add(self, chunk: Chunk) -> None:
        for position, raw in zip(chunk.positions, chunk.raw, strict=True):
            self.cases[_form(raw)].append(position)

    def blame(self, scan: Scan, summary: Summary) -> Iterator[tuple[Problem, Positions]]:
        groups = sorted(map(sorted, self.cases.values()), key=lambda each: (-len(each), each[0]))
        if not groups:
            return
        loader: Any = scan.source.loader
        usual, *others = groups
        if type(loader.batch_sampler) is not BatchSampler or loader.batch_sampler.batch_size == 1:
            others, size = [], 1  # a sampler of the user's own may keep the forms apart
        else:
            size = min(loader.batch_sampler.batch_size, LARGEST_BATCH)
        tried = [group[0] for group in others[:TRIED_FORMS]]
        failures = scan.revisit(partial(_failures, usual=usual[:size], others=tried))
        if failures is None:
            summary.unchecked.append("the loader's collate, whose samples could not be read again")
        elif failures[0]:
            yield _problem(failures[0], _ANY), [each for group in groups for each in group]
        else:
            if all(failures[1:]):  # then it takes no form but the usual one
                failures += failures[-1:] * (len(others) - len(tried))
            for failure, group in zip(failures[1:], others, strict=False):
                if failure:
                    yield _problem(failure, _MIXED), group


def _problem(failure: str, hint: str) -> Problem:
    message = f"the loader's collate_fn fails on a batch with such a sample: {failure}"
    return Problem(None, "collate", message, hint)


def _form(value: Any) -> Hashable:
    if isinstance(value, Number):
        return "number"
    if hasattr(value, "shape"):
        return tuple(value.shape) or "number"
    if isinstance(value, Mapping):
        return frozenset((key, _form(each)) for key, each in value.items())
    if isinstance(value, list) and value and isinstance(value[0], Number | str):
        return "list", len(value)
    if isinstance(value, list | tuple):
        return "items", *map(_form, value)
    if hasattr(value, "__dataclass_fields__"):
        return tuple(_form(getattr(value, name)) for name in value.__dataclass_fields__)
    return type(value).__name__


def _failures(source: Reader, usual: Sequence[int], others: Sequence[int]) -> list[str] | None:
    """What the collate raises on the usual samples, and with each other one. "" is no failure."""
    loader: Any = source.loader
    failures = []
    for positions in [usual, *([*usual[: max(1, len(usual) - 1)], each] for each in others)]:
        try:
            samples = _fetched(source, positions)
        except Exception:
            return None
        try:
            loader.collate_fn(samples)
        except Exception as error:
            failures.append(describe_exception(error))
        else:
            failures.append("")
    return failures


def _fetched(source: Reader, positions: Sequence[int]) -> Any:
    """Samples as the loader would get them from its dataset."""
    assert source.loader is not None
    dataset: Any = source.loader.dataset
    if isinstance(dataset, IterableDataset):
        items = enumerate(islice(dataset, min(max(positions) + 1, STREAM_REACH)))
        found = {position: item for position, item in items if position in positions}
        return [found[position] for position in positions]
    keys = list(map(source.key_at, positions))
    if getattr(dataset, "__getitems__", None):
        return dataset.__getitems__(keys)
    return [dataset[key] for key in keys]
