"""Tags each word with its part of speech, from its letters: a list of lists in every sample.

    python examples/word_tagging.py FOLDER SAVED

FOLDER holds Universal Dependencies files, *.conllu. The first run parses and checks them, and saves
them as SAVED. Training reads only that. Every fifth sentence is held out. Needs pyarrow.
"""

import argparse
from pathlib import Path

import torch
from torch import nn
from torch.utils.data import Subset

from typedata import TypedDataset, TypedLoader, save_dataset, typed

TAGS = 17


class Treebank(TypedDataset, schema="schemas/word_tagging.yaml"):
    def __init__(self, folder):
        texts = [path.read_text("utf-8") for path in sorted(Path(folder).glob("*.conllu"))]
        self.sentences = [block for text in texts for block in text.split("\n\n") if block.strip()]

    def __len__(self):
        return len(self.sentences)

    def __getitem__(self, i):
        rows = [line.split("\t") for line in self.sentences[i].split("\n")]
        words = [row for row in rows if row[0].isdigit()]  # not comments, 1-2 or 8.1
        return {
            "letters": [list(word[1].encode()) for word in words],
            "tags": [word[3] for word in words],
            "heads": [int(word[6]) - 1 for word in words],
            "forms": [word[1] for word in words],
        }


class Tagger(nn.Module):
    def __init__(self):
        super().__init__()
        self.letters = nn.Embedding(256, 24, padding_idx=0)
        self.spelling = nn.Conv1d(24, 96, 3, padding="same")
        self.context = nn.Conv1d(96, TAGS, 3, padding="same")

    def forward(self, batch):
        words, letters = batch.mask_of("words"), batch.mask_of("letters")
        spelled = self.spelling(self.letters(batch.letters[words].long()).mT).relu()
        features = spelled.new_zeros(*words.shape, 96)
        features[words] = (spelled * letters[words][:, None]).amax(-1)
        return self.context(features.mT)


def main(folder, saved, epochs=3):
    torch.manual_seed(0)
    if not Path(saved).exists():
        save_dataset(Treebank(folder), saved)
    dataset = typed(saved)
    train = Subset(dataset, [i for i in range(len(dataset)) if i % 5])
    test = Subset(dataset, range(0, len(dataset), 5))
    loader = TypedLoader(train, batch_size=16, shuffle=True, seed=0)
    model = Tagger()
    optimizer = torch.optim.Adam(model.parameters(), 5e-3)
    for _ in range(epochs):
        for batch in loader:
            loss = nn.functional.cross_entropy(model(batch), batch.tags)  # padding is -100
            optimizer.zero_grad()
            loss.backward()
            optimizer.step()
    print(f"trained on {len(train)} of {len(dataset)} sentences; the last batch:\n{batch}")

    right = words = 0
    with torch.no_grad():
        for batch in TypedLoader(test, batch_size=16):
            right += int((model(batch).argmax(1) == batch.tags).sum())
            words += int(batch.words_lengths.sum())
    print(f"held-out words: {right} of {words} right ({right / words:.0%})")
    return right / words


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("saved", type=Path)
    main(**vars(parser.parse_args()))
