"""`Batch[Scene]` means a batch of that schema to `isinstance`, beartype and jaxtyping."""

import pytest
import torch
from beartype import beartype
from beartype.roar import BeartypeCallHintViolation
from jaxtyping import Float32, Int64, TypeCheckError, jaxtyped
from torch import Tensor

from tests.planted import Scene, scene
from typedata import Batch, Schema


class Other(Schema):
    value: int


class Captioned(Scene):
    caption: str = "none"


class SceneBatch(Batch[Scene]):
    labels: Int64[Tensor, "batch n"]


BATCH = Scene.collate([scene(0), scene(3)])  # n is 2 and 5
OTHER = Other.collate([{"value": 1}])


def test_isinstance_checks_the_schema():
    assert Batch[Scene] is Batch[Scene]
    assert isinstance(BATCH, Batch[Scene]) and isinstance(BATCH, Batch)
    assert isinstance(Captioned.collate([scene(0)]), Batch[Scene])
    assert not isinstance(BATCH, Batch[Captioned])
    assert not isinstance(OTHER, Batch[Scene])
    assert not isinstance(dict(BATCH), Batch[Scene])


def test_beartype_checks_the_schema():
    @beartype
    def size(batch: Batch[Scene]) -> int:
        return batch.batch_size

    assert size(BATCH) == 2
    with pytest.raises(BeartypeCallHintViolation):
        size(OTHER)


@pytest.mark.parametrize("batch", [BATCH, SceneBatch(BATCH)])
def test_jaxtyped_binds_batch_and_the_schemas_dims(batch):
    @jaxtyped(typechecker=beartype)
    def scores(batch: Batch[Scene], shape: tuple) -> Float32[Tensor, "batch n d"]:
        return torch.zeros(shape)

    assert scores(batch, (2, 5, 8)).shape == (2, 5, 8)
    for wrong in [(3, 5, 8), (2, 4, 8), (2, 5, 7)]:
        with pytest.raises(TypeCheckError):
            scores(batch, wrong)
