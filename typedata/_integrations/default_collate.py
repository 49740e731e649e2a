"""torch's `default_collate`, which looks a sample's class up in a table of a private module."""

from collections.abc import Callable, Sequence
from typing import Any

from torch.utils.data._utils.collate import default_collate_fn_map


def register_collate(sample_type: type, collate: Callable[[Sequence[Any]], object]) -> None:
    """Have a stock `DataLoader` batch instances of `sample_type` and of its subclasses."""

    def entry(samples: Sequence[Any], *, collate_fn_map: object = None) -> object:
        return collate(samples)

    default_collate_fn_map[sample_type] = entry
