"""A batch of some samples of other batches, laid out as the collate would have.

Tensors are gathered where they lie, and no value is checked again. Only lengths come to the CPU.
"""

from collections.abc import Callable, Sequence, Sized
from typing import Any

import numpy as np
import torch
from torch import Tensor

from typedata._batch import geometry
from typedata._batch.index import BatchIndex, lookup
from typedata._batch.placement import shifts_indices
from typedata._batch.relayout import Pick, Target, axes_of, gather, repadded
from typedata._batch.unbatch import Unbatcher, leaves_in
from typedata._check.arrays import TORCH
from typedata._schema.errors import TypedataError
from typedata._schema.sample import same
from typedata._schema.spec.layout import Axis, Field, Record, sample_axis
from typedata._schema.tensor_classes import ARRAY_TYPES
from typedata._schema.tensor_classes.subclasses import plain, with_class_of
from typedata._schema.text import brief

NewBatch = Callable[[Record, dict[str, Any]], Any]


def positions_of(which: object, count: int) -> np.ndarray:
    """The samples that the argument of `Batch.select` names."""
    if isinstance(which, Tensor):
        which = which.cpu().numpy()
    if not isinstance(which, slice):
        which = np.asarray(which)
        if which.ndim != 1 or (which.size and which.dtype.kind not in "biu"):
            raise TypedataError(
                f"select takes a slice, a list of positions or a mask, not {brief(which.tolist())}."
            )
        if not which.size:
            which = slice(0)
    try:
        positions = np.arange(count)[which].copy()  # torch takes no negative stride
    except IndexError as error:
        raise TypedataError(f"This batch has {count} samples: {error}.") from None
    if not len(positions):
        raise TypedataError("That selects no sample, and a batch needs at least one.")
    return positions


def picked(picks: Sequence[Pick], lists: Sequence[Sequence[Any]]) -> list[Any]:
    """The picked samples' entries, from a list for each batch with an entry for each sample."""
    pairs = zip(picks, lists, strict=True)
    return [values[position] for pick, values in pairs for position in pick.positions.tolist()]


def require_layout(given: BatchIndex, due: BatchIndex) -> None:
    """Raise unless a batch, or a record's batch inside one, can be read as another schema's."""

    def layout(views: BatchIndex) -> list[object]:
        fields = views.fields.items()
        return [(name, f.spec.options(), [axis.ragged for axis in f.axes]) for name, f in fields]

    if given is not due and not same(layout(given), layout(due)):
        raise TypedataError(
            f"concat takes batches of {due.record.spec.name}, and this one of "
            f"{given.record.spec.name} has other fields, or lays them out differently."
        )


