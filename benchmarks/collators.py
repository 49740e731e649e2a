"""Our loader, checks on and no workers, against loaders with PyG's and transformers' collators."""

from pathlib import Path
from typing import Any

import numpy as np
import torch
from jaxtyping import Float32, Int64
from torch import Tensor
from torch.utils.data import DataLoader

from benchmarks.harness import data_folder, duration, epoch, interleaved, per_call, table
from benchmarks.workloads import token_lists
from typedata import Ragged, Schema, computed, field, typed

BATCH_SIZE = 32


class Molecule(Schema, ragged=Ragged("nodes edges", pack=True)):
    x: Int64[Tensor, "nodes"] = field(classes=120)
    edge_index: Int64[Tensor, "2 edges"] = field(index_into="nodes")
    edge_attr: Int64[Tensor, "edges"] = field(classes=4)
    y: Float32[Tensor, ""]


class Padded(Schema, ragged="seq"):
    input_ids: Int64[Tensor, "seq"] = field(classes=30_000)
    attention_mask: Int64[Tensor, "seq"] = computed(mask_of="seq")
    labels: Int64[Tensor, "seq"] = field(classes=30_000, ignore_index=-100)


class Packed(Schema, ragged=Ragged("seq", pack="row", lengths=False)):
    input_ids: Int64[Tensor, "seq"] = field(classes=30_000)
    labels: Int64[Tensor, "seq"] = field(classes=30_000, ignore_index=-100, ignore_first=True)
    position_ids: Int64[Tensor, "seq"] = computed(positions_of="seq")


def molecules(data: Path | None) -> list[dict[str, Tensor]]:
    """The bonds of the NCI molecules, or chains of like size."""
    graphs = []
    for file in (data / "graphs_nci").glob("*.sdf") if data else ():
        for record in file.read_text().split("$$$$\n")[:-1]:
            counts, *lines = record.split("\n")[3:]
            atoms, bonds = int(counts[:3]), int(counts[3:6])
            rows = [[int(line[at : at + 3]) for at in (0, 3, 6)] for line in lines[atoms:][:bonds]]
            graphs.append((atoms, rows))
    sizes = np.random.default_rng(0).integers(5, 27, 200).tolist()
    graphs = graphs or [(n, [[k, k + 1, 1] for k in range(1, n)]) for n in sizes]
    return [
        {
            "x": torch.randint(120, (atoms,)),
            "edge_index": (torch.tensor(rows)[:, :2].T - 1).contiguous(),
            "edge_attr": torch.tensor(rows)[:, 2].contiguous(),
            "y": torch.rand(()),
        }
        for atoms, rows in graphs
    ]


def compare(
    name: str, samples: list[Any], schema: Any, given: list[Any], collate: Any
) -> list[str]:
    def groups(items: list[Any]) -> list[list[Any]]:
        return [items[at : at + BATCH_SIZE] for at in range(0, len(items), BATCH_SIZE)]

    def consume(batch: Any) -> None:
        if schema is Molecule and hasattr(batch, "segments_of"):  # PyG makes `batch` and `ptr`
            batch.segments_of("nodes"), batch.offsets_of("nodes")

    runs = {
        "their loader": epoch(lambda: DataLoader(given, BATCH_SIZE, collate_fn=collate), consume),
        "our loader": epoch(lambda: typed(samples, schema).dataloader(BATCH_SIZE), consume),
        "their collate": per_call(collate, groups(given)),
        "our collate": per_call(lambda group: consume(schema.collate(group)), groups(samples)),
    }
    times = {key: np.ravel(value)[0] for key, value in interleaved(runs, 9).items()}
    ratios = [times[f"their {part}"] / times[f"our {part}"] for part in ("collate", "loader")]
    cells = [duration(times["their collate"]), duration(times["our collate"])]
    return [name, *cells, *(f"{ratio:.1f}x" for ratio in ratios)]


def main(data: Path | None) -> None:
    import tokenizers
    import transformers as hf
    from torch_geometric.data import Batch, Data

    graphs = molecules(data) * 16
    tokens = token_lists(data, BATCH_SIZE).samples
    lists = [{"input_ids": s["ids"], "labels": s["ids"]} for s in tokens]
    masked = [{**sample, "attention_mask": [1] * len(sample["labels"])} for sample in lists]
    vocabulary = tokenizers.Tokenizer(tokenizers.models.WordLevel({"<pad>": 0}, "<pad>"))
    tokenizer = hf.PreTrainedTokenizerFast(tokenizer_object=vocabulary, pad_token="<pad>")
    name = "PyG, molecules" if data else "PyG, made graphs"
    rows = [
        compare(name, graphs, Molecule, [Data(**g) for g in graphs], Batch.from_data_list),
        compare(
            "`DataCollatorForSeq2Seq`", masked, Padded, masked, hf.DataCollatorForSeq2Seq(tokenizer)
        ),
        compare(
            "`DataCollatorWithFlattening`", lists, Packed, lists, hf.DataCollatorWithFlattening()
        ),
    ]
    header = ["Peer", "Their collate", "Ours, checked", "Collates", "Loaders"]
    table(f"Batches of {BATCH_SIZE}, no workers", header, rows)


if __name__ == "__main__":
    main(data_folder())
