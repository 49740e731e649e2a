"""The screening of the items in lists. A suspect item makes a suspect of its sample."""

from typedata._columns.items import Items
from typedata._columns.sizes import Sizes
from typedata._validate.canvases import off_canvas
from typedata._validate.labels import with_few_labels
from typedata._validate.plan import CheckPlan


def with_suspect_items(plan: CheckPlan, items: Items, sizes: Sizes) -> set[int]:
    """The positions of such samples. `plan` is that of one item, and `sizes` are the samples'."""
    columns, suspects = items.columns, set[int]()
    items.share(sizes, suspects)
    items.reader.check_bounds(columns, suspects)
    for field, column in columns.by_field.items():
        check = plan.fields[field]
        if isinstance(column, Items):
            suspects.update(with_suspect_items(plan.items[field], column, columns.sizes))
        elif field in plan.brought:
            suspects.update(plan.brought[field].breaking(column, columns.sizes))
        elif check.rules:
            suspects.update(column.breaking(check.rules, columns.sizes))
        if field.within:
            suspects.update(off_canvas(check.wrapper, column, columns.sizes))
    for field, rule in plan.min_labels.items():
        suspects.update(with_few_labels(rule, columns.by_field[field]))
    return set(map(items.owners.__getitem__, suspects))
