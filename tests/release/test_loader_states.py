"""Checkpoints and seeds of release 0.1.0 keep giving the batches that they gave then."""

import json

import pytest

from tests.ranks import join, on_two_ranks
from tests.release.loaders import ALONE, FIXTURE, ON_RANKS, contents, seed_everything, seeded_order

STORED = json.loads(FIXTURE.read_text())


def resumed(run, state):
    seed_everything(2)  # not as when the state was taken
    loader = run.make()
    loader.load_state_dict(state)
    return [contents(loader) for _ in range(run.pinned_epochs)]


@pytest.mark.parametrize("name", ALONE)
def test_a_released_state_resumes_with_the_same_batches(name):
    assert resumed(ALONE[name], STORED[name]["state"]) == STORED[name]["then"]


@pytest.mark.parametrize("name", ALONE)
def test_a_released_state_can_be_saved_again_on_the_way(name):
    run, loader = ALONE[name], ALONE[name].make()
    loader.load_state_dict(STORED[name]["state"])
    rest, *later = STORED[name]["then"]
    if rest:
        next(iter(loader))
    assert resumed(run, loader.state_dict()) == [rest[1:], *later]


@pytest.mark.parametrize("name", [name for name, run in ALONE.items() if run.pinned_order])
def test_a_seed_keeps_its_released_order(name):
    assert seeded_order(ALONE[name]) == STORED[name]["seeded"]


def run_on_ranks():
    rank, seen = join(), {}
    for name, run in ON_RANKS.items():
        state = STORED[f"{name}, on rank {rank} of 2"]["state"]
        seen[name] = {"state": state, "then": resumed(run, state), "seeded": seeded_order(run)}
    return seen


@pytest.fixture(scope="module")
def ranks():
    return on_two_ranks(run_on_ranks)


@pytest.mark.parametrize("name", ON_RANKS)
def test_real_ranks_keep_their_released_batches(ranks, name):
    for rank, seen in enumerate(ranks):
        assert seen[name] == STORED[f"{name}, on rank {rank} of 2"]
