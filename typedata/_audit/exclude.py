"""Writing what an audit has found to an exclude file."""

import os
from collections.abc import Iterable, Mapping
from typing import Any

from typedata._audit.reader import IndexedReader, Reader, auditing
from typedata._check.convert.many import Item
from typedata._check.ids import id_in
from typedata._datasets.excluding.exclusion import NO_STREAMS, Marked, write_exclude_file
from typedata._schema.errors import SampleError, TypedataError
from typedata._schema.text import printable

LONGEST_REASON = 200


class ExcludeWriter:
    """Writes samples of a dataset that was scanned, given by their positions in the scan.

    It is pickled without the dataset, so that a report can be.
    """

    def __init__(self, source: Reader | None = None, schema: Any = None) -> None:
        self._source, self._schema = source, schema

    def __reduce__(self) -> tuple[type, tuple[()]]:
        return ExcludeWriter, ()

    def __deepcopy__(self, memo: object) -> "ExcludeWriter":
        return self

    def write_errors(
        self, path: str | os.PathLike[str], errors: Iterable[tuple[int, SampleError]]
    ) -> int:
        """Write bad samples, each after its position. Returns how many the file then lists."""
        marked = [Marked(position, _reason_of(error), error.id) for position, error in errors]
        return self._write(path, marked)

    def write_good(self, path: str | os.PathLike[str], reasons: Mapping[int, str]) -> int:
        """Write samples that fit the schema, such as leaked ones, with a reason for each position.

        If the schema has an id, they are read again for it.
        """
        self.require_possible()
        with auditing():
            marked = [Marked(at, reasons[at], self._id_at(at)) for at in sorted(reasons)]
        return self._write(path, marked)

    def require_possible(self) -> IndexedReader:
        """The dataset's reader. Raises if its samples have no places that a file could name."""
        if self._source is None:
            raise TypedataError(
                "This result was pickled, and has left its dataset behind. Call write_exclude in "
                "the process that read the dataset."
            )
        if not isinstance(self._source, IndexedReader):
            raise TypedataError(NO_STREAMS)
        return self._source

    def _id_at(self, position: int) -> str | int | None:
        if self._schema is None or self._schema.__compiled__.layout.id_field is None:
            return None
        raw = self.require_possible().read(position)
        named = id_in(self._schema.__compiled__.checker.plan, raw[0] if type(raw) is Item else raw)
        return None if named is None else named.value

    def _write(self, path: str | os.PathLike[str], marked: list[Marked]) -> int:
        source = self.require_possible()
        whole = source.whole()
        marked = [each._replace(position=source.in_whole(each.position)) for each in marked]
        return write_exclude_file(path, whole, marked, self._schema, source.exclusion)


def _reason_of(error: SampleError) -> str:
    reason = printable("; ".join(problem.headline for problem in error.problems))
    if len(reason) > LONGEST_REASON:
        return f"{reason[: LONGEST_REASON - 3]}..."
    return reason
