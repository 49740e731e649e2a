"""A WebDataset's stages say whether it splits itself. It asks about its workers either way."""

import sys


def splitting(stream: object) -> dict[str, bool]:
    """What a pipeline's own stages split it among, by the name of our option. Else empty."""
    module = sys.modules.get("webdataset")
    if module is None or not isinstance(stream, module.DataPipeline):
        return {}
    return {
        "splits_workers": any(stage is module.split_by_worker for stage in stream.pipeline),
        "splits_ranks": any(stage is module.split_by_node for stage in stream.pipeline),
    }
