"""Declare what one sample is, and get a checked dataset, a matching collate and a fast loader."""

from typedata._audit.check import check
from typedata._audit.compare.compare import compare
from typedata._audit.infer.infer import infer_schema
from typedata._audit.report.report import Report
from typedata._batch.batch import Batch
from typedata._datasets.dataset import TypedDataset
from typedata._datasets.streams.stream import TypedIterableDataset
from typedata._datasets.typed import typed
from typedata._integrations.deploy import flat_module
from typedata._integrations.trainer.typed_trainer import typed_trainer
from typedata._loader.loader import TypedLoader
from typedata._loader.save import save_dataset
from typedata._schema.declare import Ragged, computed, field
from typedata._schema.errors import SampleError, SchemaError, TypedataError
from typedata._schema.files.dump import dump_schema
from typedata._schema.files.load import load_schema
from typedata._schema.schema import Schema

__version__ = "0.2.0"

__all__ = [
    "Batch",
    "Ragged",
    "Report",
    "SampleError",
    "Schema",
    "SchemaError",
    "TypedDataset",
    "TypedIterableDataset",
    "TypedLoader",
    "TypedataError",
    "check",
    "compare",
    "computed",
    "dump_schema",
    "field",
    "flat_module",
    "infer_schema",
    "load_schema",
    "save_dataset",
    "typed",
    "typed_trainer",
]
