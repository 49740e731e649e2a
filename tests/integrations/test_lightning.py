import os

import pytest
import torch
import torch.distributed as dist
from torch.utils.data import WeightedRandomSampler

from tests.ranks import join, on_two_ranks
from tests.samples import Draws, Images, Stream, Text, Texts, flat, ids
from typedata import Batch

pytestmark = [
    pytest.mark.slow,
    pytest.mark.filterwarnings("default:::lightning", "default:::torch"),
]

import lightning as L  # noqa: E402
from lightning.pytorch.callbacks import BasePredictionWriter, ModelCheckpoint  # noqa: E402
from lightning.pytorch.utilities import CombinedLoader  # noqa: E402


class Model(L.LightningModule):
    def __init__(self):
        super().__init__()
        self.weight = torch.nn.Parameter(torch.ones(()))
        self.seen, self.batches = [], []

    def training_step(self, batch):
        assert isinstance(batch, Batch[Text])
        self.seen.append((self.current_epoch, batch.id.tolist()))
        self.batches.append(batch)
        return ((self.weight * (batch.tokens % 5))[batch.mask_of("seq")] - 1).square().mean()

    def validation_step(self, batch):
        self.batches.append(batch)
        self.log("mean_id", batch.id.double().mean())

    def predict_step(self, batch):
        return batch.id.tolist()

    def configure_optimizers(self):
        return torch.optim.SGD(self.parameters(), 0.01)

    def epoch(self, number):
        return [batch for epoch, batch in self.seen if epoch == number]


class Indices(BasePredictionWriter):
    def write_on_epoch_end(self, trainer, module, predictions, batch_indices):
        self.indices = batch_indices[0]


def trainer(folder, **options):
    quiet = {"enable_progress_bar": False, "enable_model_summary": False, "logger": False}
    options = {"enable_checkpointing": False, "accelerator": "cpu", **quiet, **options}
    return L.Trainer(default_root_dir=folder, **options)


def budgeted(size=41, **options):
    return Texts(size).dataloader(max_tokens=30, **options)


def test_fit_validate_and_predict(tmp_path):
    model, writer = Model(), Indices("epoch")
    runner = trainer(tmp_path, max_epochs=2, precision="bf16-mixed", callbacks=[writer])
    runner.fit(model, budgeted(shuffle=True, num_workers=2), budgeted())
    assert sorted(flat(model.epoch(0))) == sorted(flat(model.epoch(1))) == list(range(41))
    assert model.epoch(0) != model.epoch(1)
    # Batches differ in size, so this is the mean of all ids only if each is weighted rightly.
    assert runner.validate(model, budgeted(), verbose=False) == [{"mean_id": pytest.approx(20)}]
    assert runner.predict(model, budgeted()) == writer.indices == ids(budgeted())


def test_true_bf16_casts_floats_and_keeps_the_batchs_methods(tmp_path):
    model = Model()
    trainer(tmp_path, precision="bf16-true").validate(
        model, Images(300, 2).dataloader(300), verbose=False
    )
    [batch] = model.batches
    assert (batch.pixels.dtype, batch.id[257], batch.batch_size) == (torch.bfloat16, 257, 300)


LOADERS = {
    "budget": lambda: budgeted(shuffle=True, num_workers=2),
    "stream": lambda: Stream(9).dataloader(2),
    "rng": lambda: Draws().dataloader(2, shuffle=True, seed=0),
    "weighted": lambda: Texts().dataloader(2, sampler=WeightedRandomSampler(torch.ones(10), 8)),
}


def fit_and_resume(folder, make, step, **options):
    """An unbroken run of three epochs, and one from its checkpoint at `step`."""
    saver = ModelCheckpoint(folder, "{step}", every_n_train_steps=1, save_top_k=-1)
    whole, resumed = Model(), Model()
    saving = {"enable_checkpointing": True, "callbacks": [saver]}
    trainer(folder, max_epochs=3, **saving, **options).fit(whole, make())
    checkpoint = os.path.join(folder, f"step={step}.ckpt")
    trainer(folder, max_epochs=3, **options).fit(resumed, make(), ckpt_path=checkpoint)
    return whole, resumed


