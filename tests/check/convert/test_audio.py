"""Fields with `sample_rate`: recordings from paths, bytes and arrays."""

import io
import struct

import numpy as np
import pytest
import soundfile
import soxr
import torch
from jaxtyping import Float64
from torch import Tensor

from tests.declaring import assert_named, floats, ints, schema
from typedata import Ragged, SampleError, SchemaError, field, typed

Mono = schema("time", audio=(floats("time"), field(sample_rate=8000)))
Stereo = schema("time", audio=(floats("2 time"), field(sample_rate=8000)))
Resampled = Mono.replace(fields={"audio": {"resample": True}})


def noise(*shape):
    return np.random.default_rng(0).uniform(-0.9, 0.9, shape)


def written(path, frames=None, rate=8000, **options):
    soundfile.write(path, noise(4000) if frames is None else frames, rate, **options)
    return str(path)


@pytest.mark.parametrize(
    ("name", "subtype"),
    [
        *[("a.wav", each) for each in ["PCM_U8", "PCM_16", "PCM_24", "PCM_32", "FLOAT", "DOUBLE"]],
        *[("a.flac", "PCM_16"), ("a.flac", "PCM_24"), ("a.aiff", "PCM_16"), ("a.ogg", "VORBIS")],
    ],
)
def test_a_file_gives_what_soundfile_gives(tmp_path, name, subtype):
    path = written(tmp_path / name, subtype=subtype)
    due = torch.from_numpy(soundfile.read(path, dtype="float32")[0])
    content = (tmp_path / name).read_bytes()
    forms = [path, tmp_path / name, content, {"bytes": content, "path": "x"}]
    forms += [{"bytes": None, "path": path}, {"array": due.numpy(), "sampling_rate": 8000}, due]
    for form in forms:
        assert torch.equal(Mono(audio=form).audio, due)
    assert torch.equal(Mono.collate([(form,) for form in forms]).audio, due.expand(7, -1))


def test_float64_keeps_all_32_bits(tmp_path):
    path = written(tmp_path / "a.wav", subtype="PCM_32")
    exact = schema("time", audio=(Float64[Tensor, "time"], field(sample_rate=8000)))
    assert np.array_equal(exact(audio=path).audio, soundfile.read(path)[0])


def test_channels_come_first_and_are_never_mixed(tmp_path):
    mono, stereo = written(tmp_path / "a.wav"), written(tmp_path / "b.wav", noise(50, 2))
    assert np.array_equal(Stereo(audio=stereo).audio, soundfile.read(stereo, dtype="float32")[0].T)
    one = schema("time", audio=(floats("1 time"), field(sample_rate=8000)))
    assert one(audio=mono).audio.shape == (1, 4000)
    assert_named(Mono, {"audio": mono}, {"audio": stereo}, "audio", "2 channels", "b.wav")
    with pytest.raises(SampleError, match=r"got float32\[1 4000\].*a\.wav"):
        Stereo(audio=mono)


def test_another_rate_is_refused_or_resampled(tmp_path):
    path = written(tmp_path / "a.wav", rate=44100)
    frames = soundfile.read(path, dtype="float32")[0]
    for form in (path, {"array": frames, "sampling_rate": 44100}):
        with pytest.raises(SampleError, match=r"(?s)rate of 8000, got 44100.*resample=True"):
            Mono(audio=form)
        assert np.array_equal(Resampled(audio=form).audio, soxr.resample(frames, 44100, 8000))


