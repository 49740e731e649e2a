"""`diff` says whom each change breaks: existing data, the code that takes batches, or nobody."""

import copy
import json

import pytest

from typedata import load_schema
from typedata._cli.tools.breaks import BOTH, CONSUMERS, DATA, NOBODY
from typedata._cli.tools.diff import diff

OLD = {
    "typedata": 1,
    "name": "Scene",
    "ragged": {"n": {"max_length": 100}},
    "fields": {
        "image": {"type": "uint8", "shape": "3 h w"},
        "boxes": {"type": "float32", "shape": "n 4", "boxes": "xyxy", "within": "h w"},
        "labels": {"type": "int32", "shape": "n", "classes": ["cat", "dog"]},
        "meta": {"fields": {"score": {"type": "float", "min": 0}, "split": "Literal['a', 'b']"}},
        "note": {"type": "str", "optional": True},
        "words": {"type": "list[str]"},
        "crops": {"type": "uint8", "shape": "3 _ _", "views": True},
        "people": {"along": "n", "fields": {"nose": {"type": "float32", "shape": "2"}}},
    },
}

CHANGES = [
    ({"name": "Photo"}, NOBODY),
    ({"extra": "ignore"}, NOBODY),
    ({"fields/id": "int"}, DATA),
    ({"fields/id": {"type": "int", "default": 0}}, NOBODY),
    ({"fields/id": {"type": "int", "optional": True}}, NOBODY),
    ({"fields/note": None}, BOTH),
    ({"fields/note": None, "ignore": ["note"]}, CONSUMERS),
    ({"fields/note/optional": False}, BOTH),
    ({"fields/note/doc": "Free text."}, NOBODY),
    ({"fields/image/optional": True}, CONSUMERS),
    ({"fields/image/type": "float32"}, BOTH),
    ({"fields/image/shape": "h w 3"}, BOTH),
    ({"fields/image/shape": "rgb=3 y x", "fields/boxes/within": "y x"}, NOBODY),
    ({"fields/image/cast": True}, NOBODY),
    ({"fields/boxes/within": "w h"}, BOTH),
    ({"fields/boxes/within": None}, NOBODY),
    ({"fields/boxes/boxes": "xywh"}, BOTH),
    ({"fields/boxes/collate": "list"}, CONSUMERS),
    ({"fields/labels/type": "int64"}, CONSUMERS),
    ({"fields/labels/type": "int8"}, BOTH),
    ({"fields/labels/pad": 0}, NOBODY),
    ({"fields/labels/pad": -1}, CONSUMERS),
    ({"fields/labels/ignore_index": -100}, CONSUMERS),
    ({"fields/labels/ignore_index": 0, "fields/labels/min_labels": 1}, DATA),
    ({"fields/labels/none_if_empty": True}, CONSUMERS),
    ({"fields/longest": {"type": "int", "max_length_of": "n"}}, NOBODY),
    ({"fields/labels/classes": ["cat", "dog", "fox"]}, NOBODY),
    ({"fields/labels/classes": ["dog", "cat"]}, BOTH),
    ({"fields/labels/classes": ["cat"]}, DATA),
    ({"fields/meta/fields/score/min": -1}, NOBODY),
    ({"fields/meta/fields/score/min": 1}, DATA),
    ({"fields/meta/fields/score/max": 9}, DATA),
    ({"fields/meta/fields/score/finite": False}, CONSUMERS),
    ({"fields/meta/fields/split": "Literal['a', 'b', 'c']"}, NOBODY),
    ({"fields/meta/fields/split": "Literal['a']"}, BOTH),
    ({"fields/image/array_type": "Image"}, BOTH),
    ({"fields/words/along": "n"}, DATA),
    ({"fields/crops/views": False}, BOTH),
    ({"fields/crops/shape": "1 _ _"}, BOTH),
    ({"fields/crops/type": "int32"}, CONSUMERS),
    ({"fields/people/along": None}, BOTH),
    ({"fields/people/collate": "list"}, CONSUMERS),
    ({"fields/people/fields/nose/points": "xy"}, DATA),
    ({"fields/people/fields/nose/shape": "3"}, BOTH),
    ({"fields/people/fields/age": {"type": "int", "default": 0}}, NOBODY),
    ({"ragged/n/max_length": 200}, NOBODY),
    ({"ragged/n/max_length": 50}, DATA),
    ({"ragged/n/max_length": 50, "ragged/n/truncate": "right"}, CONSUMERS),
    ({"ragged/n/min_length": 1}, DATA),
    ({"ragged/n/padding_side": "left"}, CONSUMERS),
    ({"ragged/n/pad_to": 64}, BOTH),
    ({"ragged/n/lengths": False}, CONSUMERS),
    ({"ragged/n": None}, BOTH),
    ({"ragged/h": {}}, CONSUMERS),
    ({"fields/mask": {"type": "bool", "shape": "n", "mask_of": "n"}}, CONSUMERS),
]


@pytest.fixture
def changes(tmp_path):
    def between(old, new):
        for name, data in (("old", old), ("new", new)):
            (tmp_path / f"{name}.json").write_text(json.dumps(data))
        return diff(load_schema(tmp_path / "old.json"), load_schema(tmp_path / "new.json"))

    return between


@pytest.mark.long
@pytest.mark.parametrize(("edits", "breaks"), CHANGES, ids=[str(edits) for edits, _ in CHANGES])
def test_a_change_breaks_whom_it_should(changes, edits, breaks):
    new = copy.deepcopy(OLD)
    for path, value in edits.items():
        node, (*steps, key) = new, path.split("/")
        for step in steps:
            node = node[step]
        node.pop(key) if value is None else node.update({key: value})
    listed = changes(OLD, new)
    assert listed
    assert NOBODY.union(*(change.breaks for change in listed)) == breaks


def test_another_spelling_is_no_change(changes):
    assert not changes(OLD, {**OLD, "fields": {**OLD["fields"], "image": "UInt8[3  h w]"}})


def test_another_order_breaks_tuples(changes):
    [change] = changes(OLD, {**OLD, "fields": dict(reversed(OLD["fields"].items()))})
    assert "tuples" in change.text and change.breaks == BOTH
