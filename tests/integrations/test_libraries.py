"""A user's project may have a package under the name of a library that we know."""

import subprocess
import sys
import textwrap

import pytest

NAMES = ["datasets", "pandas", "tensordict", "webdataset", "transformers", "accelerate", "monai"]
NAMES += ["torch_geometric", "torchvision", "lightning", "polars", "PIL", "xarray", "trl"]

OWN_PACKAGE = """
from torch.utils.data import Dataset, IterableDataset

class Points(Dataset):
    features = {"x": "a float"}
    def __len__(self):
        return 4
    def __getitem__(self, index):
        return {"x": float(index), "label": index % 2}

class Stream(IterableDataset):
    def __iter__(self):
        return ({"x": float(index), "label": 0} for index in range(4))
"""

PROGRAM = """
import importlib, sys
from typedata import Schema, TypedataError, check, field, typed, typed_trainer

class Point(Schema):
    x: float
    label: int = field(classes=["a", "b"])

for own in [importlib.import_module(name + inner) for name in sys.argv[1:] for inner in INNER]:
    stream = typed(own.Stream(), Point, splits_workers=False)
    for data in typed(own.Points(), Point), stream:
        assert [x for batch in data.dataloader(3) for x in batch.x.tolist()] == [0, 1, 2, 3]
assert check(own.Points()).ok
try:
    typed_trainer(own.Points, Point)
except TypedataError as error:
    print(error)
"""


@pytest.mark.long
def test_a_project_may_have_a_package_under_any_librarys_name(tmp_path):
    for name in NAMES:
        (tmp_path / name).mkdir()
        for module in ["__init__", "iterable_dataset", "data", "state"]:
            (tmp_path / name / f"{module}.py").write_text(OWN_PACKAGE)
    inner = "INNER = ['', '.iterable_dataset', '.data', '.state']\n"
    (tmp_path / "train.py").write_text(inner + textwrap.dedent(PROGRAM))
    run = subprocess.run(
        [sys.executable, "train.py", *NAMES], cwd=tmp_path, capture_output=True, text=True
    )
    assert run.returncode == 0, run.stderr
    assert "takes transformers.Trainer" in run.stdout
