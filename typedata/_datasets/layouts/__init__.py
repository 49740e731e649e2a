"""Datasets as they lie on disk: which layout a path has, and which splits.

A layout only builds a `MediaTable` of paths and annotations for each split, and names its schema.
The fields decode the files, and the checks that every dataset gets do the rest.

- `yolo`, `coco`, `voc` and `class_folders` are the layouts. Each looks at the `tree` of files.
- `table` has what they build, `boxes` what the three for detection share, and `splits` the names
  of splits.
"""

import os
from collections.abc import Callable
from pathlib import Path

from typedata._datasets.layouts import class_folders, coco, voc, yolo
from typedata._datasets.layouts.splits import SplitPath, table_splits
from typedata._datasets.layouts.table import Openers
from typedata._datasets.layouts.tree import Tree
from typedata._datasets.saved import manifest
from typedata._datasets.tables.downloads import local_path
from typedata._datasets.tables.file_kinds import refusal
from typedata._datasets.tables.paths import name_for

LAYOUTS: list[Callable[[Tree], Openers]] = [
    yolo.by_data_file,
    coco.splits,
    voc.splits,
    yolo.by_folders,
    class_folders.splits,
]
"""Each gives nothing for files in another layout. The first that gives something is taken."""


def splits_of(
    given: str | os.PathLike[str], root: str | os.PathLike[str] | None = None
) -> dict[str, SplitPath]:
    """The splits that a path holds, by name. Without any, the whole is under an empty name.

    `root` is the user's, if there is one.
    """
    given = local_path(given)
    path = Path(given).expanduser()
    root = None if root is None else os.path.abspath(os.path.expanduser(root))
    if manifest.is_saved(manifest.location_of(path)):
        return {"": SplitPath(given, root)}
    tree = Tree.of(path, root)
    if tree is not None and (openers := next(filter(None, (f(tree) for f in LAYOUTS)), None)):
        return {name: SplitPath(given, root, name, read) for name, read in openers.items()}
    return table_splits(given, root)


def chosen(
    given: str | os.PathLike[str],
    split: str | None = None,
    root: str | os.PathLike[str] | None = None,
) -> SplitPath:
    """One split of a path. It need not be named if there is no other."""
    if isinstance(given, SplitPath):
        return given
    splits = splits_of(given, root)
    if split is None and len(splits) == 1:
        return next(iter(splits.values()))
    if split in splits:
        return splits[split]
    names = ", ".join(splits)
    if split is None:
        reason = f"holds several splits. Choose one with split= or --split: {names}."
        raise refusal(os.fspath(given), reason)
    if split.isalpha() and (alike := name_for(split, splits)):
        return splits[alike]
    known = f"It has {names}." if names else "It has none, and is taken as it is."
    raise refusal(os.fspath(given), f"has no split {split!r}. {known}")
