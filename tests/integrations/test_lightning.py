import os

import pytest
import torch
import torch.distributed as dist
from torch.utils.data import DistributedSampler, WeightedRandomSampler

from tests.loader.test_bucketing import longer_each_epoch
from tests.loader.test_ranks import Uneven
from tests.loader.test_stream_copies import Augmenting
from tests.ranks import join, on_two_ranks
from tests.samples import Draws, Images, Odometer, Stream, Text, Texts, flat, ids
from typedata import Batch, TypedataError, TypedLoader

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


def test_it_resumes_on_other_ranks_only_with_the_same_global_batch(tmp_path):
    def loader(batch_size, ranks):
        return Texts(24).dataloader(batch_size, sampler=DistributedSampler(range(24), ranks, 0))

    saver = ModelCheckpoint(tmp_path, "{step}", every_n_train_steps=2, save_top_k=-1)
    saving = {"enable_checkpointing": True, "callbacks": [saver]}
    trainer(tmp_path, max_epochs=1, **saving).fit(Model(), loader(2, 2))
    model, checkpoint = Model(), tmp_path / "step=2.ckpt"
    trainer(tmp_path, max_epochs=2).fit(model, loader(4, 1), ckpt_path=checkpoint)
    unbroken = loader(4, 1)
    assert [model.epoch(0), model.epoch(1)] == [ids(unbroken)[2:], ids(unbroken)]
    with pytest.raises(TypedataError, match="trainer finds its place in the epoch from its count"):
        trainer(tmp_path, max_epochs=2).fit(Model(), loader(8, 1), ckpt_path=checkpoint)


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
    model = Model()
    trainer(folder, max_epochs=1, **ddp).fit(model, Uneven(7, 2).dataloader(2))
    seen["uneven"] = model.epoch(0)
    seen["predicted"] = trainer(folder, **ddp).predict(Model(), datamodule=Module())
    whole, resumed = fit_and_resume(folder, lambda: budgeted(shuffle=True), 8, **ddp)
    seen["resumed"] = whole.seen[8:], resumed.seen, whole.weight.item(), resumed.weight.item()
    seen["resumed streams"] = []
    for name, make, step in [("own", lambda: Uneven(7, 2), 6), ("kept", lambda: Odometer(50), 5)]:
        options = ddp | (LIMITED if name == "kept" else {})
        whole, resumed = fit_and_resume(
            os.path.join(folder, name), lambda make=make: make().dataloader(2), step, **options
        )
        seen["resumed streams"].append((whole.seen[step:], resumed.seen))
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


def test_ddp_resumes_streams_from_the_first_ranks_state(ranks):
    for rest, resumed in flat(rank["resumed streams"] for rank in ranks):
        assert resumed == rest != []


def test_ddp_keeps_uneven_streams_in_step_unasked(ranks):
    first, second = (rank["uneven"] for rank in ranks)
    assert len(first) == len(second) == 4
    assert set(flat(first + second)) == {*range(7), 100, 101}


class Recorder(L.LightningModule):
    """Takes any combination of loaders."""

    def __init__(self):
        super().__init__()
        self.weight, self.seen = torch.nn.Parameter(torch.ones(())), []

    def training_step(self, batch):
        parts = batch if isinstance(batch, list) else [batch]
        self.seen.append([part and part.id.tolist() for part in parts])
        return self.weight * 0

    def validation_step(self, batch):
        pass

    def configure_optimizers(self):
        return torch.optim.SGD(self.parameters(), 0)


class Checkpoints(L.Callback):
    """Saves wherever `ModelCheckpoint` may."""

    def __init__(self, folder):
        self.folder, self.saved = folder, []

    def save(self, trainer, module, *_):
        if not trainer.sanity_checking:
            path = self.folder / f"{len(self.saved)}.ckpt"
            trainer.save_checkpoint(path)
            self.saved.append((path, len(module.seen)))

    on_train_batch_end = on_validation_end = on_train_epoch_end = save


class ByEpoch(Stream):
    epoch = 0

    def set_epoch(self, epoch):
        self.epoch = epoch

    def __iter__(self):
        return map(self.sample, range(100 * self.epoch, 100 * self.epoch + self.size))


