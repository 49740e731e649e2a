"""Tells a penguin's species from its measures, straight from a data frame with gaps. Needs pandas.

    python examples/penguins.py FOLDER

FOLDER holds penguins.csv, of the Palmer penguins. A fifth of the rows is held out.
"""

import argparse
from pathlib import Path

import pandas as pd
import torch
from jaxtyping import Float32
from torch import Tensor, nn

from typedata import Schema, field, typed

MEASURES = ["bill_length_mm", "bill_depth_mm", "flipper_length_mm", "body_mass_g"]


class Penguin(Schema, extra="ignore"):
    measures: Float32[Tensor, "4"] | None = field(source=MEASURES, min=0)
    sex: int | None = field(classes=["female", "male"])
    species: int = field(classes=["Adelie", "Chinstrap", "Gentoo"])


def inputs_and_targets(batch):
    """A gap is a 0 in the batch, and False in its field's `_present`."""
    inputs = torch.column_stack([batch.measures, batch.sex, batch.sex_present])
    return inputs[batch.measures_present], batch.species[batch.measures_present]


def main(folder, epochs=30):
    torch.manual_seed(0)
    frame = pd.read_csv(Path(folder) / "penguins.csv")
    train, test = typed(frame.drop(frame.index[::5]), Penguin), typed(frame[::5], Penguin)
    model = nn.Sequential(nn.BatchNorm1d(6), nn.Linear(6, 3))
    optimizer = torch.optim.Adam(model.parameters(), 0.05)
    for _ in range(epochs):
        for batch in train.dataloader(batch_size=32, shuffle=True, drop_last=True):
            inputs, species = inputs_and_targets(batch)
            loss = nn.functional.cross_entropy(model(inputs), species)
            optimizer.zero_grad()
            loss.backward()
            optimizer.step()

    [batch] = test.dataloader(batch_size=len(test))
    inputs, species = inputs_and_targets(batch)
    right = int((model.eval()(inputs).argmax(1) == species).sum())
    print(f"held-out penguins: {right} of {len(species)} right")
    return right / len(species)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    main(parser.parse_args().folder)
