"""`--write-exclude`, `--exclude` and `--strict`, from a red check to training and back."""

import json
from pathlib import Path

import pytest
import torch

from tests import ranks
from tests.cli.test_cli import folder, run, write  # noqa: F401
from tests.datasets.excluding.rows import NamedText, Text, texts, without, write_shard
from typedata import dump_schema, typed
from typedata._audit.exclude import ExcludeWriter
from typedata._audit.reader import reader_of

CHECK = "check data --schema text.yaml"


@pytest.fixture(autouse=True)
def data(folder):  # noqa: F811
    dump_schema(NamedText, "text.yaml")
    write_shard(Path("data/m.parquet"), texts(range(20), [3]))
    write_shard(Path("data/n.parquet"), texts(range(20, 43), [20, 42]))


def train(root):
    ranks.join()
    data = typed(Path(root, "data"), Path(root, "text.yaml"), exclude=Path(root, "exclude.yaml"))
    loader = data.dataloader(4, shuffle=True, distributed=True, num_workers=1, seed=0)
    model = torch.nn.parallel.DistributedDataParallel(torch.nn.EmbeddingBag(43, 1))
    optimizer, before = torch.optim.SGD(model.parameters(), 0.1), model.module.weight.clone()
    seen = []
    for batch in loader:
        optimizer.zero_grad()
        model(batch.tokens).sum().backward()
        optimizer.step()
        assert batch.sample_indices == batch.number.tolist()
        seen += batch.sample_indices
    return seen, (model.module.weight != before).flatten().nonzero().flatten().tolist()


@pytest.mark.slow
def test_from_a_red_check_to_training_on_two_ranks_and_a_new_fault(tmp_path):
    first = run(f"{CHECK} --write-exclude exclude.yaml")
    assert first.exit_code == 1 and "exclude.yaml now lists 3 samples." in first.stderr
    green = run(f"{CHECK} --exclude exclude.yaml")
    assert green.exit_code == 0 and "no errors in 40 samples, 3 excluded" in green.stdout

    (seen, trained), (seen_too, trained_too) = ranks.on_two_ranks(train, tmp_path)
    assert sorted(seen + seen_too) == trained == trained_too == without(43, [3, 20, 42])

    write_shard(Path("data/a.parquet"), texts(range(50, 60), [54]))
    red = run(f"{CHECK} --exclude exclude.yaml --json")
    report = json.loads(red.stdout)
    assert (red.exit_code, report["samples"], report["excluded"]) == (1, 50, 3)
    assert [(each["index"], each["id"]) for each in report["errors"]] == [(4, "t54")]
    assert "(a.parquet, row 4)" in report["errors"][0]["message"]


def test_both_options_together_add_the_new_faults():
    run(f"{CHECK} --limit 10 --write-exclude exclude.yaml")
    both = run(f"{CHECK} --exclude exclude.yaml --write-exclude exclude.yaml --json")
    assert (both.exit_code, len(json.loads(both.stdout)["errors"])) == (1, 2)
    assert "3 excluded" in run(f"{CHECK} --exclude exclude.yaml").stdout


@pytest.mark.parametrize(
    ("line", "message"),
    [
        (f"{CHECK} --exclude none.yaml", "none.yaml: cannot read it"),
        (f"{CHECK} --write-exclude text.yaml", "this is no exclude file"),
        (f"{CHECK} --write-exclude no/exclude.yaml", "its folder does not exist"),
        ("check stream.py:rows --write-exclude exclude.yaml", "a stream has no places"),
        ("compare data stream.py:rows --write-exclude exclude.yaml", "a stream has no places"),
    ],
)
def test_what_cannot_work_is_refused_before_the_scan(line, message):
    write("stream.py", "rows = iter([{'x': 1}])")
    result = run(line)
    assert (result.exit_code, result.stdout) == (2, "") and message in result.stderr


def test_strict_gives_warnings_status_1():
    write_shard(Path("twice.jsonl"), texts([1, 2, 1]))
    write_shard(Path("once.jsonl"), texts([1, 2, 3]))
    lines = ["twice.jsonl", "twice.jsonl --strict", "once.jsonl --strict"]
    assert [run(f"check {line} --schema text.yaml").exit_code for line in lines] == [0, 1, 0]
    write_shard(Path("low.jsonl"), [{"value": n} for n in range(200)])
    write_shard(Path("high.jsonl"), [{"value": n} for n in range(1000, 1200)])
    shifted = "compare low.jsonl high.jsonl --schema number.yaml"
    assert [run(line).exit_code for line in (shifted, f"{shifted} --strict")] == [0, 1]


@pytest.mark.parametrize("schema", [Text, NamedText])
def test_good_samples_are_written_with_their_reasons(schema):
    rows = texts(range(5))
    reader = reader_of(rows)
    assert ExcludeWriter(reader, schema).write_good("exclude.yaml", {1: "leak"}) == 1
    reader.exclude("exclude.yaml", schema)
    assert ExcludeWriter(reader, schema).write_good("exclude.yaml", {2: "another leak"}) == 2
    assert [each.number for each in typed(rows, schema, exclude="exclude.yaml")] == [0, 2, 4]
    assert ("id: t3" in Path("exclude.yaml").read_text()) == (schema is NamedText)


def test_infer_escapes_a_character_that_reorders_text():
    write_shard(Path("odd.jsonl"), [{"a\u202eb": n} for n in range(3)])
    printed = run("infer odd.jsonl").stdout
    assert "\u202e" not in printed
    write("odd.yaml", printed)
    assert typed("odd.jsonl", "odd.yaml")[2]["a\u202eb"] == 2