@pytest.mark.parametrize(
    "name", ["wav", "flac", "aiff", "ogg", "au", "caf", "w64", "rf64", "nist", "mp3"]
)
def test_a_cut_file_is_no_shorter_recording(tmp_path, name):
    path = tmp_path / f"a.{name}"
    assert len(Mono(audio=written(path, noise(40000))).audio) == 40000
    path.write_bytes(path.read_bytes()[: path.stat().st_size * 2 // 3])
    with pytest.raises(SampleError, match=path.name) as raised:
        Mono(audio=path)
    assert raised.value.problems[0].kind == "undecodable"


@pytest.mark.parametrize("subtype", ["VORBIS", "OPUS"])
def test_an_ogg_that_is_cut_in_its_last_page(tmp_path, subtype):
    path = tmp_path / "a.ogg"
    written(path, noise(40000), subtype=subtype)
    content = path.read_bytes()
    assert len(Mono(audio=content + b"TAG" + bytes(125)).audio) == 40000
    last = content.rfind(b"OggS")
    for end in (last, last + 9, len(content) - 1):
        with pytest.raises(SampleError, match="cut short"):
            Mono(audio=content[:end])


@pytest.mark.parametrize("suffix", ["ogg", "mp3"])
def test_joined_files_are_not_read_as_the_first_alone(tmp_path, suffix):
    paths = [tmp_path / f"{name}.{suffix}" for name in "ab"]
    for path in paths:
        written(path, noise(40000))
    with pytest.raises(SampleError, match="several"):
        Mono(audio=b"".join(path.read_bytes() for path in paths))


def test_a_wav_whose_recorder_was_killed_is_not_empty(tmp_path):
    assert len(Mono(audio=written(tmp_path / "empty.wav", noise(0))).audio) == 0
    written(tmp_path / "a.wav")
    content = bytearray((tmp_path / "a.wav").read_bytes())
    content[4:8], content[40:44] = struct.pack("<I", 36), bytes(4)
    with pytest.raises(SampleError, match="cut short"):
        Mono(audio=bytes(content))


@pytest.mark.parametrize("rate", [8000, 16000])
def test_an_array_as_soundfile_gives_it_is_not_read_as_many_channels(rate):
    made = schema("c t", audio=(floats("c t"), field(sample_rate=8000, resample=True)))
    frames = noise(4000, 2).astype("f4")
    assert len(made(audio={"array": frames.T, "sampling_rate": rate}).audio) == 2
    with pytest.raises(SampleError, match=r"(?s)\[4000, 2\].*array\.T"):
        made(audio={"array": frames, "sampling_rate": rate})


def test_a_list_of_pcm_integers_is_no_signal():
    assert Mono(audio={"array": [0, 1, -1], "sampling_rate": 8000}).audio.tolist() == [0, 1, -1]
    with pytest.raises(SampleError, match="32768"):
        Mono(audio={"array": [0, 9000, -32768], "sampling_rate": 8000})


def test_a_file_that_was_written_to_a_pipe_is_whole(tmp_path):
    path = tmp_path / "a.wav"
    written(path)
    content = bytearray(path.read_bytes())
    content[4:8] = content[40:44] = struct.pack("<I", 0xFFFFFFFF)
    assert Mono(audio=bytes(content)).audio.shape == (4000,)


def test_a_recording_past_the_limit_is_refused_by_its_header():
    content = io.BytesIO()
    soundfile.write(content, np.zeros(20_000), 1, format="WAV")
    with pytest.raises(SampleError, match="at most 14,400 seconds"):
        Resampled(audio=content.getvalue())


def test_the_limit_counts_the_numbers_after_resampling(tmp_path, monkeypatch):
    monkeypatch.setattr("typedata._check.convert.audio.MAX_VALUES", 500)
    assert len(Resampled(audio=written(tmp_path / "a.wav", noise(60), 1000)).audio) == 480
    with pytest.raises(SampleError, match="500 numbers"):
        Resampled(audio=written(tmp_path / "b.wav", noise(70), 1000))


def test_lengths_come_from_headers_and_equal_the_decoded_ones(tmp_path, monkeypatch):
    rates = [8000, 11025, 16000, 22050, 44100, 48000]
    paths = [written(tmp_path / f"{n}.wav", noise(n), rates[n % 6]) for n in range(1, 200, 5)]
    due = [[len(Resampled(audio=path).audio)] for path in paths]
    with monkeypatch.context() as patch:
        patch.delattr(soundfile.SoundFile, "buffer_read_into")
        assert [Resampled.__compiled__.checker.measure({"audio": p}) for p in paths] == due
    loader = typed({"audio": paths}, Resampled).dataloader(max_tokens=200, shuffle=True)
    batches = list(loader)
    assert all(batch.audio.numel() <= 200 for batch in batches)
    assert sum(batch.batch_size for batch in batches) == len(paths)


def test_a_list_of_recordings(tmp_path):
    paths = [written(tmp_path / f"{n}.wav", noise(n)) for n in (5, 9)]
    made = schema(["n", Ragged("t", per="n")], audio=(floats("n t"), field(sample_rate=8000)))
    assert made.collate([(paths,), (paths[:1],)]).t_lengths.tolist() == [[5, 9], [5, 0]]


@pytest.mark.parametrize(
    ("annotation", "options", "words"),
    [
        (ints("t"), {"sample_rate": 8000}, "no meaning"),
        (floats("t 2"), {"sample_rate": 8000}, "'channels time'"),
        (floats("a b t"), {"sample_rate": 8000}, "'channels time'"),
        (floats("t"), {"sample_rate": 8000, "source": "a.array"}, "sampling_rate is checked"),
        (floats("t"), {"resample": True}, "needs a sample_rate"),
        (floats("h w"), {"sample_rate": 8000, "image_mode": "F"}, "not both"),
    ],
)
def test_options_without_a_meaning(annotation, options, words):
    with pytest.raises(SchemaError, match=words):
        schema(audio=(annotation, field(**options)))
