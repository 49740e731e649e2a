"""Where a pass begins, for a stream that has a state of its own and may keep its position."""

import torch

from typedata._loader.progress import PartPosition, PassStart, Progress, ReachedBy

Starts = tuple[PassStart | None, ...]
"""One for each part of the stream."""


def starts_after(last: Progress) -> Starts:
    """Where the consumer stopped in a pass. Empty if that pass's copies of the stream are gone."""
    if last.window_size is None:
        return ()
    places = last.stream.parts if last.stream else (PartPosition(),) * len(last.starts)
    if last.finished:
        places = last.ends
    return tuple(_start_after(last, *pair) for pair in zip(last.starts, places, strict=True))


def _start_after(last: Progress, start: PassStart | None, place: PartPosition) -> PassStart | None:
    assert last.window_size is not None
    if start is None and place.window == 0:  # its worker has read ahead, and was not heard
        start = PassStart()
    if start is None or (place.ended and place.own.state is None):
        return None
    items, rows = last.window_size
    state, taken = start.state if place.own.state is None else place.own.state, 0
    if not place.ended:
        windows = place.own.items // items
        beyond_state = (place.window - windows) * rows  # there is none while it is read ahead
        taken = start.taken >> windows * rows | (place.taken + 1 << beyond_state) - 1
    reached_by = ReachedBy(place.reading, place.own.items, place.ended)
    return PassStart(state, last.epoch, taken, not last.finished, reached_by)


def is_plain(value: object) -> bool:
    """Whether `torch.load(weights_only=True)` reads it."""
    if type(value) is dict:
        return all(map(is_plain, value.items()))
    if isinstance(value, list | tuple):
        return all(map(is_plain, value))
    return value is None or type(value) in (bool, int, float, str, bytes, torch.Tensor)
