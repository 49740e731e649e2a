import io
import shutil
import subprocess
import sys

import pytest
import torch
from jaxtyping import Float32, Int64
from torch import Tensor

from tests.conftest import ROOT
from typedata import Ragged, Schema, TypedataError, computed, field, flat_module

pytestmark = pytest.mark.filterwarnings("default:::torch", "default:.*torch.jit")


class Caption(Schema, ragged=Ragged("seq", padding_side="left")):
    ids: Int64[Tensor, "seq"] = field(classes=9)
    mask: Int64[Tensor, "seq"] = computed(mask_of="seq")


class Clip(Schema, ragged=["time", Ragged("nodes", pack=True)]):
    audio: Float32[Tensor, "1 time"]
    caption: Caption
    x: Float32[Tensor, "nodes 2"]
    weight: float | None
    path: str


class Model(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.conv, self.embed = torch.nn.Conv1d(1, 2, 3, padding=1), torch.nn.Embedding(9, 2)

    def forward(self, batch):
        heard = (self.conv(batch.audio) * batch.mask_of("time")[:, None]).sum(-1)
        read = self.embed(batch.caption.ids).sum(-1) * batch.caption.positions_of("seq")
        pooled = batch.x.new_zeros(batch.batch_size, 2).index_add(
            0, batch.segments_of("nodes"), batch.x
        )
        return [heard * batch.weight_present[:, None], {"read": read, "none": None}, pooled]


def batch_of(size, **sizes):
    return Clip.collate([Clip.example(size + seed, **sizes) for seed in range(size)])


def assert_like_the_model(runnable, flat):
    for batch in (batch_of(1), batch_of(5), batch_of(2, time=50, seq=1)):
        heard, more, pooled = flat.model(batch)
        outputs = runnable(*flat.inputs(batch))
        assert type(outputs) is tuple
        torch.testing.assert_close(outputs, (heard, more["read"], pooled))


@pytest.fixture
def flat():
    return flat_module(Model().eval(), Clip)


def test_it_takes_and_returns_tensors_only(flat):
    assert flat.input_names == [
        *("audio", "caption.ids", "caption.mask", "x", "weight"),
        *("weight_present", "time_lengths", "nodes_lengths"),
    ]
    assert_like_the_model(flat, flat)


def test_the_traced_model_takes_other_sizes(flat):
    file = io.BytesIO()
    torch.jit.save(torch.jit.trace(flat, flat.inputs(batch_of(3))), file)
    assert_like_the_model(torch.jit.load(io.BytesIO(file.getvalue())), flat)


@pytest.mark.slow
@pytest.mark.parametrize("own_example", [False, True])
def test_the_exported_model_takes_other_sizes(flat, own_example, tmp_path):
    torch.export.save(
        flat.export(batch_of(4)) if own_example else flat.export(), tmp_path / "m.pt2"
    )
    assert_like_the_model(torch.export.load(tmp_path / "m.pt2").module(), flat)


def test_what_cannot_be_flat_is_refused(flat):
    with pytest.raises(TypedataError, match="x has collate='list'"):
        flat_module(Model(), Clip.replace(fields={"x": {"collate": "list"}}))
    with pytest.raises(TypedataError, match="sizes are 2 or more"):
        flat.export(batch_of(1))
    with pytest.raises(TypeError, match="expected the tensors"):
        flat(torch.zeros(1))


@pytest.mark.slow
def test_a_cpp_program_prints_pythons_numbers(flat, tmp_path):
    build = shutil.copytree(ROOT / "examples" / "cpp", tmp_path / "cpp")
    subprocess.run(["make", "-B", f"PYTHON={sys.executable}"], cwd=build, check=True)
    torch.jit.trace(flat, flat.inputs(batch_of(3))).save(build / "model.pt")
    inputs = flat.inputs(batch_of(5))
    torch.save(inputs, build / "inputs.pt")
    printed = subprocess.check_output(
        ["./run_model", "model.pt", "inputs.pt"], cwd=build, text=True
    )
    for line, output in zip(printed.splitlines(), flat(*inputs), strict=True):
        assert list(map(float, line.split())) == pytest.approx(output.flatten().tolist(), abs=1e-5)


def test_packed_rows_and_their_offsets_export_for_any_number_of_rows():
    class Rows(Schema, ragged=Ragged("seq", pack="row", pad_to=4)):
        ids: Int64[Tensor, "seq"]
        positions: Int64[Tensor, "seq"] = computed(positions_of="seq")
        offsets: Int64[Tensor, "_"] = computed(offsets_of="seq")
        longest: int = computed(max_length_of="seq")

    class Reader(torch.nn.Module):
        def forward(self, batch):
            return batch.ids * batch.positions, batch.offsets.diff()

    with pytest.raises(TypedataError, match="longest is a Python int"):
        flat_module(Reader(), Rows)
    flat = flat_module(Reader(), Rows.replace(fields={"longest": None}))
    inputs = flat.inputs(Rows.collate([([1, 2, 3],)] * 5))
    torch.testing.assert_close(flat.export().module()(*inputs), flat(*inputs))
