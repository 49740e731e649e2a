"""The figures of a report, and the tables that the terminal and the page both show."""

from typing import Any, NamedTuple

import numpy as np

from typedata._audit.advice import counted, padding_of
from typedata._audit.survey import Survey, Values
from typedata._errors import printable
from typedata._spec.layout import Field, Layout

PERCENTILES = (50, 90, 99)
NAMED_CLASSES = 3


class Table(NamedTuple):
    title: str
    header: list[str]
    rows: list[list[str]]


class Summary:
    """Of the samples that are sound by themselves."""

    def __init__(self, layout: Layout, survey: Survey, batch_size: int) -> None:
        fields = [field for field in layout.fields if field.kind != "computed"]
        self.batch_size = batch_size
        self.fields = {f.name: _figures(f, survey.values[f.name]) for f in fields}
        self.lengths = {
            dim.name: survey.sizes[:, number, 0]
            for number, dim in enumerate(layout.ragged)
            if dim.name in survey.extremes
        }
        self.sizes = {
            name: {
                "min": survey.extremes[name][0],
                **{
                    f"p{q}": int(np.percentile(lengths, q, method="inverted_cdf"))
                    for q in PERCENTILES
                },
                "max": survey.extremes[name][1],
            }
            for name, lengths in self.lengths.items()
        }
        self.padding = padding_of(layout, survey, batch_size)
        self.amended = {
            what: survey.cases[what, None].count if (what, None) in survey.cases else 0
            for what in ("truncated", "repaired")
        }

    def as_data(self) -> dict[str, Any]:
        padding = [{"batch_size": self.batch_size, **each._asdict()} for each in self.padding]
        return {**self.amended, "fields": self.fields, "sizes": self.sizes, "padding": padding}

    def notes(self) -> list[str]:
        return [
            f"{counted(count, 'sample')} {what}" for what, count in self.amended.items() if count
        ]

    def tables(self) -> list[Table]:
        fields = [
            [name, each["type"], _number(each.get("min")), _number(each.get("max")), _remarks(each)]
            for name, each in self.fields.items()
        ]
        sizes = [[name, *map(_number, each.values())] for name, each in self.sizes.items()]
        padding = [
            [dims, f"{share:.0%}", f"{cut:.0%} with {setting}" if setting else ""]
            for dims, share, setting, cut in self.padding
        ]
        tables = [
            Table("Values", ["field", "type", "min", "max", ""], fields),
            Table("Sizes", ["dim", "min", *(f"{q}%" for q in PERCENTILES), "max"], sizes),
            Table(f"Padding in batches of {self.batch_size}", ["dims", "shuffled", ""], padding),
        ]
        return [
            table._replace(rows=[list(map(printable, row)) for row in table.rows])
            for table in tables
            if table.rows
        ]


def _figures(field: Field, values: Values) -> dict[str, Any]:
    figures: dict[str, Any] = {"type": field.spec.notation}
    if values.seen:
        figures |= {"min": values.low, "max": values.high}
    counts = {"absent": values.absent, "ignored": values.ignored, "non_finite": values.non_finite}
    figures |= {name: count for name, count in counts.items() if count}
    if (total := field.spec.class_count) is not None:
        names = field.spec.classes if isinstance(field.spec.classes, tuple) else range(total)
        figures["classes"] = {str(names[id]): count for id, count in sorted(values.classes.items())}
        figures["unused_classes"] = total - len(values.classes)
    return figures


def _remarks(figures: dict[str, Any]) -> str:
    classes = sorted(figures.get("classes", {}).items(), key=lambda item: -item[1])
    named = [f"{name}: {count:,}" for name, count in classes]
    if len(named) > NAMED_CLASSES + 1:
        named[NAMED_CLASSES - 1 : -1] = ["..."]
    words = {
        "unused_classes": "never seen",
        "ignored": "ignored",
        "non_finite": "not finite",
        "absent": "absent",
    }
    counts = [f"{figures[key]:,} {text}" for key, text in words.items() if figures.get(key)]
    return "; ".join(filter(None, [", ".join(named), *counts]))


def _number(value: Any) -> str:
    if value is None or isinstance(value, bool):
        return "" if value is None else str(value)
    return f"{value:.4g}" if isinstance(value, float) else f"{value:,}"
