"""A WebDataset's stages say whether it splits itself, and how it shuffles."""

import copy
import random
from collections.abc import Iterator
from typing import Any

from typedata._schema.libraries import imported, is_instance


def _is_pipeline(stage: object) -> bool:
    return is_instance(stage, "webdataset.pipeline", "DataPipeline")


def _is_mix(stage: object) -> bool:
    return any(is_instance(stage, "webdataset.mix", name) for name in ("RandomMix", "RoundRobin"))


def _stages(stage: Any) -> Iterator[object]:
    """A stage, and all that it holds: a pipeline may be a stage of another."""
    yield stage
    if _is_pipeline(stage) or _is_mix(stage):
        for inner in stage.pipeline if _is_pipeline(stage) else stage.datasets:
            yield from _stages(inner)


def splitting(stream: Any) -> dict[str, bool]:
    """What a pipeline's stages split it among, by the name of our option. Else empty.

    It asks about its workers whether it splits itself or not.
    """
    stages = list(_stages(stream))
    if not any(map(_is_pipeline, stages)):
        return {}
    splitters = {"splits_workers": "split_by_worker", "splits_ranks": "split_by_node"}
    return {
        option: any(stage is imported("webdataset.shardlists", name) for stage in stages)
        for option, name in splitters.items()
    }


def in_epoch(stage: Any, epoch: int, seed: int) -> Any:
    """A copy whose shuffles follow from the epoch and the seed, and not from the clock or a count.

    Anything but a WebDataset is returned as it is.
    """
    if _is_pipeline(stage) or _is_mix(stage):
        key, seeds = "pipeline" if _is_pipeline(stage) else "datasets", random.Random(seed)
        inner = [in_epoch(each, epoch, seeds.getrandbits(64)) for each in getattr(stage, key)]
        return _changed(stage, **{key: inner})
    counts_epochs = is_instance(stage, "webdataset.filters", "detshuffle")
    if counts_epochs or is_instance(stage, "webdataset.shardlists", "ResampledShards"):
        return _changed(stage, epoch=stage.epoch + epoch)
    if _is_unseeded_shuffle(stage):
        return _changed(stage, kw=stage.kw | {"rng": random.Random(seed)})
    return stage


def _is_unseeded_shuffle(stage: Any) -> bool:
    if not is_instance(stage, "webdataset.filters", "FilterFunction"):
        return False
    has_own = len(stage.args) > 2 or any(stage.kw.get(key) is not None for key in ("rng", "seed"))
    return stage.f is imported("webdataset.filters", "_shuffle") and not has_own


def _changed(stage: Any, **attributes: object) -> Any:
    changed = copy.copy(stage)
    vars(changed).update(attributes)
    return changed
