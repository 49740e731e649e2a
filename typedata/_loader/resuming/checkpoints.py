"""A pass's progress as plain data, and back. `_datasets.migrations` covers older formats."""

import copy
from collections.abc import Collection
from typing import Any, TypeVar

from typedata._datasets.identity import Identity
from typedata._datasets.migrations import upgraded_checkpoint, upgraded_stream_part
from typedata._loader.resuming.progress import (
    OwnState,
    PartPosition,
    PassStart,
    Progress,
    Settings,
    Stage,
    StreamPosition,
)
from typedata._schema.errors import TypedataError
from typedata._schema.text import brief
from typedata._workers.seeds import Seeds

T = TypeVar("T")

FORMAT_VERSION = 4
SIZES = ("batch_size", "max_tokens", "world_size")
"""The settings that may change within an epoch of a map-style dataset."""
WAS_AND_IS = "{} was {} and is now {}"
NOT_STRICT_HINT = "To go on all the same, say load_state_dict(state, strict=False)."
_WORDS = {
    "dataset_length": "the dataset's length",
    "batch_size": "the batch size (batch_size)",
    "world_size": "the world size",
    "lengths": "the checksum of the dataset's lengths",
    "batches": "the number of batches",
    "stream": "the stream's name",
    "lanes": "the number of workers that the stream splits itself among",
}


def dump(progress: Progress) -> dict[str, Any]:
    assert progress.seeds is not None and progress.settings is not None
    return {
        "typedata": FORMAT_VERSION,
        "fits": progress.settings(),
        "seeds": [progress.seeds.order, progress.seeds.rng],
        "sampler_seeds": list(progress.seeds.sampler),
        "epoch": progress.epoch,
        "position": progress.position,
        "stages": [stage._asdict() for stage in progress.stages],
        "rank": progress.rank,
        "checksum": progress.keys_checksum,
        "data": {name: list(entry) for name, entry in (progress.data or {}).items()},
        "deals_whole_batches": progress.deals_whole_batches,
        "seeds_stream": progress.seeds_stream,
        "stream": progress.stream and _dump_stream(progress.stream),
        "starts": [start and _dump_start(start) for start in progress.starts],
    }


def _dump_stream(stream: StreamPosition) -> dict[str, Any]:
    parts = [
        {
            "unit": part.window,
            **_dump_own(part.own),
            "earlier": _dump_own(part.earlier),
            "ended": part.ended,
            "checksum": part.checksum,
            "taken": f"{part.taken:x}",
            "window_checksum": part.window_checksum,
        }
        for part in stream.parts
    ]
    return {"rank": stream.rank, "lanes": parts, "within": stream.format_2_batches}


def _dump_own(own: OwnState) -> dict[str, Any]:
    return {"consumed": own.items, "state": copy.deepcopy(own.state)}


def _dump_start(start: PassStart) -> dict[str, Any]:
    return {
        "state": copy.deepcopy(start.state),
        "epoch": start.epoch,
        "taken": f"{start.taken:x}",
        "after_break": start.after_break,
    }


def load(state: Any) -> Progress:
    """The progress that a state holds.

    It refuses what is no state, a newer one and a damaged one.
    """
    if not isinstance(state, dict) or type(state.get("typedata")) is not int:
        raise TypedataError(f"This is not the state of a TypedLoader: {brief(state)}")
    version = _number(state, "typedata", least=1)
    if version > FORMAT_VERSION:
        raise TypedataError(
            f"The loader state has format version {version}, and this typedata reads up to "
            f"{FORMAT_VERSION}. Upgrade typedata."
        )
    state = upgraded_checkpoint(state, version)
    settings = dict(_entry(state, "fits", dict))
    order, rng = _numbers(state, "seeds", count=2)
    progress = Progress(
        _number(state, "epoch"),
        _number(state, "position"),
        tuple(map(stage_of, _dicts(state, "stages"))),
        _optional_number(state, "checksum"),
        starts=tuple(start and _load_start(start) for start in _dicts(state, "starts", None)),
        seeds=Seeds(order, rng, _numbers(state, "sampler_seeds")),
        settings=settings.copy,
        data=_load_identity(state),
        rank=_optional_number(state, "rank"),
        restored=True,
        deals_whole_batches=_entry(state, "deals_whole_batches", bool),
        seeds_stream=_entry(state, "seeds_stream", bool),
    )
    if not all(is_sized_alike(stage._asdict(), settings) for stage in progress.stages):
        raise _damaged("stages", state)
    if len(progress.starts) not in (0, settings.get("lanes")):
        raise _damaged("starts", state)
    if state.get("stream") is not None:
        progress.stream = _load_stream(_entry(state, "stream", dict), settings.get("lanes"))
    return progress


def is_sized_alike(then: Settings, now: Settings) -> bool:
    """Whether the same arguments size the batches, whatever their values."""
    return all((then.get(name) is None) == (now.get(name) is None) for name in SIZES)


