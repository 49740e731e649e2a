"""Seeds, and randomness that a sampler can use without touching the program's own."""

import abc
import copy
import hashlib
import random
from array import array
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, TypeVar

import numpy as np
import torch

T = TypeVar("T")

_numpy: Any = np.random  # its stubs leave out the two functions that reach the bit generator


def mix(*numbers: int) -> int:
    """Derive one seed from several."""
    return int(np.random.SeedSequence(numbers).generate_state(1, np.uint64)[0] >> 1)


def draw_seed(generator: torch.Generator | None) -> int:
    """Draw a seed, as a `DataLoader` does at the start of each pass."""
    generator = generator or torch.default_generator
    seed = torch.empty((), dtype=torch.int64, device=generator.device)
    return int(seed.random_(generator=generator))


@dataclass(frozen=True)
class Seeds:
    """The seeds that, with the epoch, fix all that a loader draws. A checkpoint holds them."""

    order: int
    rng: int = 0
    """The seed for `dataset.rng`, and for bucketing a stream."""
    sampler: tuple[int, ...] = ()
    """A seed for each generator that a user's sampler may use.

    With none, `order` seeds them all.
    """

    def of_epoch(self, epoch: int) -> "Seeds":
        sampler = tuple(mix(seed, epoch) for seed in self.sampler)
        return Seeds(mix(self.order, epoch), self.rng, sampler)


class SharedGenerator(abc.ABC):
    """A generator that a sampler may draw from, and that other code may too."""

    @abc.abstractmethod
    def swap(self, state: Any) -> Any:
        """Put `state` in, and return the one that was there."""

    @abc.abstractmethod
    def state_for(self, seed: int) -> Any: ...

    @abc.abstractmethod
    def state_bytes(self) -> bytes: ...

    @abc.abstractmethod
    def advance(self) -> None: ...

    def as_seed(self) -> int:
        """A seed that follows from the present state, which stays as it is."""
        return int.from_bytes(hashlib.sha256(self.state_bytes()).digest()[:7])


class TorchGenerator(SharedGenerator):
    """A `torch.Generator`, global or not."""

    def __init__(self, generator: torch.Generator) -> None:
        self.generator = generator

    def swap(self, state: torch.Tensor) -> torch.Tensor:
        before = self.generator.get_state()
        self.generator.set_state(state)
        return before

    def state_for(self, seed: int) -> torch.Tensor:
        return torch.Generator(self.generator.device).manual_seed(seed).get_state()

    def state_bytes(self) -> bytes:
        return self.generator.get_state().numpy().tobytes()

    def advance(self) -> None:
        draw_seed(self.generator)


class PythonGenerator(SharedGenerator):
    """The global generator of Python's `random`."""

    def swap(self, state: tuple[Any, ...]) -> tuple[Any, ...]:
        before = random.getstate()
        random.setstate(state)
        return before

    def state_for(self, seed: int) -> tuple[Any, ...]:
        return random.Random(seed).getstate()

    def state_bytes(self) -> bytes:
        return array("Q", random.getstate()[1]).tobytes()

    def advance(self) -> None:
        random.random()


class NumpyGenerator(SharedGenerator):
    """numpy's global generator.

    Its whole bit generator is swapped, which is a hundred times faster than `set_state`.
    """

    def swap(self, state: np.random.BitGenerator) -> np.random.BitGenerator:
        before = _numpy.get_bit_generator()
        _numpy.set_bit_generator(state)
        return before

    def state_for(self, seed: int) -> np.random.BitGenerator:
        bits = np.random.MT19937(0)
        np.random.RandomState(bits).seed(seed % 2**32)
        return bits

    def state_bytes(self) -> bytes:
        words = _numpy.get_bit_generator().state["state"].values()
        return repr([np.asarray(each).tolist() for each in words]).encode()

    def advance(self) -> None:
        np.random.random()


def generators_of(sampler: object) -> list[SharedGenerator]:
    """The global generators, then that of the sampler and that of a sampler inside it."""
    generators = [TorchGenerator(torch.default_generator), PythonGenerator(), NumpyGenerator()]
    seen = [torch.default_generator]
    for owner in (sampler, getattr(sampler, "sampler", None)):
        own = getattr(owner, "generator", None)
        if isinstance(own, torch.Generator) and own not in seen:
            seen.append(own)
            generators.append(TorchGenerator(own))
    return generators


class PrivateRandomness:
    """A context in which the generators follow their seeds.

    Outside it, they are the program's again.

    Each `with` goes on where the last one stopped.
    """

    def __init__(self, generators: list[SharedGenerator], seeds: Sequence[int]) -> None:
        self._generators = generators
        self._states = [each.state_for(seed) for each, seed in zip(generators, seeds, strict=True)]
        self._numbers: Sequence[int] = range(len(generators))

    def __enter__(self) -> None:
        for number in self._numbers:
            self._states[number] = self._generators[number].swap(self._states[number])

    def __exit__(self, *error: object) -> None:
        self.__enter__()

    def run(self, function: Callable[..., T], *arguments: object) -> T:
        with self:
            return function(*arguments)

    def only(self, numbers: Sequence[int]) -> "PrivateRandomness":
        """A view that swaps only some of the generators.

        Entered inside `self`, it gives them back.
        """
        part = copy.copy(self)
        part._numbers = numbers
        return part


def seeded(seed: int) -> PrivateRandomness:
    """Seeds the global generators for the time of a `with`."""
    generators = generators_of(None)
    return PrivateRandomness(generators, [seed] * len(generators))