class Selection:
    """Makes one batch of `picks`, all of which have the layout of `views`."""

    def __init__(self, views: BatchIndex, picks: Sequence[Pick], new_batch: NewBatch) -> None:
        self.views, self.picks, self.new_batch = views, picks, new_batch
        self.target = Target(picks)

    def batch(self) -> Any:
        batch = self._record(self.views.record)
        result = Unbatcher(batch, self.views, self.target.count)
        for field in result.fields():
            if field.index_into and not field.listed:
                self._shift(field, result)
        for field in filter(_follows_the_batch, self.views.fields.values()):
            *records, key = self.views.path(field.path)
            if key in (holder := lookup(batch, tuple(records)) or {}):
                holder[key] = self._computed(field, result)
        return batch

    def _record(self, record: Record) -> Any:
        holders = [lookup(pick.batch.values, self.views.path(record.path)) for pick in self.picks]
        for holder in holders:
            if differing := set(holder) ^ set(holders[0]):
                keys = ", ".join(sorted(map(repr, differing)))
                raise TypedataError(f"Only some of these batches have {keys}.")
        fields = {field.key: field for field in record.fields}
        generated = _generated_keys(record)
        values = {}
        for key in holders[0]:
            given = [holder[key] for holder in holders]
            if key in fields:
                values[key] = self._field(fields[key], given)
            elif key in generated:
                values[key] = gather(self.target, given, generated[key])
            else:
                values[key] = self._added(key, given)
        return self.new_batch(record, values)

    def _field(self, field: Field, given: list[Any]) -> Any:
        if field.listed:
            return [self._repadded(field, value) for value in picked(self.picks, given)]
        if field.record is not None:
            return self._record(field.record)
        if _follows_the_batch(field):
            return None
        if field.spec.views:
            return self._views(field, given)
        if field.spec.none_if_empty and not any(pick.has_elements(field) for pick in self.picks):
            return None
        return self._tensor(field, [pick.batch.value_of(field) for pick in self.picks])

    def _added(self, key: str, given: list[Any]) -> Any:
        """The picked part of a key that the user added to the batches."""
        first, pairs = given[0], list(zip(given, self.picks, strict=True))
        if _is_one_value(first):
            if all(value is first or same(value, first) for value in given):
                return first
        elif all(len(value) == pick.batch.count for value, pick in pairs):
            if isinstance(first, list):
                return picked(self.picks, given)
            if isinstance(first, Tensor):
                return torch.cat([value[torch.from_numpy(pick.positions)] for value, pick in pairs])
        raise TypedataError(
            f"{key!r} was added to this batch, and is no tensor or list with an entry for each "
            "sample. Add it afterwards."
        )

    def _views(self, field: Field, given: list[list[Tensor]]) -> list[Tensor]:
        pairs = zip(given, self.picks, strict=True)
        counts = {len(views) for views, pick in pairs if pick.has(field)}
        if len(counts) > 1:
            raise TypedataError(f"{field.name} has {min(counts)} views, and also {max(counts)}.")
        tensors = []
        for number in range(max(counts, default=0)):
            same_place = [views[number] if number < len(views) else None for views in given]
            tensors.append(self._tensor(field, same_place))
        return tensors

    def _tensor(self, field: Field, given: Sequence[Tensor | None]) -> Tensor:
        tensors = [tensor if tensor is None else plain(tensor) for tensor in given]
        result = gather(self.target, tensors, field.axes, field)
        if field.spec.array_type is None:
            return result
        array_type = ARRAY_TYPES[field.spec.array_type]
        canvas = None
        if field.within:
            height, width = map(self.target.size_of, field.within)
            canvas = height, width
        pairs = zip(given, self.picks, strict=True)
        samples = [array_type.samples_of(tensor, pick.batch.count) for tensor, pick in pairs]
        return array_type.batched(result, picked(self.picks, samples), field.spec, canvas)

    def _repadded(self, field: Field, value: Any) -> Any:
        """One sample's value of a listed field, which may be padded on its parent's dims."""
        if field.record is not None and isinstance(value, dict):
            fields = {each.key: each for each in field.record.fields}
            return {
                key: self._repadded(fields[key], item) if key in fields else item
                for key, item in value.items()
            }
        if field.spec.collate != "pad" or value is None:
            return value
        if isinstance(value, list):  # of views
            return [self._repadded(field, view) for view in value]
        tensor = plain(value)
        for place, axis in enumerate(field.axes):
            if any(map(field.lays_out, axis.dims)):
                size, number = self.target.size_of(axis), sample_axis(field.axes, place)
                tensor = repadded(tensor, number, size, axis, field.spec.fill)
        return with_class_of(value, tensor)

    def _shift(self, field: Field, result: Unbatcher) -> None:
        """Have indices follow their samples, in place."""
        if not shifts_indices(field):
            return
        moves = []
        for axis in field.index_into:
            before = picked(self.picks, [pick.batch.starts(axis) for pick in self.picks])
            moves.append(np.subtract(result.starts(axis), before))
        for part, move in zip(result.data(field), np.transpose(moves).tolist(), strict=True):
            for indices in map(plain, leaves_in(part) if any(move) else ()):
                wide = indices.long()
                shift = move[0] if len(move) == 1 else wide.new_tensor(move)[:, None]
                indices.copy_(torch.where(wide < 0, wide, wide + shift))  # < 0: ignore_index

    def _computed(self, field: Field, result: Unbatcher) -> Tensor | int:
        spec, values = field.spec, result.values
        view = self.views.dims[self.views.name(field.of[0])]
        if spec.max_length_of:
            return max(geometry.documents(values, view).tolist(), default=0)
        if spec.offsets_of:
            tensor = geometry.offsets(geometry.documents(values, view))
        elif spec.segments_of:
            tensor = geometry.segments(values, view)
        else:
            tensor = geometry.positions(values, view)
        return tensor.to(TORCH[spec.dtypes[0]])


def _is_one_value(value: object) -> bool:
    """Whether `value` is one for the whole batch, such as a step's number.

    An array or a tuple may well have an entry for each sample.
    """
    if isinstance(value, Tensor):
        return value.ndim == 0
    return isinstance(value, str | bytes) or not isinstance(value, Sized)


def _follows_the_batch(field: Field) -> bool:
    """Whether a field is computed, and a sample's part of it depends on the other samples."""
    if field.spec.positions_of:
        return field.of[0].packed_to_size
    return field.per_batch or bool(field.spec.segments_of)


def _generated_keys(record: Record) -> dict[str, tuple[Axis, ...]]:
    """The keys that the collate adds, each with its axes."""
    keys = {field.presence_key: record.lists for field in record.fields if field.presence_key}
    keys |= {field.observed_key: field.axes for field in record.fields if field.observed_key}
    for dim in record.ragged.values():
        if dim.lengths_key:
            keys[dim.lengths_key[-1]] = axes_of(dim.outers)
    return keys
