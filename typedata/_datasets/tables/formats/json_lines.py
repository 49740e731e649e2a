"""JSON Lines and JSON arrays: an index of where each sample lies, so that any can be read alone."""

import codecs
import json
from array import array
from bisect import bisect_right
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from io import BufferedReader
from itertools import groupby, pairwise
from pathlib import Path
from typing import Any

from typedata._datasets.tables.extra import require_tables_extra
from typedata._datasets.tables.file_kinds import inner_suffix, refusal
from typedata._datasets.tables.formats import CODECS
from typedata._datasets.tables.formats.json_array import array_items
from typedata._datasets.tables.paths import DataFiles, partitions_of
from typedata._datasets.tables.scratch import Region, RegionWriter, preparing
from typedata._datasets.tables.stamps import Stamp
from typedata._datasets.tables.table import FileRows, ShardFile
from typedata._schema.errors import Problem, SampleError, TypedataError, sample_error

LONGEST_LINE = 64 * 1024 * 1024
HEAD_BYTES = 4096

_ONE_VALUE = "Each line must hold one whole JSON value. Mend the line, or use on_error='skip'."
_SAVE_AS_UTF_8 = "JSON is UTF-8: save the file as that."


def open_files(files: DataFiles) -> FileRows:
    return JsonLines(files)


class JsonLines(FileRows):
    """The samples of one or more files. It keeps 20 bytes for each, and no file open."""

    def __init__(self, files: DataFiles) -> None:
        self._base, self._partitions = files.base, partitions_of(files)
        self._stamps = list(map(Stamp.of, files.paths))
        self._offsets, self._sizes, self._line_numbers = array("q"), array("i"), array("q")
        self._unpacked: dict[Path, Region] = {}
        self._starts = [0]
        packed = sum(each.size for each in self._stamps if each.path.suffix.lower() in CODECS)
        source = files.paths[0] if len(files.paths) == 1 else files.base
        with preparing(f"Unpacking {source.name}", packed, packed) as advance:
            for path in files.paths:
                with self._first_reading(path, advance) as file:
                    for offset, size, line in _samples(path, file):
                        self._offsets.append(offset)
                        self._sizes.append(size)
                        self._line_numbers.append(line)
                self._starts.append(len(self._offsets))

    @contextmanager
    def _first_reading(
        self, path: Path, advance: Callable[[int], None]
    ) -> Iterator[BufferedReader]:
        """A file's text. That of a compressed file is kept, as it is read."""
        codec = CODECS.get(path.suffix.lower())
        if codec is None:
            with path.open("rb") as file:
                yield file
            return
        require_tables_extra(f"Reading {path}")
        from typedata._datasets.tables.formats.compressed import unpacking

        copy = RegionWriter(f"{path}, once unpacked,")
        with unpacking(path, codec, copy, advance) as file:
            yield file
        self._unpacked[path] = copy.finish()

    def __len__(self) -> int:
        return len(self._offsets)

    def __getitem__(self, row: int) -> Any:
        return self.__getitems__([row])[0]

    def __getitems__(self, rows: Sequence[int]) -> list[Any]:
        values = []
        for number, in_one_file in groupby(map(range(len(self)).__getitem__, rows), self._file_of):
            partition = self._partitions[number]
            for value in map(_parsed, self._texts(self._stamps[number], in_one_file)):
                values.append(partition | value if partition and type(value) is dict else value)
        return values

    def _texts(self, stamp: Stamp, rows: Iterable[int]) -> list[bytes]:
        spans = [(self._offsets[row], self._sizes[row]) for row in rows]
        if unpacked := self._unpacked.get(stamp.path):
            content = unpacked.content()
            return [bytes(content[offset : offset + size]) for offset, size in spans]
        stamp.require_unchanged()
        texts = []
        with stamp.path.open("rb") as file:
            for offset, size in spans:
                file.seek(offset)
                texts.append(file.read(size))
        return texts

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


def _samples(path: Path, file: BufferedReader) -> Iterator[tuple[int, int, int]]:
    """The offset, the size and the line of each sample.

    A file whose every line would be bad is refused.
    """
    head = file.peek(HEAD_BYTES)[:HEAD_BYTES]
    if b"\0" in head[:4] or head.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
        raise refusal(path, f"is UTF-16, or no text at all. {_SAVE_AS_UTF_8}")
    text = head.removeprefix(codecs.BOM_UTF8)
    offset = len(file.read(len(head) - len(text)))
    first_line = text.lstrip().partition(b"\n")[0].strip()
    if first_line == b"[" or (first_line.startswith(b"[") and inner_suffix(path) == ".json"):
        return array_items(path, file, offset, LONGEST_LINE)
    if first_line == b"{":
        raise refusal(
            path,
            "is one JSON document, and neither an array of samples nor JSON Lines. "
            "Read it with json.load(), and pass the list of its samples.",
        )
    if b"}\r{" in first_line:
        raise refusal(path, "ends its lines with CR alone. Save it with LF or CRLF.")
    return _lines(path, file, offset)


def _lines(path: Path, file: BufferedReader, offset: int) -> Iterator[tuple[int, int, int]]:
    for number, line in enumerate(iter(partial(file.readline, LONGEST_LINE + 1), b""), 1):
        if len(line) > LONGEST_LINE:
            limit = f"{LONGEST_LINE >> 20} MiB"
            raise TypedataError(f"{path}: line {number} is longer than the limit of {limit}.")
        if not line.isspace():
            yield offset, len(line), number
        offset += len(line)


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
