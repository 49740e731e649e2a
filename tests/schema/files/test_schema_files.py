"""A schema file means what its class does, never runs code, and is refused with its line."""

import json
import math
import time
from typing import Annotated

import pytest
import torch
from beartype.vale import Is
from PIL import Image

from tests.conftest import ROOT
from tests.declaring import as_lists, schema
from typedata import SampleError, Schema, SchemaError, dump_schema, field, load_schema
from typedata._schema.spec.models import FieldSpec, RaggedSpec

VERSION_1 = ROOT / "tests" / "fixtures" / "version_1.yaml"
HEAD = "typedata: 1\nfields:\n"


@pytest.fixture
def load(tmp_path):
    def load(content, name="scene.yaml"):
        (tmp_path / name).write_bytes(content if type(content) is bytes else content.encode())
        return load_schema(tmp_path / name)

    return load


def test_the_stored_files_have_every_option():
    files = VERSION_1.parent.glob("version_1*.yaml")
    text = "".join(dump_schema(load_schema(path)) for path in files)
    options = {*FieldSpec.option_names(), *RaggedSpec.option_names()}
    assert {name for name in options if f"{name}:" not in text} == set()


def test_its_options_for_language_models_keep_their_meaning():
    made = load_schema(VERSION_1.with_stem("version_1_rows"))
    assert as_lists(made.collate([{"labels": [1, 2, 3]}, {"labels": [4, 5]}])) == {
        "seq_lengths": [3, 2],
        "labels": [[1, 2, 3, -100], [4, 5, -100, -100]],
        "pixels": None,
        "segments": [[0, 0, 0, -1], [1, 1, -1, -1]],
        "offsets": [0, 3, 4, 6, 8],
        "longest": 3,
    }
    with pytest.raises(SampleError, match="min_labels"):
        made.validate({"labels": [-100]})


def test_format_version_1_keeps_opening_whole():
    made = load_schema(VERSION_1)
    sample = {
        "id": 7,
        "image": Image.new("L", (3, 2), 9),
        "boxes": [[1, 1, 9, 9], [0, 0, 0, 0]],
        "crop": [0.5, 0.5, 1, 1],
        "ids": [1, 2, 3, 4],
        "spelling": [["b", "a"], ["b"]],
        "parents": [1, 1],
        "packed": [5, 6],
        "score": torch.tensor([1, 0, 0, 0, 1]),
        "split": "test",
        "target": {"masks": [[[1, 1, 1], [0, 0, 0]]]},
        "dropped": 1,
        "unknown": 1,
    }
    batch = as_lists(made.collate([sample, {**sample, "ids": [1], "score": [0.5, 1.5]}]))
    assert batch.pop("image")[0] == [[[9, 9, 9, 0]] * 2 + [[0] * 4] * 2] * 3
    assert batch.pop("target")[0]["masks"].shape == (1, 4, 4)
    assert batch == {
        "id": [7, 7],
        "boxes": [[[1, 1, 2, 1]]] * 2,
        "crop": [[0.5, 0.5, 1, 1]] * 2,
        "ids": [[11, 2, 3, 4], [11, 11, 11, 1]],
        "mask": [[False, True, True, True], [False, False, False, True]],
        "count": [1, 1],
        "spelling": [[[1, 0], [1, -1]]] * 2,
        "parents": [1, 1, 3, 3],
        "packed": [[-100, 6, -100, 6]],
        "positions": [[0, 1, 0, 1]],
        "score": [[-math.inf, 0, 0, 0, 1], [-math.inf] * 3 + [0.5, 1.5]],
        "weight": [0.5, 0.5],
        "split": ["test", "test"],
        "note": [None, None],
        "note_present": [False, False],
        "h_lengths": [2, 2],
        "w_lengths": [3, 3],
        "words_lengths": [2, 2],
        "letters_lengths": [[2, 1]] * 2,
        "nodes_lengths": [2, 2],
    }


@pytest.mark.parametrize("name", ["copy.yaml", "copy.json"])
def test_a_dump_reloads_as_itself(tmp_path, name):
    made = load_schema(VERSION_1)
    text = dump_schema(made, tmp_path / name)
    assert dump_schema(load_schema(tmp_path / name)) == dump_schema(made)
    if name.endswith("json"):
        assert json.loads(text, parse_constant=pytest.fail)["typedata"] == 1


@pytest.mark.parametrize("name", ["text.yaml", "text.json"])
def test_text_stays_text(tmp_path, name):
    words = [
        "no",
        "on",
        "007",
        "1e3",
        "null",
        "~",
        "2024-01-02",
        "<<",
        "*a",
        "a: b",
        "é😀",
        " ",
        "",
    ]
    words += ["a\nb", "a\x85b", "a\u2028b", "\x7f", "\ufeffa", "a\tb", "=", "1_000", "0o7"]
    made = schema(label=(int, field(classes=words)), **{word: (str, word) for word in words})
    dump_schema(made, tmp_path / name)
    loaded = load_schema(tmp_path / name)
    assert [loaded(label=word).label for word in words] == list(range(len(words)))
    assert loaded(label=0) == {"label": 0, **{word: word for word in words}}


def test_yaml_1_2_reads_no_and_dates_as_names(load):
    made = load(HEAD + "  on: {type: int, classes: [no, yes, 2024-01-02]}\n")
    assert made(on="2024-01-02").on == 2


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_a_file_saved_on_windows(load, encoding):
    made = load((HEAD + "  größe: int\n").replace("\n", "\r\n").encode(encoding))
    assert made(größe=1) == {"größe": 1}