def shuffled(size):
    return Texts(size).dataloader(2, shuffle=True)


def combined(mode, *makers):
    return lambda: CombinedLoader([make() for make in makers], mode)


def short():
    return ByEpoch(3).dataloader(2)


def long():
    return ByEpoch(9).dataloader(2)


def keeping():
    return Odometer(13).dataloader(2)


LIMITED = {"limit_train_batches": 3}
RUNS = {
    "stream": (long, {}),
    "stream, limited": (long, LIMITED),
    "stream, by steps": (long, {"max_epochs": -1, "max_steps": 12}),
    "stream that keeps its position, limited": (keeping, LIMITED),
    "bucketed stream, limited": (lambda: Odometer(40).dataloader(2, bucket_by="seq"), LIMITED),
    "unseeded shuffle": (lambda: shuffled(6), {}),
    "min_size": (combined("min_size", keeping, short), {}),
    "min_size, with a dataset": (combined("min_size", long, lambda: shuffled(6)), {}),
    "max_size": (combined("max_size", short, long, lambda: shuffled(6)), {}),
    "max_size, datasets": (combined("max_size", lambda: shuffled(4), lambda: shuffled(8)), {}),
    "max_size_cycle": (combined("max_size_cycle", short, long, lambda: shuffled(6)), {}),
    "max_size_cycle, limited": (combined("max_size_cycle", short, long), LIMITED),
    "max_size_cycle, datasets": (lambda: [shuffled(4), shuffled(10)], {}),
}


@pytest.mark.parametrize("validates", [False, True])
@pytest.mark.parametrize("name", RUNS)
def test_a_run_resumes_as_the_unbroken_one_from_every_checkpoint(tmp_path, name, validates):
    make, options = RUNS[name]

    def fit(callbacks=(), **checkpoint):
        module, validation = Recorder(), Texts(2).dataloader() if validates else None
        runner = trainer(tmp_path, **{"max_epochs": 3, **options}, callbacks=list(callbacks))
        runner.fit(module, make(), validation, **checkpoint)
        return module.seen

    checkpoints = Checkpoints(tmp_path)
    whole = fit([checkpoints])
    wrong = [
        (path.stem, step, rest, whole[step:])
        for path, step in checkpoints.saved[: 2 * len(checkpoints.saved) // 3]
        if (rest := fit(ckpt_path=path)) != whole[step:]
    ]
    assert not wrong


def test_the_default_checkpoint_resumes_a_stream_in_the_next_epoch(tmp_path):
    first, resumed = Recorder(), Recorder()
    runner = trainer(tmp_path, max_epochs=1, enable_checkpointing=True)
    runner.fit(first, long())
    path = runner.checkpoint_callback.best_model_path
    trainer(tmp_path, max_epochs=2).fit(resumed, ByEpoch(9).dataloader(3), ckpt_path=path)
    assert flat(flat(resumed.seen)) == list(range(100, 109))


@pytest.mark.parametrize("make", [long, lambda: Texts(9).dataloader(2, shuffle=True, seed=0)])
def test_a_run_that_max_steps_stopped_in_an_epoch_goes_on_with_the_next_batch(tmp_path, make):
    first, resumed = Recorder(), Recorder()
    runner = trainer(tmp_path, max_steps=2)
    runner.fit(first, make())
    runner.save_checkpoint(tmp_path / "last.ckpt")
    trainer(tmp_path, max_steps=10).fit(resumed, make(), ckpt_path=tmp_path / "last.ckpt")
    unbroken = make()
    assert flat(first.seen + resumed.seen) == ids(unbroken) + ids(unbroken)


def test_a_subclass_of_the_loader_can_resume_without_strict(tmp_path):
    class Lenient(TypedLoader):
        def load_state_dict(self, state):
            super().load_state_dict(state, strict=False)

    whole, resumed = fit_and_resume(tmp_path, lambda: Lenient(Augmenting(9), 2), 2)
    assert resumed.seen == whole.seen[2:]


def test_an_epoch_with_more_batches_than_the_trainer_would_take_is_refused(tmp_path):
    with pytest.raises(TypedataError, match="A trainer stops there"):
        trainer(tmp_path, max_epochs=2).fit(Recorder(), longer_each_epoch())
