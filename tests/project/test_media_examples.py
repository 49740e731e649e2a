"""The examples and the ready schemas for speech, series, lists of images and chats."""

import numpy as np
import pytest
import soundfile
import soxr
import torch
from torch import nn
from torch.nn.utils.rnn import pad_sequence

from examples import albums, ctc_digits, forecasting
from tests.conftest import ROOT
from typedata import SampleError, check, load_schema, typed


def assert_ctc_equals_hand_written(folder):
    table, model = ctc_digits.table(folder, held_out=True), ctc_digits.Speller()
    clips = [soundfile.read(folder / name, dtype="float32") for name in table["audio"]]
    clips = [torch.from_numpy(soxr.resample(clip, rate, 16000)) for clip, rate in clips]
    frames = torch.tensor([len(clip) // 320 for clip in clips])
    letters = [torch.tensor([ord(c) - ord("a") + 3 for c in word]) for word in table["letters"]]
    scores = model(pad_sequence(clips, True), torch.arange(frames.max()) < frames[:, None])
    counts = torch.tensor(list(map(len, letters)))
    due = nn.functional.ctc_loss(scores, torch.cat(letters), frames, counts)

    [batch] = typed(table, ctc_digits.Speech, root=folder).dataloader(len(clips))
    assert torch.equal(batch.frames, frames)
    assert due.isfinite() and torch.equal(ctc_digits.loss_of(model, batch), due)


def test_ctc_on_made_tones(tmp_path):
    for digit in range(10):
        tone = np.sin(np.arange(1500 + 170 * digit) * (digit + 1) / 4) / 4
        soundfile.write(tmp_path / f"{digit}_tone_0.wav", tone, 8000)
    assert_ctc_equals_hand_written(tmp_path)
    soundfile.write(tmp_path / "7_tone_0.wav", np.zeros(700), 8000)
    with pytest.raises(SampleError, match=r"tokens = 5, time = 1400 .*7_tone_0\.wav"):
        typed(ctc_digits.table(tmp_path, True), ctc_digits.Speech, root=tmp_path)[7]


@pytest.mark.slow
def test_real_digits_are_spelt(public_data):
    assert_ctc_equals_hand_written(public_data / "speech_fsdd")
    assert ctc_digits.main(public_data / "speech_fsdd") > 0.4


@pytest.mark.long
def test_a_forecaster_learns_and_its_loss_ignores_gaps():
    rows = forecasting.windows(100)
    batch, future = forecasting.Window.collate(rows), np.stack([row["future"] for row in rows])
    forecast = torch.ones(future.shape, requires_grad=True)
    loss = forecasting.loss_of(forecast, batch)
    loss.backward()
    assert loss.item() == pytest.approx(np.nanmean((1 - future) ** 2))
    assert np.array_equal(forecast.grad == 0, np.isnan(future))
    assert forecasting.main() < 0.03


@pytest.mark.long
def test_a_model_takes_none_to_four_images_for_each_sample():
    assert {len(albums.album(seed)["images"]) for seed in range(300, 400)} == {0, 1, 2, 3, 4}
    assert albums.main() == 1


def test_a_chat_may_call_a_tool_but_not_say_nothing():
    made = load_schema(ROOT / "schemas" / "chat_messages.yaml")
    ask = {"role": "user", "content": "Is it raining?"}
    call = {"role": "assistant", "tool_calls": [{"id": "1", "function": {"name": "weather"}}]}
    result = {"role": "tool", "tool_call_id": "1", "name": "weather", "content": "dry"}
    calls = [call, call | {"content": None}, call | {"content": ""}]
    chats = [{"messages": [ask, each, result]} for each in calls]
    chats += [{"messages": [ask, {"role": "assistant", "content": c}]} for c in ("", " \n", None)]
    report = check(chats, schema=made)
    assert [(e.index, e.field) for e in report.errors] == [
        (n, "messages[1].content") for n in (3, 4, 5)
    ]
