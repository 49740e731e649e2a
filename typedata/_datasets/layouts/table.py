"""The table that a layout builds. It holds a few flat arrays, which forked workers share."""

import os
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from typing import Any

import numpy as np

from typedata._check.convert.files import RootedPath, file_for
from typedata._check.convert.image_files import open_image, orientation_of
from typedata._check.convert.meaning import Meaning
from typedata._check.convert.records import Incomplete
from typedata._collate.columns.table_values import TableColumn
from typedata._datasets.tables.table import Table
from typedata._schema.errors import Problem
from typedata._schema.schema import Schema, derive
from typedata._schema.spec.models import FieldSpec, RaggedSpec
from typedata._schema.variants import inherit

Options = dict[str, Any]

IMAGE: Options = {"type": "uint8", "shape": "3 h w", "image_mode": "RGB"}


class MediaTable(Table):
    """One split of a layout: a row for each image or recording."""

    def __init__(
        self,
        name: str,
        ragged: str,
        fields: Mapping[str, tuple[Options, TableColumn]],
        paths: "FlatTextColumn",
        warnings: Sequence[Problem],
    ) -> None:
        """Make the table and its schema, which has `fields` and then the path as the id."""
        fields = {**fields, "path": ({"type": "str", "id": True}, paths)}
        super().__init__(list(fields), len(paths))
        self._own = {key: column for key, (_, column) in fields.items()}
        specs = {key: FieldSpec.of(options) for key, (options, _) in fields.items()}
        dims = dict.fromkeys(ragged.split(), RaggedSpec.of({}))
        self.schema: type[Schema] = derive(Schema, inherit(name, [], specs, dims, {}, derive))
        self.warnings = warnings
        """The warnings of what lies on disk and is in no sample."""

    @property
    def meaning(self) -> Meaning:
        return Meaning.of_schema(self.schema)

    def _open_column(self, key: str) -> TableColumn:
        return self._own[key]


Openers = Mapping[str, Callable[[], MediaTable]]
"""For each split of a layout, the function that builds its table."""


class FlatTextColumn(TableColumn):
    """A column of text, end to end in one buffer."""

    def __init__(self, texts: Sequence[str]) -> None:
        self._text = "".join(texts)
        self._bounds = np.cumsum(np.fromiter(map(len, ["", *texts]), np.int64, len(texts) + 1))

    def __len__(self) -> int:
        return len(self._bounds) - 1

    def values(self, rows: np.ndarray) -> list[str]:
        pairs = zip(self._bounds[rows].tolist(), self._bounds[rows + 1].tolist(), strict=True)
        return [self._text[start:end] for start, end in pairs]


class FlatListColumn(TableColumn):
    """A column of arrays, end to end in one. A row with a fault has that in place of its array."""

    def __init__(
        self, items: np.ndarray, counts: np.ndarray, faults: Mapping[int, Incomplete]
    ) -> None:
        self._items, self._faults = items, faults
        self._bounds = np.concatenate([[0], np.cumsum(counts, dtype=np.int64)])

    def values(self, rows: np.ndarray) -> list[Any]:
        items, bounds = self._items, self._bounds
        return [
            self._faults.get(row) or items[bounds[row] : bounds[row + 1]].copy()
            for row in rows.tolist()
        ]


class FileColumn(TableColumn):
    """A column of files for a field to decode."""

    is_lazy = True

    def __init__(
        self, paths: FlatTextColumn, folder: str, root: str | None, sizes: np.ndarray | None = None
    ) -> None:
        """Seek `paths` from `folder`. `sizes` has each declared width and height, or NaN."""
        self._paths, self._folder, self._root, self._sizes = paths, folder, root or folder, sizes

    def values(self, rows: np.ndarray) -> list[Any]:
        paths = [os.path.join(self._folder, path) for path in self._paths.values(rows)]
        files = [RootedPath.under(self._root, path) for path in paths]
        if self._sizes is None:
            return files
        return list(map(_if_of_size, files, self._sizes[rows].tolist()))


def _if_of_size(path: RootedPath, declared: list[float]) -> RootedPath | Incomplete:
    """The path, unless its image has another size than the one that its boxes were drawn on."""
    if np.isnan(declared).any():
        return path
    with suppress(Exception), open_image(file_for(path)) as image:  # the field words its faults
        if list(image.size) != declared:
            got = "{} of {} x {} pixels, whose annotation declares {:g} x {:g}"
            hint = "Was it resized after it was labelled? Then its boxes miss their objects."
            if list(image.size) == declared[::-1] and orientation_of(image) != 1:
                hint = "It was labelled as its EXIF tag turns it. Save it upright, without the tag."
            return Incomplete(got.format(path, *image.size, *declared), hint, "declared size")
    return path
