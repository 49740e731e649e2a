"""Each example runs on small made data in the real format, and on the public data."""

import json
import re
import subprocess
import sys
import wave

import numpy as np
import pandas as pd
import pytest
from PIL import Image

from examples import coco, molecules, pascal_voc, penguins, pose, spoken_digits, word_tagging
from tests.conftest import ROOT
from tests.declaring import READY_SCHEMAS
from tests.integrations import language
from typedata import load_schema, typed


@pytest.mark.parametrize("path", READY_SCHEMAS, ids=lambda path: path.stem)
def test_a_ready_schema_batches_its_own_examples(path):
    schema = load_schema(path)
    batch = schema.collate([schema.example(seed) for seed in range(3)])
    if path.stem == "causal_lm_packed":  # it keeps no lengths
        assert (batch.position_ids == 0).sum() == 3
    else:
        assert schema.collate(batch.unbatch()) == batch


def test_the_recipes_show_the_ready_schemas_as_they_are():
    page = (ROOT / "docs" / "recipes.md").read_text("utf-8")
    shown = re.findall(r"```yaml\n# (\S+)\n(.*?)```", page, re.DOTALL)
    assert len(shown) >= 10
    for name, body in shown:
        assert (ROOT / name).read_text("utf-8").endswith(body), name


@pytest.mark.long
def test_the_demo_names_its_bad_sample_and_learns_from_any_folder(tmp_path):
    command = [sys.executable, ROOT / "examples" / "demo.py"]
    output = subprocess.run(
        command, cwd=tmp_path, capture_output=True, text=True, check=True
    ).stdout
    assert "Tones[137] does not match Tone\n  wave: expected finite values, got NaN" in output
    assert "Training on the other 479" in output
    assert int(re.search(r"accuracy: (\d+)%", output)[1]) >= 90


def test_spoken_digits_on_made_tones(tmp_path):
    for digit in range(10):
        for take in range(5):
            steps = np.arange(600 + 90 * take + 10 * digit)
            with wave.open(str(tmp_path / f"{digit}_tone_{take}.wav"), "wb") as file:
                file.setparams((1, 2, 8000, 0, "NONE", ""))
                file.writeframes((9000 * np.sin(steps * (digit + 1) / 4)).astype("<i2").tobytes())
    dataset = spoken_digits.SpokenDigits(tmp_path, held_out=True)
    batch = dataset.schema.collate([dataset[2], dataset[6]])
    assert batch.time_lengths.tolist() == [610, 630]
    assert batch.transcript.tolist() == [[6, 5, 0, -100, -100], [9, 3, 7, 0, 0]]
    assert spoken_digits.main(tmp_path) > 0.8


def test_pascal_voc_on_made_images(tmp_path, capsys):
    (tmp_path / "Annotations").mkdir()
    (tmp_path / "JPEGImages").mkdir()
    images = {"none": [], "one": [(1, 2, 40, 30)], "flat": [(1, 2, 3, 4), (5, 5, 5, 5)]}
    for name, boxes in images.items():
        Image.new("L", (40, 30)).save(tmp_path / "JPEGImages" / f"{name}.jpg")
        corners = "<xmin>{}</xmin><ymin>{}</ymin><xmax>{}</xmax><ymax>{}</ymax>"
        item = f"<object><name>WBC</name><bndbox>{corners}</bndbox></object>"
        text = f"<annotation>{''.join(item.format(*box) for box in boxes)}</annotation>"
        (tmp_path / "Annotations" / f"{name}.xml").write_text(text)
    pascal_voc.main(tmp_path)
    output = capsys.readouterr().out
    assert "flat: PascalVoc[0]" in output and "[5, 5, 5, 5] in row 1" in output
    assert "batched 2 of 3 images, with 1 boxes" in output


