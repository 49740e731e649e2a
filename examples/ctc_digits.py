"""Learns to spell spoken digits with CTC, from a schema file and a table of paths.

    python examples/ctc_digits.py FOLDER

FOLDER holds recordings of the Free Spoken Digit Dataset, named {digit}_{speaker}_{take}.wav.
"""

import argparse
from pathlib import Path

import torch
from torch import nn

from typedata import load_schema, typed

Speech = load_schema(Path(__file__).parent.parent / "schemas" / "ctc_speech.yaml")
WORDS = ["zero", "one", "two", "three", "four", "five", "six", "seven", "eight", "nine"]
HELD_OUT_TAKES = {"0", "1"}
HOP, BANDS, SYMBOLS = 320, 80, 29


def table(folder, held_out):
    names = sorted(path.name for path in Path(folder).glob("*.wav"))
    names = [n for n in names if (Path(n).stem.split("_")[2] in HELD_OUT_TAKES) == held_out]
    return {"audio": names, "letters": [list(WORDS[int(name[0])]) for name in names]}


class Speller(nn.Module):
    def __init__(self):
        super().__init__()
        self.register_buffer("window", torch.hann_window(HOP))
        self.convolutions = nn.ModuleList(
            nn.Conv1d(width, 96, 5, padding="same", dilation=dilation)
            for width, dilation in [(BANDS, 1), (96, 2), (96, 4)]
        )
        self.head = nn.Conv1d(96, SYMBOLS, 1)

    def forward(self, audio, frame_mask):
        audio = audio / audio.abs().amax(1, keepdim=True).clamp(min=1e-4)
        spectra = torch.fft.rfft(audio.unfold(1, HOP, HOP) * self.window)
        frames = spectra[..., :BANDS].abs().log1p().transpose(1, 2)
        for convolution in self.convolutions:
            frames = convolution(frames * frame_mask[:, None]).relu()
        return self.head(frames).log_softmax(1).permute(2, 0, 1)


def loss_of(model, batch):
    scores = model(batch.audio, batch.frame_mask)
    return nn.functional.ctc_loss(scores, batch.letters, batch.frames, batch.tokens_lengths)


def main(folder, epochs=40):
    torch.manual_seed(0)
    train, test = (typed(table(folder, each), Speech, root=folder) for each in (False, True))
    loader = train.dataloader(batch_size=16, shuffle=True, seed=0)
    model = Speller()
    optimizer = torch.optim.Adam(model.parameters(), 3e-3)
    for _ in range(epochs):
        for batch in loader:
            optimizer.zero_grad()
            loss_of(model, batch).backward()
            nn.utils.clip_grad_norm_(model.parameters(), 1)
            optimizer.step()

    right = 0
    for batch in test.dataloader(16):
        best = model(batch.audio, batch.frame_mask).argmax(2).T
        for path, sample in zip(batch.unpad(best, f"time//{HOP}"), batch.unbatch(), strict=True):
            letters = path.unique_consecutive()
            right += letters[letters > 0].tolist() == sample.letters.tolist()
    print(f"held-out takes that are spelt exactly: {right} of {len(test)}")
    return right / len(test)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    main(parser.parse_args().folder)
