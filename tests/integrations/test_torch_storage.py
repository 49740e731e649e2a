"""What we rely on in torch's storages, and torch does not promise."""

import weakref

import numpy as np
import torch

from typedata._batch.memory.pool import keep_with, new_shared_storage


def test_a_new_shared_storage_is_shared_and_of_the_size_asked():
    storage = new_shared_storage(100)
    assert (storage.is_shared(), storage.nbytes()) == (True, 100)


def test_an_owner_lives_exactly_as_long_as_the_storage():
    owner = np.zeros(4)
    alive = weakref.ref(owner)
    tensor = torch.from_numpy(owner)
    keep_with(tensor.untyped_storage(), owner)
    view = tensor.share_memory_()[1:]
    del owner, tensor
    assert alive() is not None
    del view
    assert alive() is None