def stage_of(stored: dict[str, Any]) -> Stage:
    return Stage(
        _number(stored, "position"),
        _number(stored, "world_size", least=1),
        _optional_number(stored, "batch_size", least=1),
        _optional_number(stored, "max_tokens", least=1),
        _optional_number(stored, "batches"),
    )


def _load_identity(state: dict[str, Any]) -> Identity:
    stored = _entry(state, "data", dict)
    for entry in stored.values():
        if not isinstance(entry, list) or list(map(type, entry)) != [int, str]:
            raise _damaged("data", state)
    return {name: (checksum, kind) for name, (checksum, kind) in stored.items()}


def _load_stream(stream: dict[str, Any], part_count: object) -> StreamPosition:
    stored = _dicts(stream, "lanes")
    if len(stored) != part_count:
        raise _damaged("lanes", stream)
    parts = tuple(map(_load_part, stored))
    within = None if stream.get("within", 0) is None else _number(stream, "within")
    return StreamPosition(_number(stream, "rank"), parts, within)


def _load_part(part: dict[str, Any]) -> PartPosition:
    part = upgraded_stream_part(part)
    return PartPosition(
        _number(part, "unit"),
        _load_own(part),
        _load_own(_entry(part, "earlier", dict)),
        _entry(part, "ended", bool),
        _optional_number(part, "checksum"),
        taken=_bits(part, "taken"),
        window_checksum=_optional_number(part, "window_checksum"),
    )


def _load_own(own: dict[str, Any]) -> OwnState:
    return OwnState(copy.deepcopy(own.get("state")), _number(own, "consumed"))


def _load_start(start: dict[str, Any]) -> PassStart:
    return PassStart(
        copy.deepcopy(start.get("state")),
        _number(start, "epoch"),
        _bits(start, "taken"),
        _entry(start, "after_break", bool),
    )


def _entry(state: dict[str, Any], key: str, kind: type[T]) -> T:
    value = state.get(key)
    if not isinstance(value, kind):
        raise _damaged(key, state)
    return value


def _number(state: dict[str, Any], key: str, least: int = 0) -> int:
    number = _entry(state, key, int)
    if isinstance(number, bool) or not least <= number < 2**63:
        raise _damaged(key, state)
    return number


def _numbers(state: dict[str, Any], key: str, count: int | None = None) -> tuple[int, ...]:
    numbers = _entry(state, key, list)
    if count not in (None, len(numbers)):
        raise _damaged(key, state)
    return tuple(_number({key: number}, key) for number in numbers)


def _optional_number(state: dict[str, Any], key: str, least: int = 0) -> int | None:
    if state.get(key) is None:
        return None
    return _number(state, key, least)


def _dicts(state: dict[str, Any], key: str, *allowed: None) -> list[Any]:
    entries = _entry(state, key, list)
    if not all(isinstance(entry, dict) or entry in allowed for entry in entries):
        raise _damaged(key, state)
    return entries


def _bits(state: dict[str, Any], key: str) -> int:
    """Read a bit mask.

    It is stored in hexadecimal, since `torch.load` takes no very long integer.
    """
    text = _entry(state, key, str)
    if not text or text.strip("0123456789abcdef"):
        raise _damaged(key, state)
    return int(text, 16)


def _damaged(key: str, state: dict[str, Any]) -> TypedataError:
    found = "missing"
    if key in state:
        found = brief(state[key])
    return TypedataError(f"The loader state is damaged: its {key!r} is {found}.")


def differences(then: Settings, now: Settings, template: str) -> list[str]:
    """The settings that differ, in words. `template` takes a setting and its two values."""
    return [
        template.format(_WORDS.get(name, name), repr(then.get(name)), repr(value))
        for name, value in now.items()
        if then.get(name) != value
    ]


def require_same(progress: Progress, now: Settings, ignored: Collection[str] = ()) -> None:
    """Refuse a restored position that would mean other batches with the settings of `now`."""
    assert progress.settings is not None
    saved = progress.settings()
    now = {name: value for name, value in now.items() if name not in ignored}
    if found := differences(saved, now, WAS_AND_IS):
        raise state_mismatch(progress.epoch, "; ".join(found), "Build the loader as it was")
    batches = saved.get("batches")
    if isinstance(batches, int) and progress.position > batches and not progress.stages:
        raise TypedataError(
            f"The loader state is damaged: its 'position' is {progress.position}, and an epoch "
            f"has {batches} batches."
        )


def state_mismatch(epoch: int, cause: str, fix: str, *notes: str) -> TypedataError:
    """The refusal of a state that would lose or repeat samples."""
    sentences = [
        f"The state does not fit this loader: {cause}.",
        f"{fix}, or start that epoch afresh with set_epoch({epoch}).",
        *notes,
    ]
    return TypedataError(" ".join(sentences))
