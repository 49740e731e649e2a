"""A WebDataset's stages say whether it splits itself. It asks about its workers either way."""

from typing import Any

from typedata._integrations.libraries import imported, is_instance


def splitting(stream: Any) -> dict[str, bool]:
    """What a pipeline's own stages split it among, by the name of our option. Else empty."""
    if not is_instance(stream, "webdataset.pipeline", "DataPipeline"):
        return {}
    stages = stream.pipeline
    return {
        "splits_workers": imported("webdataset.shardlists", "split_by_worker") in stages,
        "splits_ranks": imported("webdataset.shardlists", "split_by_node") in stages,
    }
