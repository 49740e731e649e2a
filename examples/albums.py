"""Counts the red pictures in made albums of none to four images, each of its own size.

python examples/albums.py
"""

import numpy as np
import torch
from jaxtyping import UInt8
from PIL import Image
from torch import Tensor, nn

from typedata import Ragged, Schema, field, typed


class Album(Schema, ragged=["n", Ragged("h w", per="n")]):
    images: UInt8[Tensor, "n 3 h w"] = field(image_mode="RGB")
    reds: int = field(min=0)


def album(seed):
    rng = np.random.default_rng(seed)
    colours = rng.choice(["red", "green", "blue"], rng.integers(5)).tolist()
    images = [Image.new("RGB", tuple(rng.integers(4, 20, 2)), colour) for colour in colours]
    return {"images": images, "reds": colours.count("red")}


class Counter(nn.Module):
    def __init__(self):
        super().__init__()
        self.score = nn.Linear(3, 1)

    def forward(self, batch):
        pixels = batch.mask_of("n h w")[:, :, None]
        colours = (batch.images / 255 * pixels).sum((3, 4)) / pixels.sum((3, 4)).clamp(min=1)
        return (self.score(colours)[..., 0] * batch.mask_of("n")).sum(1)


def main(epochs=10):
    torch.manual_seed(0)
    train, test = typed(range(300), Album, album), typed(range(300, 400), Album, album)
    model = Counter()
    optimizer = torch.optim.Adam(model.parameters(), 0.05)
    loader = train.dataloader(batch_size=16, shuffle=True, seed=0)
    for _ in range(epochs):
        for batch in loader:
            optimizer.zero_grad()
            (model(batch) - batch.reds).square().mean().backward()
            optimizer.step()

    right = sum(int((model(batch).round() == batch.reds).sum()) for batch in test.dataloader(1))
    print(f"albums that are counted right: {right} of {len(test)}")
    return right / len(test)


if __name__ == "__main__":
    main()