def test_word_tagging_on_made_sentences(tmp_path):
    rows = [("1-2", "it's", "_", "_"), ("1", "it", "PRON", 3), ("2", "'s", "AUX", 3)]
    rows += [("3", "#café", "NOUN", 0), ("3.1", "is", "AUX", "_")]
    sentence = "".join("{}\t{}\t_\t{}\t_\t_\t{}\t_\t_\t_\n".format(*row) for row in rows)
    short = "1\tHi\t_\tINTJ\t_\t_\t0\troot\t_\t_\n"
    (tmp_path / "made.conllu").write_text(f"# text\n{sentence}\n{short}\n" * 5, "utf-8")
    batch = next(iter(word_tagging.Treebank(tmp_path).dataloader(batch_size=2)))
    assert batch.letters_lengths.tolist() == [[2, 2, 6], [2, 0, 0]]
    assert batch.heads.tolist() == [[2, 2, -1], [-1, -1, -1]]
    assert word_tagging.main(tmp_path, tmp_path / "saved", epochs=15) == 1
    (tmp_path / "made.conllu").unlink()
    assert word_tagging.main(tmp_path, tmp_path / "saved", epochs=15) == 1


def test_penguins_on_made_rows_with_gaps(tmp_path):
    lines = [",".join(["species", *penguins.MEASURES, "sex", "island"])]
    for number in range(90):
        kind = number % 3
        measures = [40 + 5 * (kind == 1), 18 - 4 * (kind == 2), 190 + number % 7, 4000 + number]
        species, sex = ["Adelie", "Chinstrap", "Gentoo"][kind], ["male", "NA"][number % 2]
        lines.append(",".join(map(str, [species, *measures, sex, "Dream"])))
    (tmp_path / "penguins.csv").write_text("\n".join([*lines, "Adelie,NA,NA,NA,NA,NA,Dream"]))
    assert penguins.main(tmp_path) == 1


def test_molecules_on_made_chains(tmp_path):
    def chain(count):
        atoms = ["    0.0000    0.0000    0.0000 C   0  0"] * count
        bonds = [f"{k:3}{k + 1:3}  1  0" for k in range(1, count)]
        values = [f">  <CLOGP>  (1)\n{count / 2}\n", *[">  <P1>  (1)\n1.5\n"] * (count == 2)]
        head = ["", "  made", "", f"{count:3}{count - 1:3}  0  0  0  0  0  0  0  0999 V2000"]
        return "\n".join([*head, *atoms, *bonds, "M  END", *values, "$$$$\n"])

    (tmp_path / "made.sdf").write_text("".join(map(chain, range(1, 21))))
    batch = next(iter(molecules.Molecules(tmp_path).dataloader(batch_size=3)))
    assert batch.edge_index.tolist() == [[1, 2, 3, 4, 4, 5], [2, 1, 4, 5, 3, 4]]
    assert batch.p1_present.tolist() == [False, True, False]
    assert molecules.main(tmp_path) < 0.5


def test_coco_on_made_annotations(tmp_path, capsys):
    images = [{"id": n, "file_name": f"{n}.jpg", "height": 9, "width": 9} for n in (7, 8)]
    common = {"image_id": 8, "category_id": 90, "bbox": [1, 1, 2.5, 2], "area": 5}
    annotations = [
        {**common, "id": 1, "iscrowd": 0, "segmentation": [[1, 1, 2, 2, 1, 2], [1.5] * 8]},
        {**common, "id": 900100000008, "iscrowd": 1, "segmentation": {"counts": [81]}},
    ]
    content = json.dumps({"images": images, "annotations": annotations})
    (tmp_path / "instances_made.json").write_text(content)
    coco.main(tmp_path)
    output = capsys.readouterr().out
    assert "2 images, 2 boxes, 1 crowds, 2 polygons" in output
    assert "without boxes: [7]; largest annotation id: 900100000008" in output
    assert "boxes: [2, 2, 4]" in output


def test_pose_on_made_annotations(tmp_path, capsys):
    images = [{"id": n, "height": 9, "width": 9} for n in (7, 8, 9)]
    people = [
        {"image_id": image_id, "bbox": [1, 1, 4, 4], "keypoints": [x, 3, 2, 2, 2, 1] + [0] * 45}
        for image_id, x in ((7, 3), (7, 8), (8, 10))
    ]
    content = json.dumps({"images": images, "annotations": people})
    (tmp_path / "person_keypoints_made.json").write_text(content)
    pose.main(tmp_path)
    output = capsys.readouterr().out
    assert "2 images, 2 people; keypoints: 30 not marked, 2 hidden, 2 visible" in output
    assert "1 of the marked keypoints lie outside their person's box" in output
    assert "People[1] does not match Pose\n  people[0].keypoints: expected points inside" in output


