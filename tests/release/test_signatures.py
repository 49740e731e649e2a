"""Every parameter of release 0.1.0 keeps its name, kind, position and default."""

from inspect import Parameter, signature
from operator import attrgetter

import pytest

import typedata


def released_loader(
    dataset,
    batch_size=1,
    shuffle=None,
    sampler=None,
    batch_sampler=None,
    num_workers=0,
    collate_fn=None,
    *arguments,
    device=None,
    worker_method="process",
    output="batch",
    batch_transform=None,
    seed=None,
    on_error="raise",
    max_errors=100,
    bucket_by=None,
    max_tokens=None,
    lengths=None,
    distributed=False,
    even_batches=True,
    **keywords,
): ...


def released_check(
    dataset, workers=0, *, schema=None, limit=None, batch_size=32, distributed=False, progress=None
): ...


# Each function has the released parameters, and does nothing.
RELEASED = {
    "Batch": lambda values=(), /, **more: None,
    "Ragged": lambda names, **options: None,
    "SampleError": lambda message, *, index=None, problems=(): None,
    "TypedLoader": released_loader,
    "check": released_check,
    "computed": lambda *, mask_of=None, lengths_of=None, positions_of=None, doc=None: None,
    "dump_schema": lambda schema, path=None: None,
    "field": lambda **options: None,
    "flat_module": lambda model, schema: None,
    "infer_schema": lambda dataset, *, name=None, limit=10000: None,
    "load_schema": lambda path: None,
    "typed": lambda dataset, schema, transform=None, *, splits_workers=None, splits_ranks=None: (
        None
    ),
    "Schema.validate": lambda raw: None,
    "Schema.collate": lambda samples: None,
    "Schema.example": lambda seed=0, **dim_sizes: None,
    "Schema.replace": lambda *, ragged=None, fields=None: None,
    "Batch.get": lambda self, key, default=None: None,
    "Batch.lengths_of": lambda self, dim: None,
    "Batch.mask_of": lambda self, dims: None,
    "Batch.offsets_of": lambda self, dim: None,
    "Batch.positions_of": lambda self, dim: None,
    "Batch.segments_of": lambda self, dim: None,
    "Batch.jagged": lambda self, name: None,
    "Batch.boxes_as": lambda self, name, format, normalized=None: None,
    "Batch.unbatch": lambda self: None,
    "Batch.unpad": lambda self, tensor, shape: None,
    "Batch.to": lambda self, device=None, dtype=None, non_blocking=None: None,
    "Batch.pin_memory": lambda self: None,
    "Batch.as_dict": lambda self: None,
    "Batch.as_tuple": lambda self: None,
    "Batch.copy": lambda self: None,
    "Report.write_html": lambda self, path: None,
    "TypedDataset.rng": lambda self, index: None,
    "TypedIterableDataset.rng": lambda self, index: None,
    "TypedLoader.set_epoch": lambda self, epoch: None,
    "TypedLoader.state_dict": lambda self: None,
    "TypedLoader.load_state_dict": lambda self, state: None,
}

# What the release took through `**options` and `**keywords`.
KEYWORDS = {
    "field": "default pad collate min max classes ignore_index ignore_first finite cast "
    "image_mode boxes within normalized repair index_into doc",
    "Ragged": "min_length max_length truncate padding_side pad_to_multiple_of pad_to per pack "
    "lengths",
    "TypedLoader": "pin_memory drop_last timeout worker_init_fn multiprocessing_context generator "
    "prefetch_factor persistent_workers pin_memory_device in_order",
}
VARIADIC = (Parameter.VAR_POSITIONAL, Parameter.VAR_KEYWORD)


def signature_of(name):
    return signature(attrgetter(name)(typedata))


@pytest.mark.parametrize("name", RELEASED)
def test_released_parameters_are_unchanged(name):
    current = signature_of(name).parameters
    for position, old in enumerate(signature(RELEASED[name]).parameters.values()):
        if old.kind in VARIADIC:
            continue
        new = current[old.name]
        assert new.kind == old.kind, old.name
        assert old.default is Parameter.empty or new.default == old.default, old.name
        if old.kind is not Parameter.KEYWORD_ONLY:
            assert list(current).index(old.name) == position


@pytest.mark.parametrize("name", RELEASED)
def test_no_new_parameter_is_required(name):
    released = signature(RELEASED[name]).parameters
    for new in signature_of(name).parameters.values():
        assert new.name in released or new.kind in VARIADIC or new.default is not Parameter.empty


@pytest.mark.parametrize("name", KEYWORDS)
def test_released_options_are_still_taken_by_name(name):
    options = dict.fromkeys(KEYWORDS[name].split())
    assert signature_of(name).bind_partial(**options).kwargs == options


def test_the_loader_takes_the_positional_arguments_of_a_dataloader():
    arguments = tuple(range(13))  # from dataset to generator
    assert signature_of("TypedLoader").bind(*arguments).args == arguments
