"""A pass's progress as plain data, and back.

Format 2 adds `sampler_seeds`, `deals_whole_batches` and a stream's checksums to format 1. The keys
keep the names that they were first stored under.
"""

import copy
from collections.abc import Collection
from typing import Any, TypeVar

from typedata._errors import TypedataError
from typedata._loader.progress import PartPosition, Progress, Settings, StreamPosition
from typedata._loader.seeds import Seeds
from typedata._text import brief

T = TypeVar("T")

FORMAT_VERSION = 2
_WORDS = {
    "dataset_length": "the dataset's length",
    "batch_size": "the batch size (batch_size)",
    "world_size": "the world size",
    "lengths": "the checksum of the dataset's lengths",
    "batches": "the number of batches",
    "stream": "the stream's name",
    "lanes": "the number of workers that the stream splits itself among",
}


def dump(progress: Progress, seeds: Seeds, settings: Settings, *, behind: bool) -> dict[str, Any]:
    """`behind` leaves out the last batch yielded, for a consumer that has not used it yet."""
    position, stream = progress.position, progress.stream
    if behind and progress.previous is not None:
        position, stream = progress.previous
    return {
        "typedata": FORMAT_VERSION,
        "fits": settings,
        "seeds": [seeds.order, seeds.rng],
        "sampler_seeds": list(seeds.sampler),
        "epoch": progress.epoch,
        "position": position,
        "deals_whole_batches": progress.deals_whole_batches,
        "stream": stream and _dump_stream(stream),
    }


def _dump_stream(stream: StreamPosition) -> dict[str, Any]:
    parts = [
        {
            "unit": part.window,
            "consumed": part.consumed,
            "state": copy.deepcopy(part.state),
            "ended": part.ended,
            "checksum": part.checksum,
        }
        for part in stream.parts
    ]
    return {
        "rank": stream.rank,
        "lanes": parts,
        "within": stream.within,
        "checksum": stream.window_checksum,
    }


def load(state: Any) -> Progress:
    """Refuses what is no state, a newer one and a damaged one."""
    if not isinstance(state, dict) or type(state.get("typedata")) is not int:
        raise TypedataError(f"This is not the state of a TypedLoader: {brief(state)}")
    version = _number(state, "typedata", least=1)
    if version > FORMAT_VERSION:
        raise TypedataError(
            f"The loader state has format version {version}, and this typedata reads up to "
            f"{FORMAT_VERSION}. Upgrade typedata."
        )
    if version == 1:
        state = {"sampler_seeds": [], "deals_whole_batches": True, **state}
    settings = dict(_entry(state, "fits", dict))
    order, rng = _numbers(state, "seeds", count=2)
    progress = Progress(
        _number(state, "epoch"),
        _number(state, "position"),
        seeds=Seeds(order, rng, _numbers(state, "sampler_seeds")),
        settings=settings.copy,
        restored=True,
        deals_whole_batches=_entry(state, "deals_whole_batches", bool),
    )
    if state.get("stream") is not None:
        progress.stream = _load_stream(_entry(state, "stream", dict), settings.get("lanes"))
    return progress


def _load_stream(stream: dict[str, Any], part_count: object) -> StreamPosition:
    stored = _entry(stream, "lanes", list)
    if len(stored) != part_count or not all(isinstance(part, dict) for part in stored):
        raise _damaged("lanes", stream)
    parts = tuple(
        PartPosition(
            _number(part, "unit"),
            _number(part, "consumed"),
            copy.deepcopy(part.get("state")),
            _entry(part, "ended", bool),
            _checksum(part),
        )
        for part in stored
    )
    rank, within = _number(stream, "rank"), _number(stream, "within")
    return StreamPosition(rank, parts, within, _checksum(stream))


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


def _checksum(state: dict[str, Any]) -> int | None:
    if state.get("checksum") is None:
        return None
    return _number(state, "checksum")


def _damaged(key: str, state: dict[str, Any]) -> TypedataError:
    found = "missing"
    if key in state:
        found = brief(state[key])
    return TypedataError(f"The loader state is damaged: its {key!r} is {found}.")


def require_same(progress: Progress, now: Settings, ignored: Collection[str] = ()) -> None:
    """Refuse a restored position that would mean other batches with the settings of `now`."""
    assert progress.settings is not None
    saved = progress.settings()
    differences = [
        f"{_WORDS.get(name, name)} was {saved.get(name)!r} and is now {value!r}"
        for name, value in now.items()
        if saved.get(name) != value and name not in ignored
    ]
    if differences:
        raise TypedataError(
            f"The state does not fit this loader: {'; '.join(differences)}. Build the loader "
            f"as it was, or start that epoch afresh with set_epoch({progress.epoch})."
        )
    batches = saved.get("batches")
    if isinstance(batches, int) and progress.position > batches:
        raise TypedataError(
            f"The loader state is damaged: its 'position' is {progress.position}, and an epoch "
            f"has {batches} batches."
        )