@pytest.mark.slow
def test_spoken_digits_are_learnt(public_data):
    assert spoken_digits.main(public_data / "speech_fsdd") > 0.6


def test_exactly_the_two_blood_images_with_a_flat_box_are_named(public_data, capsys):
    pascal_voc.main(public_data / "detection_bccd")
    output = capsys.readouterr().out
    assert re.findall(r"(\w+): PascalVoc", output) == ["BloodImage_00338", "BloodImage_00343"]
    assert "[504, 337, 504, 337] in row 12" in output and "[181, 329, 181, 329] in row 3" in output
    assert "batched 118 of 120 images" in output


@pytest.mark.slow
def test_english_words_are_tagged(public_data, tmp_path):
    dataset = word_tagging.Treebank(public_data / "text_ud_ewt")
    assert sum(int(batch.words_lengths.sum()) for batch in dataset.dataloader(64)) == 25147
    assert word_tagging.main(public_data / "text_ud_ewt", tmp_path / "saved") > 0.7


@pytest.mark.long
def test_real_penguins_are_told_apart(public_data):
    assert penguins.main(public_data / "table_penguins") > 0.9
    frame = pd.read_csv(public_data / "table_penguins" / "penguins.csv")
    [batch] = typed(frame, penguins.Penguin).dataloader(344)
    assert (~batch.sex_present).sum() == 11
    assert (~batch.measures_present).nonzero().tolist() == [[3], [271]]


@pytest.mark.slow
def test_a_property_of_real_molecules_is_learnt(public_data, capsys):
    assert molecules.main(public_data / "graphs_nci") < 0.7
    output = capsys.readouterr().out
    assert "200 molecules, 30 with P1" in output
    assert "elements=int64[3123], edge_index=int64[2, 6462]" in output


def test_real_coco_annotations_are_batched_whole(public_data, capsys):
    coco.main(public_data / "detection_coco")
    output = capsys.readouterr().out
    assert "50 images, 470 boxes, 5 crowds" in output and "50 images, 382 boxes, 5 crowds" in output
    assert "[262284]" in output and "[58636, 226111]" in output


def test_every_real_keypoint_lies_inside_its_image(public_data, capsys):
    pose.main(public_data / "detection_coco")
    output = capsys.readouterr().out
    assert "50 images, 127 people; keypoints: 1691 not marked, 70 hidden, 398 visible" in output


@pytest.mark.slow
@pytest.mark.filterwarnings("default:::transformers")
def test_chat_finetuning_leaves_bad_chats_out_learns_and_resumes(tmp_path, caplog):
    from examples import chat_finetuning

    language.llama().save_pretrained(tmp_path / "model")
    language.tokenizer().save_pretrained(tmp_path / "model")
    chats = language.chats(60)
    chats[3]["messages"][1]["role"] = "gpt"
    chats[5]["messages"][1]["role"] = "user"  # so it has no labels
    (tmp_path / "chats.jsonl").write_text("\n".join(map(json.dumps, chats)))
    places = tmp_path / "chats.jsonl", tmp_path / "run", tmp_path / "model"

    trainer = chat_finetuning.main(*places, row=64, rows=2, learning_rate=0.02)
    assert "Bad samples: 3, 5" in caplog.text and "line 4" in caplog.text
    assert trainer.train_dataset[0].labels.tolist() == language.tokenized(1)[0]["labels"]
    stats = trainer.train_loader.stats
    assert stats.samples == 58 and stats.padding_share < 0.1
    losses = [entry["loss"] for entry in trainer.state.log_history if "loss" in entry]
    assert losses[-1] < 0.8 * losses[0]

    (tmp_path / "chats.jsonl").unlink()  # the tokens are saved
    resumed = chat_finetuning.main(*places, row=64, rows=2, epochs=3)
    assert resumed.state.log_history[: len(losses)] == trainer.state.log_history[: len(losses)]
    assert resumed.state.global_step == 3 * stats.batches
