"""Generated code behaves like its file, and tells type checkers what a batch holds."""

import importlib
import json
import pickle
import runpy
import sys
from fractions import Fraction
from pathlib import Path

import pytest
import torch
from click.testing import CliRunner

from tests.checkers import CHECKERS, assert_refuses
from tests.declaring import READY_SCHEMAS
from typedata import Batch, load_schema, typed
from typedata._cli import main
from typedata._cli.tools.codegen import generate
from typedata._cli.tools.diff import diff

SCENE = {
    "name": "Scene",
    "ragged": ["h", "w", "n"],
    "fields": {
        "image": "uint8[3 h w]",
        "target": {"fields": {"boxes": {"type": "float32[n 4]", "boxes": "xyxy", "within": "h w"}}},
        "path": "str",
    },
}
NAMES = [
    *("class", "a b", "1st", "größe", "ﬁ", "__x", "_values", "items", "to", "int", "Tensor"),
    *("field", "Odd", "x\ny", "'\"\\", '"""; raise SystemExit #', "\x1b[2J", "{name}", "plain"),
]
ODD = {
    "name": 'odd """ name',
    "ignore": ["not this"],
    "fields": {
        **{name: {"type": "int", "doc": name, "min": 0} for name in NAMES},
        "nested": {"name": "Tensor", "fields": {"str": "str", "x": "Literal['\"', '\\n']"}},
        "nan": {"type": "float32[2]", "pad": "NaN", "optional": True},
    },
}


def write(folder, name, data):
    (path := folder / f"{name}.json").write_text(json.dumps({"typedata": 1, **data}))
    return path


def emit(folder, path):
    module = folder / f"{path.stem}_types.py"
    module.write_text(generate(load_schema(path), path.name), "utf-8")
    return module


@pytest.fixture
def generated(tmp_path, monkeypatch):
    monkeypatch.syspath_prepend(tmp_path)
    names = []

    def imported(path):
        names.append(emit(tmp_path, path).stem)
        return importlib.import_module(names[-1])

    yield imported
    for name in names:
        sys.modules.pop(name, None)


@pytest.mark.parametrize("path", READY_SCHEMAS, ids=lambda path: path.name)
def test_the_class_is_the_file(generated, path):
    from_file = load_schema(path)
    module = generated(path)
    schema, batch_class = (getattr(module, from_file.__name__ + end) for end in ("", "Batch"))
    assert diff(from_file, schema) == []
    [loader] = [value for name, value in vars(module).items() if name.endswith("_loader")]
    samples = [dict(schema.example())] * 2
    [batch] = loader(samples, batch_size=2)
    assert isinstance(batch, batch_class) and batch == from_file.collate(samples)
    assert list(batch_class.__annotations__) == list(batch)
    assert pickle.loads(pickle.dumps(batch)) == batch


def test_lists_have_their_types_in_samples_and_in_batches(generated, tmp_path):
    item = {"area": "float | None", "note": "str | None"}
    fields = {
        "crops": "list[uint8[3 _ _]] | None",
        "words": {"type": "list[str]", "along": "n"},
        "objects": {"along": "n", "fields": item},
        "listed": {"along": "n", "collate": "list", "name": "Objects", "fields": item},
    }
    path = write(tmp_path, "lists", {"ragged": ["n"], "fields": fields})
    module = generated(path)
    assert diff(load_schema(path), module.Lists) == []
    lines = {line.strip() for line in Path(module.__file__).read_text().splitlines()}
    assert lines >= {
        'crops: list[UInt8[Tensor, "3 _ _"]] | None',
        'crops: list[UInt8[Tensor, "batch 3 _ _"]]',
        'objects: list[Objects] = field(along="n")',
        'area: Float32[Tensor, "batch n"]',
        'area_present: Bool[Tensor, "batch n"]',
        "note: list[list[str | None]]",
        "listed: list[list[dict[str, Any]]]",
    }


def test_the_keys_of_packed_rows_have_their_types(generated, tmp_path):
    fields = {
        "split": "str",
        "ids": "int64[seq]",
        "pixels": {"type": "float32[2]", "optional": True, "none_if_empty": True},
        "offsets": {"type": "int32[_]", "offsets_of": "seq"},
        "longest": {"type": "int", "max_length_of": "seq"},
    }
    ragged = {"seq": {"pack": "row", "pad_to": 8}}
    module = generated(write(tmp_path, "rows", {"ragged": ragged, "fields": fields}))
    lines = {line.strip() for line in Path(module.__file__).read_text().splitlines()}
    assert lines >= {
        "split: list[str]  # type: ignore[assignment, unused-ignore]",
        'ids: Int64[Tensor, "rows seq"]',
        'pixels: Float32[Tensor, "batch 2"] | None',
        'offsets: Int32[Tensor, "_"]',
        "longest: int",
    }
    [batch] = module.rows_loader([{"split": "test", "ids": [1]}])
    assert batch.split == ["test"] and type(batch.select([0])) is type(batch)