def test_a_type_may_say_none_as_in_a_class(load):
    made = load(HEAD + "  a: int64[2] | None\n  b: str | None\n  c: int | None\n")
    assert made.validate({}) == {"a": None, "b": None, "c": None}


def test_int_is_a_python_value_without_a_shape_and_a_family_with_one(load):
    made = load(HEAD + "  a: int\n  b: {type: int, shape: ''}\n  c: {type: float, shape: 3}\n")
    sample = made(1, torch.tensor(1, dtype=torch.int16), [1, 2, 3])
    assert (type(sample.a), sample.b.dtype, sample.c.dtype) == (int, torch.int16, torch.float32)


@pytest.mark.parametrize(
    ("content", "line", "reason"),
    [
        ("", 1, "is empty"),
        ("- a\n", 1, "not a mapping"),
        ("fields:\n  a: int\n", 1, "format version is missing"),
        ("# new\ntypedata: 2\nnovel: 1\n", 2, "newer"),
        (HEAD, 2, "needs fields"),
        (HEAD + "  a: int\nraged: [n]\n", 4, "Did you mean 'ragged'"),
        (HEAD + "  a: int\n  a: str\n", 4, "repeated, first on line 3"),
        (HEAD + "  a: flaot32[3]\n", 3, "Did you mean 'float32'"),
        (HEAD + "  a: float32[3, 4]\n", 3, "spaces, not commas"),
        (HEAD + "  a: {type: float32[3 4]}\n", 3, "quote a type"),
        (HEAD + "  a:\n    type: uint8[n]\n    pad: -100\n", 5, "does not fit uint8"),
        (HEAD + "  a:\n    fields:\n      b: {type: int, clases: 2}\n", 5, "a.b: unknown option"),
        (HEAD + "  a: {type: int, classes: [0, 1]}\n", 3, "quote a name"),
        (HEAD + "  a: int64[n]\nragged:\n  m: {}\n", 5, "no field has that axis"),
        (HEAD + "  a: {type: int, index_into: n}\n", 3, "no field's dim"),
        (HEAD + "  a: {type: int, default: null}\n", 3, "needs optional"),
        (HEAD + f"  a: {{type: float, max: {10**400}}}\n", 3, "beyond every dtype"),
        (HEAD + "\ta: int\n", 3, "not tabs"),
        ("```yaml\n" + HEAD, 1, "Markdown fence"),
        ('// note\n{\n"typedata": 1\n}', 3, "not //"),
        ("typedata:\xa01\nfields:\n", 2, "no-break space"),
        ("name: ''\n" + HEAD + "  a: int\n", 1, "name must be text"),
        (HEAD + "  a: int\n---\nb: 1\n", 4, "one document"),
        (HEAD + "  a: &a {fields: {b: *a}}\n", 3, "no anchor"),
        (HEAD + "  a: !!python/name:builtins.print\n", 3, "never runs code"),
        (HEAD + "  a: print(1)\n", 3, "cannot read the type"),
        (HEAD + "  a: Literal[print(1)]\n", 3, "cannot read the type"),
        (HEAD + "  a: int64[print(1)]\n", 3, "cannot read the axis"),
        (HEAD + "  a: int\nextends: scene.yaml\n", 4, "cycle"),
        (HEAD + "  a: int\nextends: missing.yaml\n", 4, "no file"),
        (HEAD.encode() + "  größe: int\n".encode("cp1252"), 3, "Save it as UTF-8"),
    ],
)
def test_a_bad_file_is_refused_with_its_line(load, content, line, reason):
    with pytest.raises(SchemaError, match=rf"scene\.yaml:{line}: .*{reason}"):
        load(content)


def doubling(first, template):
    lines = [template.format(k + 1, k) for k in range(40)]
    return "\n".join([HEAD + first, *lines])


PAST_A_LIMIT = {
    "aliases are expanded": doubling(
        f"  a: &a Literal['{'a' * 9000}']", "  f{0}: [" + "*a, " * 20 + "]"
    ),
    "1 MiB": HEAD + "  a: int\n" + "#" * 2**20,
    "32 levels": HEAD + "  a: " + "[" * 500_000,
    "10,000 fields": doubling("  f0: &f0 int", "  f{0}: &f{0} {{fields: {{a: *f{1}, b: *f{1}}}}}"),
    "1,000,000 values": doubling("  f0: &f0 a", "  f{0}: &f{0} [*f{1}, *f{1}]"),
}


@pytest.mark.parametrize("limit", PAST_A_LIMIT)
def test_a_file_past_a_limit_is_refused_at_once(load, limit):
    start = time.process_time()
    with pytest.raises(SchemaError, match=limit):
        load(PAST_A_LIMIT[limit])
    assert time.process_time() - start < 2


def test_an_error_in_a_base_names_the_base(load, tmp_path):
    (tmp_path / "base.yaml").write_text(HEAD + "  a: int\n  b: {type: int, index_into: n}\n")
    with pytest.raises(SchemaError, match=r"base\.yaml:4: b: "):
        load("typedata: 1\nextends: base.yaml\n")


def test_a_class_that_holds_code_cannot_be_dumped():
    class Ruled(Schema):
        a: int

        def __post_init__(self): ...

    checked = schema(a=Annotated[int, Is[lambda a: a > 0]])
    for made, name in [
        (Ruled, "__post_init__"),
        (checked, r"a: .*Is\["),
        (schema(a=range), "range"),
    ]:
        with pytest.raises(SchemaError, match=f"{name}.* is code"):
            dump_schema(made)
