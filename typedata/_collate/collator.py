"""Raw or checked samples in, one `Batch` out.

Structure is checked for each sample, and values once for the batch. Only if that fails are the
samples checked one by one, so the errors are those that `validate` gives.
"""

import dataclasses
from collections.abc import Callable, Sequence
from typing import Any

import torch

from typedata._batch.batch import batch_class, new_batch
from typedata._collate.computed import ComputedWriter, write_lengths
from typedata._collate.lists import ListWriter, check_sendable
from typedata._collate.sizes import Blame, Doubt, Sizes
from typedata._collate.tensors import TensorWriter
from typedata._errors import Origin, SampleError, TypedataError, sample_name
from typedata._mapping import Sample
from typedata._memory.pool import Allocator
from typedata._memory.shared import default_allocator, in_worker_process
from typedata._spec.layout import Record
from typedata._validate.checker import Checker
from typedata._validate.fields import FieldCheck

OnBad = Callable[[int, SampleError], None]
"""Told the position and the error of each bad sample. It raises, or the sample is left out."""


@dataclasses.dataclass
class Tally:
    """Counts for one batch, or summed over many."""

    samples: int = 0
    elements: int = 0
    padding: int = 0
    truncated: int = 0
    repaired: int = 0

    def count_amended(self, samples: Sequence[Any]) -> None:
        for sample in samples:
            if type(sample) is not dict and isinstance(sample, Sample) and sample._amended:
                self.truncated += "truncated" in sample._amended
                self.repaired += "repaired" in sample._amended


class Origins(Sequence[Origin]):
    """Those of samples from one dataset. Each is made only if it is asked for."""

    def __init__(self, name: str, indices: Sequence[Any]) -> None:
        self.name, self.indices = name, indices

    def __len__(self) -> int:
        return len(self.indices)

    def __getitem__(self, position: Any) -> Any:
        return self.name, self.indices[position], ""


def raise_error(position: int, error: SampleError) -> None:
    raise error


class Collator:
    def __init__(self, checker: Checker) -> None:
        self.checker, self.layout = checker, checker.layout
        self.writers = {c.field: _writer_for(c) for c in checker.checks if c.field.record is None}
        self.objects = [field for field in self.layout.fields if field.kind == "object"]
        self.classes = {
            record: batch_class(self.layout.root.factory, record.path)
            for record in self.layout.records
            if not record.listed
        }

    def __call__(self, samples: Sequence[Any]) -> Any:
        """The `collate_fn` for any loader."""
        if isinstance(samples, Sample | dict):
            raise TypedataError("collate takes a list of samples, and this is one sample.")
        samples = list(samples)
        if not samples:
            raise TypedataError("collate needs at least one sample.")
        origins = list(map(origin_of, samples))
        memory = default_allocator()
        memory.tick()
        return self.collate(samples, origins, memory, Tally())

    def collate(
        self,
        samples: list[Any],
        origins: Sequence[Origin | None],
        memory: Allocator,
        tally: Tally,
        on_bad: OnBad = raise_error,
        *,
        recheck: bool = False,
        guard: Callable[[Sizes], None] | None = None,
    ) -> Any:
        """The batch, or `None` if `on_bad` left no sample.

        `recheck` trusts no earlier check. `guard` may `Blame` a sample for its size.
        """
        checker = self.checker
        trusted = not recheck and all(map(checker.is_checked, samples))
        if trusted or not checker.runs_user_code:
            try:
                with memory.turn():
                    return self._assemble(list(samples), origins, memory, tally, trusted, guard)
            except (Doubt, SampleError):
                pass

        origins = [origin or _unknown(position) for position, origin in enumerate(origins)]
        good = {}
        for position, sample in enumerate(samples):
            try:
                sound = not recheck and checker.is_checked(sample) and checker.scan(sample)
                good[position] = sample if sound else checker.validate(sample, origins[position])
            except SampleError as error:
                on_bad(position, error)
        while good:
            kept = [origins[position] for position in good]
            try:
                return self._assemble(list(good.values()), kept, memory, tally, True, guard)
            except Blame as blame:
                position, refusal = list(good)[blame.position], self._word(blame, kept)
            del good[position]
            on_bad(position, refusal)
        return None

    def _word(self, blame: Blame, origins: Sequence[Origin | None]) -> SampleError:
        problem = blame.problem
        if blame.other is not None:
            like = f" as in {sample_name(origins[blame.other])}, got"
            problem = dataclasses.replace(
                problem, message=problem.message.replace(", got", like, 1)
            )
        return self.checker.refusal(origins[blame.position], [problem])

    def _assemble(
        self,
        samples: list[Any],
        origins: Sequence[Origin | None],
        memory: Allocator,
        tally: Tally,
        trusted: bool,
        guard: Callable[[Sizes], None] | None,
    ) -> Any:
        scan, screen = self.checker.scan, None if trusted else self.checker.screen
        rows = list(map(scan, samples))
        if screen is not None or None in rows:
            for position, row in enumerate(rows):
                if row is None or (screen is not None and not screen(row)):
                    if trusted:  # its shape was changed in place
                        raise Doubt
                    # Bad, or else to be truncated, repaired or shaped.
                    samples[position] = self.checker.validate(samples[position])
                    rows[position] = scan(samples[position])
        sizes = Sizes(self.layout, list(zip(*rows, strict=True)), len(rows))
        if self.objects and in_worker_process():
            for field in self.objects:
                check_sendable(field, sizes.columns[field.slot])
        if guard is not None:
            guard(sizes)
        batch = self._record(self.layout.root, sizes, memory, trusted, _indices(origins))
        tally.samples += len(samples)
        if self.checker.amends:
            tally.count_amended(samples)
        tally.elements += sizes.elements
        tally.padding += sizes.padding
        return batch

    def _record(
        self,
        record: Record,
        sizes: Sizes,
        memory: Allocator,
        trusted: bool,
        indices: list[Any] | None,
    ) -> Any:
        values = dict.fromkeys(record.keys)
        for field in record.fields:
            column = sizes.columns[field.slot]
            if field.record is None:
                value = self.writers[field].write(column, sizes, memory, trusted)
            else:
                value = self._record(field.record, sizes, memory, trusted, indices)
                if field.listed:
                    value = [
                        None if raw is None else v for raw, v in zip(column, value, strict=True)
                    ]
            values[field.key] = value
            if field.presence_key:
                values[field.presence_key], present = memory.empty([sizes.count], "bool")
                present[...] = [item is not None for item in column]
        if record.listed:
            return [
                dict(zip(values, row, strict=True)) for row in zip(*values.values(), strict=True)
            ]
        for dim in record.ragged.values():
            if dim.lengths_key and dim.outer:
                values[dim.lengths_key[-1]] = write_lengths(dim, sizes, memory)
            elif dim.lengths_key:
                values[dim.lengths_key[-1]] = torch.from_numpy(sizes.of_dim(dim).lengths)
        return new_batch(self.classes[record], values, indices)


def _writer_for(check: FieldCheck) -> TensorWriter | ListWriter | ComputedWriter:
    if check.field.kind == "computed":
        return ComputedWriter(check)
    return ListWriter(check) if check.field.listed else TensorWriter(check)


def _indices(origins: Sequence[Origin | None]) -> list[Any] | None:
    if type(origins) is Origins:
        return list(origins.indices)
    indices = [origin[1] if origin else None for origin in origins]
    return None if None in indices else indices


def origin_of(sample: Any) -> Origin | None:
    return sample._origin if type(sample) is not dict and isinstance(sample, Sample) else None


def _unknown(position: int) -> Origin:
    return f"Sample {position} of the batch", None, ""