def test_any_name_works_and_none_runs(generated, tmp_path):
    path = write(tmp_path, "odd", ODD)
    module = generated(path)
    assert {change.text[:5] for change in diff(load_schema(path), module.OddName)} == {"name:"}
    sample = {**dict.fromkeys(NAMES, 7), "nested": {"str": "s", "x": "\n"}, "not this": 0}
    [batch] = module.odd_name_loader([sample])
    assert [batch[name].item() for name in NAMES] == [7] * len(NAMES)
    assert Path(module.__file__).read_text("utf-8").replace("\n", "").isprintable()


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"num_workers": 2},
        {"num_workers": 2, "worker_method": "thread"},
        pytest.param(
            {"num_workers": 1, "multiprocessing_context": "spawn"}, marks=pytest.mark.slow
        ),
    ],
    ids=str,
)
@pytest.mark.parametrize("typed_by", ["class", "file"])
def test_output_takes_the_generated_class(generated, tmp_path, options, typed_by):
    path = write(tmp_path, "scene", SCENE)
    module = generated(path)
    samples = [module.Scene.example(seed) for seed in range(4)]
    dataset = typed(samples, module.Scene if typed_by == "class" else path)
    batches = list(dataset.dataloader(2, output=module.SceneBatch, **options))
    for batch, indices in zip(batches, ([0, 1], [2, 3]), strict=True):
        assert isinstance(batch, module.SceneBatch) and isinstance(batch, Batch[module.Scene])
        assert isinstance(batch.to(dtype=torch.float16), module.SceneBatch)
        assert batch.sample_indices == indices
        assert batch.unbatch() == [samples[index] for index in indices]
    with pytest.raises(AttributeError, match="Did you mean 'image'"):
        _ = batches[0].imgae


CLIP = """\
from fractions import Fraction

from jaxtyping import Float32
from torch import Tensor

from typedata import Schema


class Clip(Schema, ragged="time"):
    class Speaker(Schema):
        age: int

    audio: Float32[Tensor, "time"]
    speaker: Speaker
    speed: Fraction
"""
PROGRAM = """\
from typing import Any, assert_type

from torch import Tensor

from clip_types import clip_loader
from scene_types import Scene, scene_loader

for batch in scene_loader([], batch_size=2):
    assert_type(batch.image, Tensor)
    assert_type(batch.to("cpu").target.boxes, Tensor)
    assert_type(batch.path, list[str])
    assert_type(batch.mask_of("n"), Tensor)
    batch.imgae  # refused
    batch.target.bxoes  # refused
Scene.example().imgae  # refused

for clips in clip_loader([]):
    assert_type(clips.audio, Tensor)
    assert_type(clips.speaker.age, Tensor)
    assert_type(clips.speed, list[Any])
    clips.adio  # refused
    clips.unbatch()[0].adio  # refused
"""


@pytest.fixture
def codegen(tmp_path, monkeypatch):
    """Runs the command in a folder that has `clips.py`."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.syspath_prepend(tmp_path)
    (tmp_path / "clips.py").write_text(CLIP)
    yield lambda schema: CliRunner().invoke(main, ["codegen", schema])
    sys.modules.pop("clips", None)


@pytest.mark.slow
@pytest.mark.parametrize("checker", CHECKERS)
def test_a_checker_knows_the_fields_and_rejects_a_misspelling(tmp_path, codegen, checker):
    paths = [write(tmp_path, "scene", SCENE), write(tmp_path, "odd", ODD), *READY_SCHEMAS]
    modules = [emit(tmp_path, path).name for path in paths]
    (tmp_path / "clip_types.py").write_text(codegen("clips.py:Clip").stdout)
    assert_refuses(checker, tmp_path, PROGRAM, "clip_types.py", *modules)


@pytest.mark.parametrize("target", ["clips.py:Clip", "clips:Clip"])
def test_a_class_is_imported_and_not_written_again(tmp_path, codegen, target):
    (tmp_path / "clip_types.py").write_text(codegen(target).stdout)
    module = runpy.run_path("clip_types.py")
    assert module["Clip"] is sys.modules["clips"].Clip
    [batch] = module["clip_loader"]([([0.5], {"age": 7}, Fraction(1, 2))])
    assert isinstance(batch, module["ClipBatch"]) and batch.speed == [Fraction(1, 2)]
    assert list(module["ClipBatch"].__annotations__) == list(batch)


@pytest.mark.parametrize(
    ("target", "message"),
    [
        ("clips.py", "A schema class is file.py:Name"),
        ("clips.py:Clpi", "Did you mean 'Clip'"),
        ("clips.py:Fraction", "Fraction is no subclass of Schema"),
        ("random.py:Clip", "No import statement finds random.py"),
    ],
)
def test_what_names_no_class_to_import_is_refused(tmp_path, codegen, target, message):
    (tmp_path / "random.py").write_text(CLIP)
    result = codegen(target)
    assert result.exit_code == 2 and message in result.stderr


def test_a_field_may_have_the_name_of_its_time(tmp_path):
    fields = {"date": "date", "datetime": "list[timedelta]", "unit": "Literal['date']"}
    path = write(tmp_path, "times", {"name": "Times", "fields": fields})
    module = emit(tmp_path, path)
    assert "    date: datetime.date\n" in module.read_text()
    assert not diff(load_schema(path), runpy.run_path(str(module))["Times"])
