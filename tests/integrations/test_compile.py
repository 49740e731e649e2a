import pytest
import torch
from jaxtyping import Float32, Int64
from torch import Tensor

from tests.samples import Text, text
from typedata import Ragged, Schema, computed, typed

pytestmark = [pytest.mark.slow, pytest.mark.filterwarnings("default:::torch")]


@pytest.fixture(autouse=True)
def fresh_compiler():
    torch.compiler.reset()


class Pooling(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.embed = torch.nn.Embedding(100, 4)

    def forward(self, batch):
        kept = self.embed(batch.tokens) * batch.mask_of("seq")[..., None]
        return kept.sum(1) / batch.lengths_of("seq")[:, None] + batch["id"][:, None]


def test_a_model_of_batches_compiles_whole_and_trains():
    model = Pooling()
    compiled = torch.compile(model, fullgraph=True)
    for size in (3, 5):
        batch = Text.collate([text(i) for i in range(size)])
        torch.testing.assert_close(compiled(batch), model(batch))
    compiled(batch).sum().backward()
    assert model.embed.weight.grad[4].tolist() == pytest.approx([1] * 4)


class Named(Text):
    name: str


@pytest.mark.parametrize("dynamic", [False, None])
def test_with_pad_to_an_epoch_compiles_no_more_graphs_than_there_are_sizes(dynamic):
    graphs = []

    def backend(graph, inputs):
        graphs.append(graph)
        return graph

    schema = Named.replace(ragged={"seq": {"pad_to": [4, 8, 16]}})
    data = typed([{**text(i), "name": f"sample {i}"} for i in range(88)], schema)
    compiled = torch.compile(Pooling(), backend=backend, fullgraph=True, dynamic=dynamic)
    sizes = set()
    for batch in data.dataloader(4, shuffle=True, bucket_by="seq", num_workers=2):
        compiled(batch)
        sizes.add(batch.tokens.shape[1])
    assert sizes == {4, 8, 16}
    assert 1 <= len(graphs) <= 3


class Reply(Schema, ragged=Ragged("seq", padding_side="left")):
    ids: Int64[Tensor, "seq"]
    mask: Int64[Tensor, "seq"] = computed(mask_of="seq")


class Rich(Schema, ragged=["h w", Ragged("nodes", pack=True)]):
    image: Float32[Tensor, "h w"]
    reply: Reply
    x: Float32[Tensor, "nodes"]


def test_the_methods_of_every_layout_compile():
    def methods(batch):
        return (
            batch.mask_of("h w"),
            batch.mask_of("reply.seq"),
            batch.reply.positions_of("seq"),
            batch.offsets_of("nodes"),
            batch.segments_of("nodes"),
            batch.positions_of("nodes"),
            batch.image / batch.batch_size,
            (lambda image, **others: image)(**batch),
        )

    compiled = torch.compile(methods, backend="aot_eager", fullgraph=True)
    for size in (2, 3):
        batch = Rich.collate([Rich.example(seed) for seed in range(size)])
        assert all(map(torch.equal, compiled(batch), methods(batch)))
