"""Predicts CLOGP from packed molecule graphs, and P1 too where a molecule has it.

    python examples/molecules.py FOLDER

FOLDER holds V2000 files, *.sdf. Every fifth molecule is held out.
"""

import argparse
import re
from pathlib import Path

import torch
from torch import nn
from torch.utils.data import Subset

from typedata import TypedDataset, TypedLoader

ELEMENTS, WIDTH = 12, 32


class Molecules(TypedDataset, schema="schemas/molecules.yaml"):
    def __init__(self, folder):
        texts = [path.read_text("utf-8") for path in sorted(Path(folder).glob("*.sdf"))]
        self.records = [part for text in texts for part in text.split("$$$$\n") if part.strip()]

    def __len__(self):
        return len(self.records)

    def __getitem__(self, i):
        counts, *lines = self.records[i].split("\n")[3:]
        atoms, rest = lines[: int(counts[:3])], lines[int(counts[:3]) :]
        bonds = rest[: int(counts[3:6])]
        starts, ends = ([int(line[at : at + 3]) - 1 for line in bonds] for at in (0, 3))
        properties = dict(re.findall(r"^> +<(.+?)>.*\n(.*)", self.records[i], re.MULTILINE))
        return {
            "elements": [line[31:34].strip() for line in atoms],
            "edge_index": [starts + ends, ends + starts],
            "bond_order": [int(line[6:9]) for line in bonds] * 2,
            "clogp": float(properties["CLOGP"]),
            "p1": float(properties["P1"]) if "P1" in properties else None,
        }


class GraphNetwork(nn.Module):
    def __init__(self):
        super().__init__()
        self.elements, self.bonds = nn.Embedding(ELEMENTS, WIDTH), nn.Embedding(4, WIDTH)
        self.head = nn.Sequential(nn.Linear(WIDTH, WIDTH), nn.ReLU(), nn.Linear(WIDTH, 2))

    def forward(self, batch):
        atoms, (starts, ends) = self.elements(batch.elements), batch.edge_index
        atoms = atoms.index_add(0, ends, atoms[starts] * self.bonds(batch.bond_order) / 4)
        totals = atoms.new_zeros(batch.batch_size, 2)
        return totals.index_add(0, batch.segments_of("atoms"), self.head(atoms)).unbind(1)


def main(folder, epochs=30):
    torch.manual_seed(0)
    dataset = Molecules(folder)
    train = Subset(dataset, [i for i in range(len(dataset)) if i % 5])
    loader = TypedLoader(train, batch_size=16, shuffle=True, seed=0)
    model = GraphNetwork()
    optimizer = torch.optim.Adam(model.parameters(), 3e-3)
    for _ in range(epochs):
        for batch in loader:
            clogp, p1 = model(batch)
            loss = ((clogp - batch.clogp).abs() + (p1 - batch.p1).abs() * batch.p1_present).mean()
            optimizer.zero_grad()
            loss.backward()
            optimizer.step()

    [whole] = dataset.dataloader(batch_size=len(dataset))
    print(f"{whole.batch_size} molecules, {whole.p1_present.sum()} with P1, as one batch:\n{whole}")
    with torch.no_grad():
        error = (model(whole)[0] - whole.clogp)[::5].abs().mean()
    guess = (whole.clogp[train.indices].median() - whole.clogp[::5]).abs().mean()
    print(f"held-out mean error of CLOGP: {error:.2f} (guessing the median: {guess:.2f})")
    return float(error / guess)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    main(parser.parse_args().folder)
