"""The figures of a report, and the tables that the terminal and the page both show."""

from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np

from typedata._batch.display.pictures import Picture
from typedata._schema.text import counted, printable

PERCENTILES = (50, 90, 99)
NAMED_CLASSES = 3


class TextTable(NamedTuple):
    """A table of text, for the terminal or the page."""

    title: str
    header: list[str]
    rows: list[list[str]]


class Padding(NamedTuple):
    """The share of padding in the fields on some dims, estimated for shuffled batches."""

    dims: str
    share: float
    setting: str | None
    """The setting that would cut the padding, if any would."""
    share_with_setting: float


@dataclass
class Summary:
    """The figures of the samples that are valid by themselves. The collectors fill them in."""

    batch_size: int
    fields: dict[str, dict[str, Any]] = field(default_factory=dict)
    lengths: dict[str, np.ndarray] = field(default_factory=dict)
    """For each ragged dim, the lengths of samples from all over the dataset."""
    sizes: dict[str, dict[str, int]] = field(default_factory=dict)
    padding: list[Padding] = field(default_factory=list)
    adjusted: dict[str, int] = field(default_factory=dict)
    dropped_boxes: int = 0
    pictures: list[Picture] = field(default_factory=list)
    inferred: str | None = None
    """The schema's file, if it was inferred."""
    preface: list[str] = field(default_factory=list)
    """What a reader must know before the findings."""
    remarks: list[str] = field(default_factory=list)
    unchecked: list[str] = field(default_factory=list)
    """What a collector passed over."""

    def as_data(self) -> dict[str, Any]:
        padding = [{"batch_size": self.batch_size, **each._asdict()} for each in self.padding]
        changes = {**self.adjusted, "dropped_boxes": self.dropped_boxes}
        figures = {"fields": self.fields, "sizes": self.sizes, "padding": padding}
        return {"inferred_schema": self.inferred, **changes, **figures}

    def notes(self) -> list[str]:
        notes = [
            f"{counted(count, 'sample')} {what}" for what, count in self.adjusted.items() if count
        ]
        for name, figures in self.fields.items():
            if count := figures.get("unknown"):
                notes.append(f"{counted(count, 'unknown name')} in {printable(name)}")
        return notes + self.remarks

    def tables(self) -> list[TextTable]:
        fields = [
            [name, each["type"], _number(each.get("min")), _number(each.get("max")), _remarks(each)]
            for name, each in self.fields.items()
        ]
        sizes = [[name, *map(_number, each.values())] for name, each in self.sizes.items()]
        padding = [
            [dims, f"{share:.0%}", f"{cut:.0%} with {setting}" if setting else ""]
            for dims, share, setting, cut in self.padding
        ]
        channels = [
            [name, *(", ".join(map(_number, each[figure])) for figure in ("mean", "std"))]
            for name, each in self.fields.items()
            if "mean" in each
        ]
        tables = [
            TextTable("Values", ["field", "type", "min", "max", ""], fields),
            TextTable("Image channels", ["field", "mean", "std"], channels),
            TextTable("Sizes", ["dim", "min", *(f"{q}%" for q in PERCENTILES), "max"], sizes),
            TextTable(
                f"Padding in batches of {self.batch_size}", ["dims", "shuffled", ""], padding
            ),
        ]
        return [
            table._replace(rows=[list(map(printable, row)) for row in table.rows])
            for table in tables
            if table.rows
        ]


def _remarks(figures: dict[str, Any]) -> str:
    classes = sorted(figures.get("classes", {}).items(), key=lambda item: -item[1])
    named = [f"{name}: {count:,}" for name, count in classes]
    if len(named) > NAMED_CLASSES + 1:
        named[NAMED_CLASSES - 1 : -1] = ["..."]
    words = {
        "unused_classes": "never seen",
        "ignored": "ignored",
        "non_finite": "not finite",
        "gaps": "gaps",
        "absent": "absent",
    }
    counts = [f"{figures[key]:,} {text}" for key, text in words.items() if figures.get(key)]
    return "; ".join(filter(None, [", ".join(named), *counts]))


def _number(value: float | None) -> str:
    if value is None:
        return ""
    if isinstance(value, bool):
        return str(value)
    if isinstance(value, float):
        return f"{value:.4g}"
    return f"{value:,}"
