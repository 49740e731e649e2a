"""What the names of a folder's files say: which split each is of, and how many shards it has."""

import re
from collections.abc import Sequence
from pathlib import Path

from typedata._tables.file_kinds import refusal
from typedata._text import listed

_SPLITS = {
    **dict.fromkeys(["train", "training"], "train"),
    **dict.fromkeys(["val", "valid", "validation"], "validation"),
    **dict.fromkeys(["test", "testing"], "test"),
    **{name: name for name in ("dev", "eval", "holdout")},
}
_NUMBERED = re.compile(r"(?P<split>.*?)[-_]?(?P<number>\d+)[-_]of[-_](?P<count>\d+)")
"""As in `train-00000-of-00002.parquet`."""


def require_one_split(folder: Path, paths: Sequence[Path]) -> None:
    """Refuse a folder that holds several splits, or only some shards of one."""
    first_of: dict[str, Path] = {}
    for path in paths:
        first_of.setdefault(_split_of(path.relative_to(folder)), path.relative_to(folder))
    if len(first_of) > 1:
        found = [f"{split or 'another'} ({path})" for split, path in first_of.items()]
        reason = f"holds several splits: {listed(found[:4], len(found))}"
        raise refusal(folder, f"{reason}. Choose the files with a glob, such as train*.")
    _require_all_shards(folder, paths)


def _split_of(path: Path) -> str:
    """It is empty where the name says nothing."""
    for folder in path.parts[:-1]:
        if folder.startswith("split="):
            return folder.removeprefix("split=")
    if numbered := _NUMBERED.match(path.name):
        return numbered["split"]
    words = re.findall(r"[A-Z]?[a-z]+|[A-Z]+", path.stem)
    return " ".join(_SPLITS[word] for word in map(str.lower, words) if word in _SPLITS)


def _require_all_shards(folder: Path, paths: Sequence[Path]) -> None:
    by_folder: dict[Path, list[re.Match[str]]] = {}
    for path in paths:
        if numbered := _NUMBERED.match(path.name):
            by_folder.setdefault(path.parent, []).append(numbered)
    for shards in by_folder.values():
        for shard in shards:
            if int(shard["count"]) != len(shards):
                raise refusal(
                    folder,
                    f"holds {len(shards)} numbered shards, and {shard.string} is one of "
                    f"{int(shard['count'])}: some are missing, or left from another run. "
                    "To read just these, choose them with a glob.",
                )
