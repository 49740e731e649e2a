"""Train on several ranks with a token budget, and resume from a checkpoint.

torchrun --nproc-per-node 2 --master-addr 127.0.0.1 examples/distributed.py checkpoint.pt
"""

import sys
from pathlib import Path

import torch
import torch.distributed as dist
from jaxtyping import Int64
from torch import Tensor, nn

from typedata import Batch, Schema, TypedDataset, field

EPOCHS = 3


class Counting(Schema, ragged="seq"):
    tokens: Int64[Tensor, "seq"] = field(classes=10)
    following: Int64[Tensor, "seq"] = field(classes=10, ignore_index=-100)


class Counts(TypedDataset[Counting]):
    def __len__(self) -> int:
        return 501

    def __getitem__(self, i: int) -> tuple[Tensor, Tensor]:
        tokens = torch.arange(1 + i % 40) + int(self.rng(i).integers(10))
        return tokens % 10, (tokens + 1) % 10


class Model(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.logits = nn.Embedding(10, 10)

    def forward(self, batch: Batch[Counting]) -> Tensor:
        return nn.functional.cross_entropy(self.logits(batch.tokens).mT, batch.following)


def main(checkpoint: Path) -> None:
    model = nn.parallel.DistributedDataParallel(Model())
    optimizer = torch.optim.SGD(model.parameters(), lr=5)
    loader = Counts().dataloader(max_tokens=256, shuffle=True, seed=0, distributed=True)
    first = 0
    if checkpoint.exists():
        saved = torch.load(checkpoint, weights_only=True)
        model.load_state_dict(saved["model"])
        loader.load_state_dict(saved["loader"])  # one rank's state serves them all
        first = saved["epoch"]

    for epoch in range(first, EPOCHS):
        for step, batch in enumerate(loader, 1):
            optimizer.zero_grad()
            loss = model(batch)
            loss.backward()
            optimizer.step()
            if dist.get_rank() == 0 and step % 10 == 0:
                state = {"model": model.state_dict(), "loader": loader.state_dict(), "epoch": epoch}
                torch.save(state, checkpoint.with_suffix(".part"))
                checkpoint.with_suffix(".part").replace(checkpoint)
                print(f"epoch {epoch}: loss {loss.item():.3f}", flush=True)
        print(f"epoch {epoch}, rank {dist.get_rank()}: {loader.stats.batches} steps", flush=True)


if __name__ == "__main__":
    dist.init_process_group("gloo")
    main(Path(sys.argv[1]))
    dist.destroy_process_group()
