"""Reads the samples that a schema is inferred from, and keeps only what was seen of each."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import chain
from typing import Any, NamedTuple

from typedata._audit.infer.observe import Seen, observe
from typedata._audit.parallel import Reading, TaskResult, results_of, workers_for
from typedata._audit.reader import Ended, Lane, Mark, Reader
from typedata._check.convert.files import sought_from
from typedata._check.convert.many import Item
from typedata._datasets.sources.source import is_typed
from typedata._schema.errors import SampleError, read_error

TABLE_CHUNK = 64
SAMPLES_OF_AN_ITEM = 4


class Observation(NamedTuple):
    """What was seen of the sample, or the list of samples, at one position."""

    position: int
    samples: Sequence[Seen | SampleError | None]
    is_item: bool = False
    """Whether the dataset gave a list of samples."""


@dataclass
class Observations(TaskResult):
    """What one task of a survey saw."""

    by_position: dict[int, Observation | None] = field(default_factory=dict)
    """What was seen at each position.

    It is `None` for a sample that killed its worker, which the scan that follows names.
    """


def survey(source: Reader, extent: int, limit: int, workers: int) -> Iterator[Observation]:
    """Observe up to `limit` of the first `extent` samples.

    With workers, only a table is read in this process.
    """
    observer, positions = _Observer(source), source.spread_positions(extent, limit)
    if not source.can_go_back:
        workers = min(workers, 1)
    with workers_for(observer, 0 if observer.by_column else workers) as pool:
        results = results_of(observer, [Lane(positions)] * max(len(pool), 1), pool)
        arrived: dict[int, Observation | None] = {}
        for position in positions:  # in order, whichever worker was first
            while position not in arrived:
                if (result := next(results, None)) is None:
                    return
                arrived |= result.by_position
            if (observation := arrived.pop(position)) is not None:
                yield observation


class _Observer(Reading[Observations]):
    """The reading that a survey does: it observes each sample, and checks none."""

    result_type = Observations

    def __init__(self, source: Reader) -> None:
        self.source, self.by_column = source, source.is_columnar()

    def read(self, positions: Sequence[int], mark: Mark | None) -> Observations:
        result = Observations(samples=len(positions))
        samples = self._samples(positions, mark)
        for position in positions:
            try:
                result.by_position[position] = self._observation(position, next(samples))
            except Ended as end:
                if end.args:  # the error that broke the stream off
                    result.by_position[position] = Observation(position, end.args)
                result.ended = True
                break
        return result

    def _samples(self, positions: Sequence[int], mark: Mark | None) -> Iterator[object]:
        if not self.by_column:
            return (self.source.read(position, mark) for position in positions)
        chunks = (positions[at : at + TABLE_CHUNK] for at in range(0, len(positions), TABLE_CHUNK))
        return chain.from_iterable(self.source.read_columns(chunk).samples for chunk in chunks)

    def crash_at(self, position: int, how: str) -> Observations:
        return Observations(samples=1, by_position={position: None})

    def _observation(self, position: int, raw: object) -> Observation:
        if isinstance(raw, list) and (type(raw) is Item or _holds_samples(raw)):
            members = raw[:SAMPLES_OF_AN_ITEM]
            return Observation(position, [self._seen(position, each) for each in members], True)
        return Observation(position, [self._seen(position, raw)])

    def _seen(self, position: int, raw: object) -> Seen | SampleError | None:
        if type(raw) is SampleError:
            return raw
        dataset: Any = self.source.locate(position)[0]
        try:
            with sought_from(dataset._typedata_root if is_typed(dataset) else None):
                return observe(raw)
        except Exception as error:  # a lazy value, such as a truncated JPEG, is read only now
            return read_error(self.source.origin(position), error)


def _holds_samples(values: list[object]) -> bool:
    """Whether a list holds samples. Any other list is one sample, with its fields in order."""
    return all(isinstance(value, Mapping | tuple) for value in values)
