"""JSON Lines: an index of where each line lies, so that any line can be read alone."""

import codecs
import json
from array import array
from bisect import bisect_right
from collections import Counter
from collections.abc import Iterator, Sequence
from itertools import accumulate, groupby, pairwise
from pathlib import Path
from typing import Any, BinaryIO

from typedata._datasets.tables.paths import DataFiles, partitions_of
from typedata._datasets.tables.stamps import Stamp
from typedata._datasets.tables.table import FileRows, ShardFile
from typedata._schema.errors import Problem, SampleError, TypedataError, sample_error

LONGEST_LINE = 64 * 1024 * 1024

_ONE_VALUE = "Each line must hold one whole JSON value. Mend the line, or use on_error='skip'."
_SAVE_AS_UTF_8 = "JSON Lines is UTF-8: save the file as that."


def open_files(files: DataFiles) -> FileRows:
    return JsonLines(files)


class JsonLines(FileRows):
    """The lines of one or more files. It keeps 16 bytes for each, and no file open."""

    def __init__(self, files: DataFiles) -> None:
        self._base, self._partitions = files.base, partitions_of(files)
        self._stamps = list(map(Stamp.of, files.paths))
        self._offsets, self._line_numbers = array("q"), array("q")
        counts = list(map(self._index, files.paths))
        self._starts = list(accumulate(counts, initial=0))

    def _index(self, path: Path) -> int:
        """Note where each sample of a file lies, and return how many it has."""
        before = len(self._offsets)
        with path.open("rb") as file:
            offset = _start_of_text(path, file)
            for number, line in enumerate(_lines(path, file), 1):
                if not line.isspace():
                    self._offsets.append(offset)
                    self._line_numbers.append(number)
                offset += len(line)
        return len(self._offsets) - before

    def __len__(self) -> int:
        return len(self._offsets)

    def __getitem__(self, row: int) -> Any:
        return self.__getitems__([row])[0]

    def __getitems__(self, rows: Sequence[int]) -> list[Any]:
        values = []
        for number, in_one_file in groupby(map(range(len(self)).__getitem__, rows), self._file_of):
            stamp, partition = self._stamps[number], self._partitions[number]
            stamp.require_unchanged()
            with stamp.path.open("rb") as file:
                for row in in_one_file:
                    file.seek(self._offsets[row])
                    value = _parsed(file.readline())
                    values.append(partition | value if partition and type(value) is dict else value)
        return values

    def excerpts(self) -> Iterator[object]:
        yield from (stamp.identity for stamp in self._stamps)
        yield from filter(None, self._partitions)

    def _file_of(self, row: int) -> int:
        return bisect_right(self._starts, row) - 1

    def shard_files(self) -> Sequence[ShardFile]:
        return [
            ShardFile(stamp.path.relative_to(self._base).as_posix(), stamp, end - start)
            for stamp, (start, end) in zip(self._stamps, pairwise(self._starts), strict=True)
        ]

    def remark(self, row: int) -> str:
        name = self._stamps[self._file_of(row)].path.relative_to(self._base)
        return f" ({name}, line {self._line_numbers[row]})"


def _start_of_text(path: Path, file: BinaryIO) -> int:
    """Move `file` to the start of its text, and return that offset.

    A file whose every line would be bad is refused.
    """
    head = file.read(4096)
    if b"\0" in head[:4] or head.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
        raise TypedataError(f"{path} is UTF-16, or no text at all. {_SAVE_AS_UTF_8}")
    text = head.removeprefix(codecs.BOM_UTF8)
    first_line = text.lstrip().partition(b"\n")[0].strip()
    is_array = first_line.startswith(b"[") and path.suffix.lower() == ".json"
    if is_array or first_line in (b"[", b"{"):
        raise TypedataError(
            f"{path} is one JSON document, not JSON Lines with a sample on each line. "
            "Read it with json.load(), and pass the list of its samples."
        )
    if b"}\r{" in first_line:
        raise TypedataError(f"{path} ends its lines with CR alone. Save it with LF or CRLF.")
    return file.seek(len(head) - len(text))


def _lines(path: Path, file: BinaryIO) -> Iterator[bytes]:
    number = 1
    while line := file.readline(LONGEST_LINE + 1):
        if len(line) > LONGEST_LINE:
            limit = f"{LONGEST_LINE >> 20} MiB"
            raise TypedataError(f"{path}: line {number} is longer than the limit of {limit}.")
        yield line
        number += 1


def _parsed(line: bytes) -> Any:
    try:
        return _DECODER.decode(line.decode("utf-8-sig"))  # files that were joined have many marks
    except UnicodeDecodeError as error:
        raise _broken(f"byte {error.start + 1} is no UTF-8", _SAVE_AS_UTF_8) from None
    except json.JSONDecodeError as error:
        raise _broken(f"{error.msg}: column {error.pos + 1}", _ONE_VALUE) from None
    except RecursionError:
        raise _broken("it is nested too deeply", _ONE_VALUE) from None


def _without_repeats(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    values = dict(pairs)
    if len(values) < len(pairs):
        [(key, _)] = Counter(key for key, _ in pairs).most_common(1)
        raise _broken(f"the key {key!r} comes twice", "One of its values would be lost.")
    return values


def _broken(message: str, hint: str) -> SampleError:
    return sample_error(None, "is no valid JSON", [Problem(None, "json", message, hint)])


_DECODER = json.JSONDecoder(object_pairs_hook=_without_repeats)
