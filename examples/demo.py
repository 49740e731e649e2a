"""Makes a small data set with one bad sample, shows its error, and trains on the rest.

Each sample is a noisy tone of any length, and the task is to tell its pitch.
"""

import torch
from jaxtyping import Float32
from torch import Tensor, nn

from typedata import Batch, SampleError, Schema, TypedDataset, field

PITCHES = {"low": 0.3, "middle": 0.8, "high": 1.6}  # radians a step
SILENT = 137


class Tone(Schema, ragged="time"):
    wave: Float32[Tensor, "1 time"] = field(min=-1, max=1)
    pitch: int = field(classes=list(PITCHES))


class Tones(TypedDataset[Tone]):
    def __init__(self, numbers):
        self.numbers = list(numbers)

    def __len__(self):
        return len(self.numbers)

    def __getitem__(self, i):
        random = torch.Generator().manual_seed(self.numbers[i])
        pitch = list(PITCHES)[self.numbers[i] % len(PITCHES)]
        steps = torch.arange(int(torch.randint(40, 200, (), generator=random)))
        wave = torch.sin(PITCHES[pitch] * steps) + torch.randn(len(steps), generator=random)
        if self.numbers[i] == SILENT:
            wave = torch.zeros_like(wave)
        return {"wave": wave[None] / wave.abs().max(), "pitch": pitch}


class Listener(nn.Module):
    def __init__(self):
        super().__init__()
        self.filters = nn.Conv1d(1, 16, 15, padding="same")
        self.head = nn.Linear(16, len(PITCHES))

    def forward(self, batch: Batch[Tone]):
        energy = self.filters(batch.wave).abs() * batch.mask_of("time")[:, None]
        return self.head(energy.sum(-1) / batch.time_lengths[:, None])


def main():
    torch.manual_seed(0)
    torch.set_num_threads(1)  # the model is too small to gain from more
    train, test = Tones(range(480)), Tones(range(480, 600))

    print("A bad sample stops the loader, with its index and its cause:\n")
    try:
        list(train.dataloader(batch_size=32))
    except SampleError as error:
        print(f"SampleError: {error}\n")
        del train.numbers[error.index]

    print(f"Training on the other {len(train)}:")
    loader = train.dataloader(batch_size=32, shuffle=True, seed=0)
    model = Listener()
    optimizer = torch.optim.Adam(model.parameters(), 0.02)
    for epoch in range(3):
        for batch in loader:
            loss = nn.functional.cross_entropy(model(batch), batch.pitch)
            optimizer.zero_grad()
            loss.backward()
            optimizer.step()
        print(f"epoch {epoch}: loss {loss:.3f}")

    [batch] = test.dataloader(batch_size=len(test))
    accuracy = (model(batch).argmax(1) == batch.pitch).float().mean()
    print(f"\n{batch}\nheld-out accuracy: {accuracy:.0%} (chance: {1 / len(PITCHES):.0%})")


if __name__ == "__main__":
    main()
