"""The class names that a dataset carries beside its schema, as `ImageFolder.classes`."""

from contextlib import suppress
from typing import Any

import numpy as np

from typedata._integrations import hugging_face
from typedata._spec.layout import Layout

ClassNames = dict[str, tuple[str, ...]]
"""By field, in the order of their ids."""


def carried_classes(dataset: object, layout: Layout) -> ClassNames:
    """A plain `classes` says nothing of its field, so it counts only where there is just one."""
    fields = [field for field in layout.fields if field.spec.classes is not None]
    found: ClassNames = {}
    for field in fields:
        [column, *_] = field.spec.source_keys or [field.key]
        names = None
        with suppress(Exception):  # either may be a property
            names = hugging_face.class_names(dataset, column)
            if names is None and len(fields) == 1:
                names = getattr(dataset, "classes", None)
        if isinstance(names, np.ndarray):
            names = names.tolist()
        if isinstance(names, list | tuple) and set(map(type, names)) == {str}:
            found[field.name] = tuple(names)
    return found


def surely_named_classes(part: Any) -> ClassNames:
    """Those of a dataset in `typed` whose ids reach the batch as they are."""
    wrapped = vars(part).get("dataset")
    if wrapped is None or getattr(part, "transform", True) is not None:
        return {}
    if getattr(wrapped, "target_transform", None) is not None:
        return {}
    layout = part._typedata_schema.__compiled__.layout
    # Where the schema has names, a dataset may give names too, and then its order is no matter.
    gives_ids = hasattr(wrapped, "class_to_idx") or hasattr(wrapped, "features")
    counted = {field.name for field in layout.fields if isinstance(field.spec.classes, int)}
    carried = carried_classes(part, layout)
    return {name: names for name, names in carried.items() if gives_ids or name in counted}