@pytest.mark.parametrize("name", LOADERS)
@pytest.mark.parametrize("where", ["early", "second epoch", "last but one", "end of an epoch"])
def test_resume_from_a_checkpoint_is_exact(tmp_path, name, where):
    count = 5 if name == "stream" else len(LOADERS[name]())
    steps = {"early": 2, "second epoch": count + 1, "last but one": count - 1}
    step = steps.get(where, count)
    whole, resumed = fit_and_resume(tmp_path, LOADERS[name], step)
    assert resumed.seen == whole.seen[step:]
    assert resumed.batches == whole.batches[step:]
    assert resumed.weight.item() == whole.weight.item()


def test_a_stream_without_a_length_trains_whole_epochs(tmp_path):
    model = Model()
    trainer(tmp_path, max_epochs=2).fit(model, Stream(9).dataloader(2, num_workers=2))
    assert flat(model.epoch(0)) == flat(model.epoch(1)) == list(range(9))


class Module(L.LightningDataModule):
    def train_dataloader(self):
        return budgeted(shuffle=True, distributed=True)

    def predict_dataloader(self):
        return budgeted()


def ddp_scenarios(folder):
    rank = join()
    torch.manual_seed(rank)
    ddp = {"strategy": "ddp", "devices": 2}
    seen = {}
    sources = {
        "loader": {"train_dataloaders": budgeted(shuffle=True, num_workers=1)},
        "data module": {"datamodule": Module()},
        "stream": {"train_dataloaders": Stream(41).dataloader(max_tokens=30, distributed=True)},
    }
    for name, source in sources.items():
        model = Model()
        trainer(folder, max_epochs=2, **ddp).fit(model, **source)
        seen[name] = [model.epoch(0), model.epoch(1)]
        assert max(batch.tokens.numel() for batch in model.batches) <= 30
    model, sampler = Model(), WeightedRandomSampler([0] * 20 + [1] * 21, 60)
    trainer(folder, max_epochs=1, **ddp).fit(model, budgeted(sampler=sampler))
    seen["weighted"] = model.epoch(0)
    seen["predicted"] = trainer(folder, **ddp).predict(Model(), datamodule=Module())
    whole, resumed = fit_and_resume(folder, lambda: budgeted(shuffle=True), 8, **ddp)
    seen["resumed"] = whole.seen[8:], resumed.seen, whole.weight.item(), resumed.weight.item()
    dist.barrier()
    return seen


@pytest.fixture(scope="module")
def ranks(tmp_path_factory):
    return on_two_ranks(ddp_scenarios, tmp_path_factory.mktemp("ddp"))


@pytest.mark.parametrize("source", ["loader", "data module", "stream"])
def test_ddp_takes_equal_steps_and_sees_every_sample(ranks, source):
    for first, second in zip(ranks[0][source], ranks[1][source], strict=True):
        assert len(first) == len(second)
        assert set(flat(first + second)) == set(range(41))
        assert len(flat(first + second)) <= 42 or source == "stream"
    assert ranks[0][source][0] != ranks[0][source][1]


def test_ddp_over_a_weighted_sampler(ranks):
    first, second = (rank["weighted"] for rank in ranks)
    assert len(first) == len(second)
    assert len(flat(first + second)) in (60, 61)
    assert min(flat(first + second)) >= 20


def test_ddp_predicts_each_sample_once(ranks):
    assert sorted(flat(ranks[0]["predicted"] + ranks[1]["predicted"])) == list(range(41))


def test_ddp_resumes_exactly(ranks):
    for rest, resumed, weight, resumed_weight in (rank["resumed"] for rank in ranks):
        assert rest
        assert (resumed, resumed_weight) == (rest, weight)


def test_only_lightnings_own_question_leaves_out_the_batch_that_it_holds():
    loader = Stream(9).dataloader(2)
    combined = CombinedLoader(loader)
    batches = iter(combined)
    next(batches), next(batches)
    assert [state["position"] for state in combined._state_dicts()] == [1]
    assert loader.state_dict()["position"] == 2
