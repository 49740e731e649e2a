"""torch's DataPipes, which a `DataLoader` shards and seeds only if it is given one directly."""

from typing import Any

import torch
from torch.utils.data import IterDataPipe, graph_settings
from torch.utils.data.graph import traverse_dps


def is_datapipe(stream: object) -> bool:
    return isinstance(stream, IterDataPipe)


def prepare(stream: Any, part: int, parts: int, seed: int | None) -> None:
    """Have its `sharding_filter` keep one of `parts`, and have all copies shuffle by `seed`."""
    pipes = graph_settings.get_all_graph_pipes(traverse_dps(stream))
    sharded_by_us = vars(stream).get("_typedata_sharded", False)
    sharded_by_user = any(getattr(pipe, "groups", None) for pipe in pipes) and not sharded_by_us
    if (parts > 1 or sharded_by_us) and not sharded_by_user:
        graph_settings.apply_sharding(stream, parts, part)
        vars(stream)["_typedata_sharded"] = True
    if seed is not None:
        graph_settings.apply_random_seed(stream, torch.Generator().manual_seed(seed))
