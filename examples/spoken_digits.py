"""Learns spoken digits. Audio and spelling are both ragged, and each is padded on its own dim.

    python examples/spoken_digits.py FOLDER

FOLDER holds recordings of the Free Spoken Digit Dataset, named {digit}_{speaker}_{take}.wav.
"""

import argparse
import wave
from pathlib import Path

import numpy as np
import torch
from torch import nn

from typedata import TypedDataset

WORDS = ["zero", "one", "two", "three", "four", "five", "six", "seven", "eight", "nine"]
HELD_OUT_TAKES = {"0", "1"}
WINDOW, HOP = 256, 128


class SpokenDigits(TypedDataset, schema="schemas/spoken_digits.yaml"):
    def __init__(self, folder, held_out):
        self.paths = [
            path
            for path in sorted(Path(folder).glob("*.wav"))
            if (path.stem.split("_")[2] in HELD_OUT_TAKES) == held_out
        ]

    def __len__(self):
        return len(self.paths)

    def __getitem__(self, i):
        digit, speaker, _ = self.paths[i].stem.split("_")
        with wave.open(str(self.paths[i])) as file:
            pcm = np.frombuffer(file.readframes(file.getnframes()), "<i2")
            return {
                "waveform": pcm.reshape(-1, file.getnchannels()).T / 32768,
                "sample_rate": file.getframerate(),
                "transcript": list(WORDS[int(digit)]),
                "digit": int(digit),
                "speaker": speaker,
            }


class Recognizer(nn.Module):
    def __init__(self):
        super().__init__()
        self.register_buffer("window", torch.hann_window(WINDOW))
        self.frames = nn.Sequential(
            nn.Conv1d(WINDOW // 2 + 1, 64, 5, padding="same"),
            nn.ReLU(),
            nn.Conv1d(64, 64, 5, padding="same"),
            nn.ReLU(),
        )
        self.head = nn.Linear(64, len(WORDS))

    def forward(self, batch):
        audio = batch.waveform[:, 0]
        audio = audio / audio.abs().amax(1, keepdim=True).clamp(min=1e-4)
        spectra = torch.stft(audio, WINDOW, HOP, window=self.window, return_complex=True)
        clips = batch.unpad(self.frames(spectra.abs().log1p()), f"_ time//{HOP}+1")
        return self.head(torch.stack([clip.amax(1) for clip in clips]))


def main(folder, epochs=15):
    torch.manual_seed(0)
    train, test = SpokenDigits(folder, held_out=False), SpokenDigits(folder, held_out=True)
    loader = train.dataloader(
        batch_size=16, shuffle=True, seed=0, num_workers=2, persistent_workers=True
    )
    model = Recognizer()
    optimizer = torch.optim.Adam(model.parameters(), 2e-3)
    for _ in range(epochs):
        for batch in loader:
            loss = nn.functional.cross_entropy(model(batch), batch.digit)
            optimizer.zero_grad()
            loss.backward()
            optimizer.step()
    print(f"trained for {epochs} epochs on {len(train)} recordings; the last batch:\n{batch}")

    with torch.no_grad():
        right = sum(int((model(b).argmax(1) == b.digit).sum()) for b in test.dataloader(16))
    print(f"held-out takes: {right} of {len(test)} right ({right / len(test):.0%}; chance: 10%)")
    return right / len(test)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    main(parser.parse_args().folder)
