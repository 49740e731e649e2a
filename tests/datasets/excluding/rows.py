"""Small datasets with known bad samples, in each form that an exclude file is for."""

import json

import pyarrow as pa
import pyarrow.parquet as pq
from jaxtyping import Int64
from torch import Tensor

from typedata import Schema, field


class Text(Schema, ragged="seq", extra="ignore"):
    number: int
    tokens: Int64[Tensor, "seq"] = field(min=0)


class NamedText(Text):
    name: str = field(id=True)


def texts(numbers, bad=()):
    return [
        {"number": n, "tokens": [-1 if n in bad else n] * (1 + n % 5), "name": f"t{n}"}
        for n in numbers
    ]


class Lazy:
    """A dataset whose samples only its own code can give."""

    def __init__(self, rows):
        self._rows, self.reads = rows, []
        self.targets, self.classes = [0] * len(rows), ["a", "b"]

    def __len__(self):
        return len(self._rows)

    def __getitem__(self, index):
        self.reads.append(index)
        return self._rows[index]


def write_shard(path, rows):
    path.parent.mkdir(exist_ok=True, parents=True)
    if path.suffix == ".jsonl":
        path.write_text("".join(f"{json.dumps(row)}\n" for row in rows))
    elif path.suffix == ".parquet":
        pq.write_table(pa.Table.from_pylist(rows), path, row_group_size=4)
    else:
        table = pa.Table.from_pylist(rows)
        with pa.ipc.new_file(path, table.schema) as writer:
            writer.write_table(table)


def numbers_of(dataset, **options):
    return [n for batch in dataset.dataloader(4, **options) for n in batch.number.tolist()]


def without(count, gone):
    return [n for n in range(count) if n not in gone]
