"""Transforms that draw from a generator of their own, as MONAI's and albumentations' do."""

import inspect
import random
from typing import Any

import numpy as np
from torch.utils.data import IterableDataset

from typedata._integrations.libraries import imported


def can_be_seeded(value: object) -> bool:
    """Some of MONAI's datasets are too: they seed their transforms from their own generator."""
    kind = type(value)
    if hasattr(kind, "set_random_seed"):
        return callable(value)
    method = getattr(kind, "set_random_state", None)
    if not inspect.isfunction(method) or "seed" not in inspect.signature(method).parameters:
        return False
    # The copies of a stream must shuffle alike, or dealing them out would lose samples.
    return callable(value) or (hasattr(kind, "R") and not isinstance(value, IterableDataset))


def own_generators(transform: object) -> list[object]:
    """Until it is seeded, a MONAI transform draws from one that all of them share."""
    attributes = {"R": getattr(type(transform), "R", None), **getattr(transform, "__dict__", {})}
    kinds = np.random.RandomState | np.random.Generator | random.Random
    return [value for value in attributes.values() if isinstance(value, kinds)]


def seed_transform(transform: Any, seed: int) -> None:
    if not hasattr(transform, "set_random_seed"):
        transform.set_random_state(seed=seed)
    elif hasattr(transform, "py_random"):
        # Its set_random_seed gives every step of a Compose that same seed, so that two flips
        # would only ever happen together. This way they share the generators.
        transform.set_random_state(np.random.default_rng(seed), random.Random(seed))
    else:
        transform.set_random_seed(seed)


def seed_shared_generator(seed: int) -> None:
    """Seed the one that MONAI's transforms have at first, even those that are built later."""
    if (base := imported("monai.transforms.transform", "Randomizable")) is not None:
        base.R.seed([seed, base.R.randint(2**31)])
