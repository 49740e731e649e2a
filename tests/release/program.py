"""A user's program of release 0.1.0, with every public name, method, keyword and flag in it.

`program.txt` is what it printed under that release. Edit neither: new features get other tests.
It prints values and structure, and no wording of hints, which may improve.
"""

import copy
import json
import logging
import pickle
import sys
import tempfile
from collections.abc import Mapping
from contextlib import chdir
from pathlib import Path
from typing import Annotated, Literal

import numpy as np
import torch
from beartype.vale import Is
from click.testing import CliRunner
from jaxtyping import Bool, Float, Float32, Int32, Int64, UInt8
from PIL import Image
from torch import Tensor
from torch.utils.data import DataLoader

from typedata import (
    Batch,
    Ragged,
    Report,
    SampleError,
    Schema,
    SchemaError,
    TypedataError,
    TypedDataset,
    TypedIterableDataset,
    TypedLoader,
    check,
    computed,
    dump_schema,
    field,
    flat_module,
    infer_schema,
    load_schema,
    typed,
)
from typedata._cli import main as command_line


def plain(value):
    if isinstance(value, Tensor):
        return f"{str(value.dtype).removeprefix('torch.')}{value.tolist()}"
    if isinstance(value, Mapping):
        return {key: plain(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [plain(item) for item in value]
    return value


def show(label, *values):
    print(f"{label}:", *map(plain, values))


def refusal(call, *arguments, **keywords):
    try:
        call(*arguments, **keywords)
    except TypedataError as error:
        return error
    raise AssertionError(f"{call} raised nothing")


class Place(Schema):
    floor: int = field(min=0, max=9, doc="Counted from the ground.")
    side: Literal["north", "south"] = "north"


class Scene(Schema, ragged=[Ragged("h w", pad_to_multiple_of=2), "n"], extra="ignore"):
    image: UInt8[Tensor, "1 h w"] = field(image_mode="L")
    boxes: Float32[Tensor, "n 4"] = field(boxes="xyxy", within="h w", repair=True)
    labels: Int64[Tensor, "n"] = field(classes=["cat", "dog"], ignore_index=-1, pad=9)
    crop: Float32[Tensor, "4"] = field(boxes="cxcywh", normalized=True, default=[0.5, 0.5, 1, 1])
    depths: Float[Tensor, "n"] = field(finite=False, cast=True, collate="list")
    place: Place
    score: float | None


SEQ = Ragged("seq", min_length=1, max_length=4, truncate="left", padding_side="left", pad_to=[2, 4])


class Chat(Schema, ragged=SEQ):
    ids: Int64[Tensor, "seq"] = field(classes=50)
    mask: Bool[Tensor, "seq"] = computed(mask_of="seq", doc="True on tokens.")
    positions: Int32[Tensor, "seq"] = computed(positions_of="seq")
    length: int = computed(lengths_of="seq")


class Graph(Schema, ragged=[Ragged("nodes", pack=True), Ragged("row", pack="row", lengths=False)]):
    parents: Int64[Tensor, "nodes"] = field(index_into="nodes")
    targets: Int64[Tensor, "row"] = field(ignore_index=-100, ignore_first=True)


class Sentence(Schema, ragged=["words", Ragged("letters", per="words")]):
    spelling: Int64[Tensor, "words letters"]


class Span(Schema):
    start: Annotated[int, Is[lambda start: start % 2 == 0]]
    end: int

    def __post_init__(self):
        if self.end < self.start:
            raise ValueError("ends before it starts")


class Text(Schema, ragged="seq"):
    tokens: Int64[Tensor, "seq"] = field(min=0)
    label: int


class TextBatch(Batch):
    pass


ROWS = [{"tokens": [i] * (1 + i * 3 % 4), "label": i % 2} for i in range(8)]
SPOILED = [*ROWS[:3], {"tokens": [-1], "label": 0}, *ROWS[4:]]


class Texts(TypedDataset[Text]):
    def __len__(self):
        return len(ROWS)

    def __getitem__(self, index):
        return {**ROWS[index], "label": int(self.rng(index=index).integers(100))}


class TextsOfFile(TypedDataset, schema=Text):
    def __len__(self):
        return 2

    def __getitem__(self, index):
        return ROWS[index]


class Feed(TypedIterableDataset[Text], splits_workers=False, splits_ranks=False):
    def __iter__(self):
        yield from ROWS


def scenes():
    first = {
        "image": Image.new("RGB", (3, 2), (9, 9, 9)),
        "boxes": [[0, 0, 5, 2], [1, 1, 1, 2], [1, 0, 2, 1]],
        "labels": ["dog", "cat", "cat"],
        "depths": np.array([1, 2, 3]),
        "place": {"floor": 2},
        "score": 0.5,
        "unknown": object(),
    }
    second = {
        "image": torch.full((1, 1, 2), 7, dtype=torch.uint8),
        "boxes": torch.tensor([[0.0, 0, 1, 1]]),
        "labels": torch.tensor([-1]),
        "depths": [float("inf")],
        "place": Place(floor=0, side="south"),
    }
    return [first, second]


def schemas():
    sample = Scene.validate(raw=scenes()[0])
    show("sample", sample)
    show("members", isinstance(sample, Scene), sample.place.floor, len(sample), "image" in sample)
    sample.score = 2.0
    sample["labels"] = [0, 0]
    show("changed", Scene.collate(samples=[sample]).as_tuple()[2::4])
    show("copies", copy.copy(Span(0, 1)) == Span(start=0, end=1), Span({"start": 2}, end=3))
    show("pickled", pickle.loads(pickle.dumps(Chat(ids=[1, 2]))))
    show("reprs", repr(Chat(ids=[1])), repr(SEQ))
    show("chat", Chat.collate([{"ids": [1]}, {"ids": [1, 2, 3, 4, 5]}]))
    show("graph", Graph.collate([([0, 0], [1, 2]), ([1, 2, 0], [3, 4, 5])]))
    show("sentence", Sentence.collate([{"spelling": [[1], [2, 3]]}, {"spelling": [[4]]}]))
    example = Scene.example(seed=3, h=4, w=6, n=2)
    show("example", example.image.shape, example.boxes.shape, Scene.validate(example) == example)
    variant = Text.replace(ragged={"seq": {"pad_to": 3}}, fields={"label": None})
    show("variant", variant.collate([ROWS[0]]))
    show("ragged", repr(Ragged(names="n", per=None)))


def errors():
    show("classes", issubclass(SampleError, TypedataError), issubclass(TypedataError, ValueError))
    show("declaration", type(refusal(Text.replace, fields={"nope": {"min": 0}})) is SchemaError)
    bad = {"tokens": [[1]], "label": "one"}
    error = pickle.loads(pickle.dumps(refusal(typed([ROWS[0], bad], Text).__getitem__, 1)))
    show("sample", type(error).__name__, error.index, error.field, str(error).splitlines()[0])
    for problem in error.problems:
        show("problem", problem.field, problem.kind, type(problem.message), type(problem.hint))
    made = SampleError(message="mine", index=4, problems=error.problems)
    show("made", str(made), made.index, made.field)
    show("own checks", refusal(Span, 1, 2).field, refusal(Span, 2, 0).field)


def batches():
    batch = Scene.collate(scenes())
    show("batch", batch)
    show("sizes", batch.batch_size, len(batch), batch.sample_indices, batch["place.floor"])
    show("get", batch.get(key="score"), batch.get("nope", default=3))
    show("lengths", batch.lengths_of(dim="n"), batch.mask_of(dims="h w"))
    show("positions", batch.positions_of(dim="n"), batch.offsets_of(dim="n"))
    show("boxes", batch.boxes_as(name="boxes", format="xywh", normalized=False))
    show("unbatch", batch.unbatch()[1])
    show("unpad", batch.unpad(tensor=batch.labels * 2, shape="n"))
    show("jagged", batch.jagged(name="labels").values())
    moved = batch.to(device="meta", dtype=torch.float16, non_blocking=False)
    show("to", moved.boxes.device, moved.boxes.dtype, moved.labels.dtype)
    show("plain", type(batch.as_dict()), len(batch.as_tuple()), batch.copy() == batch)
    show("annotation", isinstance(batch, Batch[Scene]), isinstance(batch, Batch[Chat]))
    show("segments", Graph.collate([([0], [1]), ([1, 0], [2])]).segments_of(dim="nodes"))
    show("rebuilt", type(batch)(dict(batch)).lengths_of("n"), Batch({"a": 1}, b=2))
    show("pinning", callable(batch.pin_memory))


def indices(loader):
    return [batch.sample_indices for batch in loader]


def add_one(batch):
    batch["label"] = batch.label + 1
    return batch


def do_nothing(worker):
    pass


def datasets():
    texts = Texts()
    texts.set_epoch(epoch=2)
    show("dataset", texts.schema is Text, TextsOfFile()[1], len(list(texts)))
    wrapped = typed(dataset=["ab"], schema=Text, transform=lambda word: (list(word.encode()), 0))
    show("typed", wrapped[0], wrapped.dataset, isinstance(wrapped, TypedDataset), repr(wrapped))
    stream = typed(iter(ROWS), Text, splits_workers=False, splits_ranks=False)
    show("stream", isinstance(stream, TypedIterableDataset), indices(stream.dataloader(3)))
    show("feed", Feed.splits_workers, Feed.splits_ranks, indices(Feed().dataloader(batch_size=5)))
    show("stock", next(iter(DataLoader(typed(ROWS, Text), batch_size=2))))


def loaders():
    data = typed(ROWS, Text)
    show("positional", indices(TypedLoader(data, 3, False, None, None, 0, None, False, True)))
    show("sampler", indices(TypedLoader(dataset=data, batch_size=2, sampler=[5, 1, 2])))
    show("batch_sampler", indices(data.dataloader(batch_sampler=[[7], [0, 3]])))
    show("collate_fn", list(data.dataloader(batch_size=5, collate_fn=len)))
    show("unbatched", next(iter(data.dataloader(batch_size=None))))
    seeded = Texts().dataloader(batch_size=4, shuffle=True, seed=7)
    seeded.set_epoch(epoch=3)
    show("seeded", [(batch.sample_indices, batch.label) for batch in seeded])
    for output in ("batch", "dict", "tuple", TextBatch):
        loader = data.dataloader(2, output=output, batch_transform=add_one, device="cpu")
        first = next(iter(loader))
        show("output", isinstance(first, Batch), isinstance(first, TextBatch), first)
    show("threads", indices(data.dataloader(3, num_workers=2, worker_method="thread")))
    workers = data.dataloader(
        batch_size=3,
        num_workers=1,
        pin_memory=False,
        drop_last=True,
        timeout=200,
        worker_init_fn=do_nothing,
        multiprocessing_context="fork",
        generator=torch.Generator().manual_seed(0),
        prefetch_factor=1,
        persistent_workers=True,
        pin_memory_device="",
        in_order=True,
    )
    show("workers", isinstance(workers, DataLoader), len(workers), indices(workers))
    lengths = [len(row["tokens"]) for row in ROWS]
    show("buckets", indices(data.dataloader(2, bucket_by="seq", lengths=lengths, seed=0)))
    show("budget", indices(data.dataloader(max_tokens=6, shuffle=True, seed=0)))
    show("ranks", indices(data.dataloader(3, distributed=False, even_batches=False)))

    skipping = typed(SPOILED, Text).dataloader(4, on_error="skip", max_errors=1)
    show("skip", indices(skipping), [error.index for error in skipping.errors])
    stats = skipping.stats
    show("counts", stats.samples, stats.batches, stats.elements, stats.padding)
    show("changes", stats.skipped, stats.replaced, stats.repaired, stats.truncated)
    show("shares", round(stats.padding_share, 3), stats.wait_seconds >= 0)
    replacing = typed(SPOILED, Text).dataloader(4, on_error="replace", seed=0)
    show("replace", [batch.batch_size for batch in replacing], replacing.stats.replaced)
    show("raise", refusal(list, typed(SPOILED, Text).dataloader(4, on_error="raise")).index)

    first = data.dataloader(2, shuffle=True, seed=1)
    running = iter(first)
    next(running)
    second = data.dataloader(2, shuffle=True, seed=1)
    second.load_state_dict(state=first.state_dict())
    show("resumed", indices(second), indices(running))


def files():
    text = dump_schema(schema=Scene, path="scene.yaml")
    print(text, dump_schema(Chat, "chat.json"), sep="")
    loaded = load_schema(path="scene.yaml")
    show("loaded", plain(loaded.collate(scenes()[:1])) == plain(Scene.collate(scenes()[:1])))
    print(dump_schema(infer_schema(dataset=ROWS, name="Guess", limit=6)), end="")


def audit():
    calls = []
    report = check(
        dataset=SPOILED,
        workers=0,
        schema=Text,
        limit=7,
        batch_size=2,
        distributed=False,
        progress=lambda *counts: calls.append(counts),
    )
    show("report", isinstance(report, Report), report.ok, bool(report), report.interrupted)
    show("names", report.dataset, report.schema, report.samples, str(report).splitlines()[-1])
    show("errors", [(error.index, error.field) for error in report.errors], len(calls[-1]))
    [warning] = check(typed([], Text)).warnings
    show("warning", warning.kind, warning.field, type(warning.message), type(warning.hint))
    report.write_html(path="report.html")
    show("page", "<html" in Path("report.html").read_text(encoding="utf-8"))


class Total(torch.nn.Module):
    def forward(self, batch):
        return batch.tokens.sum(1) + batch.label


def deployment():
    flat = flat_module(model=Total(), schema=Text)
    batch = Text.collate(ROWS[:3])
    inputs = flat.inputs(batch=batch)
    show("flat", flat.input_names, flat(*inputs), flat.export(batch=batch).module()(*inputs))


def run(line):
    result = CliRunner().invoke(command_line, line.split())
    show(f"typedata {line}", result.exit_code)
    return result.stdout


def commands():
    Path("released_rows.py").write_text(f"good = {ROWS}\nspoiled = {SPOILED}\n")
    dump_schema(Text, "text.yaml")
    dump_schema(Text.replace(fields={"label": {"classes": 2}}), "stricter.yaml")
    for line in ("--version", "--help", "-h", "check -h", "show --quiet text.yaml", "show -q no"):
        run(line)
    print(run("infer released_rows.py:good --name Guess --limit 6"), end="")
    options = "--schema text.yaml --workers 1 --json --report page.html --limit 6 --batch-size 2"
    found = json.loads(run(f"check released_rows.py:spoiled {options}"))
    show("json", *(found[key] for key in ("dataset", "schema", "ok", "interrupted", "samples")))
    show("figures", *(found[key] for key in ("warnings", "fields", "sizes", "padding")))
    [error] = found["errors"]
    show("error", error["index"], error["field"], error["kind"], Path("page.html").exists())
    run("check released_rows.py:good --schema text.yaml")
    print(run("show text.yaml"), json.loads(run("show --json text.yaml")))
    print(run("diff text.yaml stricter.yaml"), run("diff text.yaml text.yaml"), end="")
    Path("released_types.py").write_text(run("codegen text.yaml"))
    sys.path.insert(0, ".")
    import released_types

    batch = next(iter(released_types.text_loader(ROWS, batch_size=2)))
    show("generated", isinstance(batch, released_types.TextBatch), released_types.Text(ROWS[0]))


if __name__ == "__main__":
    logging.getLogger("typedata").setLevel(logging.ERROR)
    parts = schemas, errors, batches, datasets, loaders, files, audit, deployment, commands
    with tempfile.TemporaryDirectory() as folder, chdir(folder):
        for part in parts:
            print(f"== {part.__name__}")
            part()
