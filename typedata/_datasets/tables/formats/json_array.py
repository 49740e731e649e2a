"""Where each value of a JSON array lies in its file, found without holding the whole file.

The bytes are read as Latin-1, in which a character's place is its byte's. All of JSON's own marks
are ASCII, so that gives the same bounds as UTF-8.
"""

import json
import re
from collections.abc import Iterator
from io import BufferedReader
from pathlib import Path

from typedata._datasets.tables.file_kinds import refusal

FIRST_READ = 1024 * 1024
_SPACE = re.compile(r"[ \t\r\n]*")
_MARK = re.compile(r"[ \t\r\n]*([,\]])")
_BOUNDS = json.JSONDecoder(strict=False, parse_int=len, parse_float=len)
"""A decoder that only finds a value's end. What is wrong inside that value is one bad sample."""


def array_items(
    path: Path, file: BufferedReader, offset: int, longest: int
) -> Iterator[tuple[int, int, int]]:
    """The offset, the size and the line of each value. `file` is at `offset`, before the `[`."""
    text = _Text(path, file, offset, longest)
    text.next_character()
    text.move_to(text.at + 1)
    is_over = text.next_character() == "]"
    if is_over:
        text.move_to(text.at + 1)
    while not is_over:
        text.next_character()
        end, mark = text.value()
        yield text.offset + text.at, end - text.at, text.line
        text.move_to(mark.end())
        is_over = mark[1] == "]"
    if text.next_character():
        reason = f"goes on after its JSON array, in line {text.line}."
        raise refusal(path, f"{reason} If each line is a sample, name the file .jsonl.")


class _Text:
    """The part of a file that is in memory, and a place in it."""

    def __init__(self, path: Path, file: BufferedReader, offset: int, longest: int) -> None:
        self._path, self._file, self._longest = path, file, longest
        self._text, self.offset, self.at, self.line = "", offset, 0, 1

    def _read_on(self) -> bool:
        kept = self._text[self.at :]
        more = self._file.read(max(len(kept), FIRST_READ)).decode("latin-1")
        self._text, self.offset, self.at = kept + more, self.offset + self.at, 0
        return bool(more)

    def move_to(self, place: int) -> None:
        self.line += self._text.count("\n", self.at, place)
        self.at = place

    def next_character(self) -> str:
        """Pass over white space, and return what follows it. At the file's end that is nothing."""
        while True:
            self.move_to(_SPACE.match(self._text, self.at).end())  # type: ignore[union-attr]
            if self.at < len(self._text) or not self._read_on():
                return self._text[self.at : self.at + 1]

    def value(self) -> tuple[int, re.Match[str]]:
        """The end of the value that begins here, and the mark after it."""
        while True:
            try:
                _, end = _BOUNDS.raw_decode(self._text, self.at)
                if (mark := _MARK.match(self._text, end)) and end - self.at <= self._longest:
                    return end, mark
                problem, place = "Expecting ',' or ']'", end
            except json.JSONDecodeError as error:
                problem, place = error.msg.removesuffix(" starting at"), error.pos
            except RecursionError:
                raise refusal(self._path, f"is nested too deeply in line {self.line}.") from None
            line = self.line + self._text.count("\n", self.at, place)
            cause = f"is cut short or no valid JSON: {problem} in line {line}."
            if len(self._text) - self.at > self._longest:
                limit = f"longer than the limit of {self._longest >> 20} MiB"
                raise refusal(self._path, f"{cause} Or the sample in line {self.line} is {limit}.")
            if not self._read_on():  # only the rest of the file shows that a value is broken
                raise refusal(self._path, cause)
