"""Checkpoints and seeds of each release keep giving the batches that they gave then."""

import json
from importlib import metadata

import pytest

from tests.ranks import join, on_two_ranks
from tests.release.loaders import ALONE, FIXTURES, ON_RANKS, contents, seed_everything, seeded_order
from tests.samples import flat

STORED = {version: json.loads(file.read_text()) for version, file in FIXTURES.items()}
# The states were recorded with datasets 5.2. Version 5.0 shuffles a stream in another order.
SHUFFLES_OTHERWISE = metadata.version("datasets").startswith(("5.0.", "5.1."))
RECORDED = [
    (version, name)
    for version in STORED
    for name, run in ALONE.items()
    if run.since <= version and not (SHUFFLES_OTHERWISE and name == "Hugging Face stream, shuffled")
]


def resumed(run, state):
    seed_everything(2)  # not as when the state was taken
    loader = run.make()
    loader.load_state_dict(state)
    return [contents(loader) for _ in range(run.pinned_epochs)]


@pytest.mark.long
@pytest.mark.parametrize(("version", "name"), RECORDED)
def test_a_released_state_resumes_with_the_same_batches(version, name):
    stored = STORED[version][name]
    assert stored["state"]["typedata"] == version
    assert resumed(ALONE[name], stored["state"]) == stored["then"]


@pytest.mark.long
@pytest.mark.parametrize(("version", "name"), RECORDED)
def test_a_released_state_can_be_saved_again_on_the_way(version, name):
    run, loader = ALONE[name], ALONE[name].make()
    loader.load_state_dict(STORED[version][name]["state"])
    rest, *later = STORED[version][name]["then"]
    if rest:
        next(iter(loader))
    assert resumed(run, loader.state_dict()) == [rest[1:], *later]


@pytest.mark.long
@pytest.mark.parametrize(("version", "name"), [e for e in RECORDED if ALONE[e[1]].pinned_order])
def test_a_seed_keeps_its_released_order(version, name):
    assert seeded_order(ALONE[name]) == STORED[version][name]["seeded"]


@pytest.mark.parametrize("version", STORED)
@pytest.mark.parametrize("name", ["shuffled", "in order", "budgeted"])
def test_the_released_state_of_two_ranks_resumes_on_one(version, name):
    stored = [STORED[version][f"{name}, on rank {rank} of 2"] for rank in range(2)]
    rest = resumed(ON_RANKS[name], stored[0]["state"])[0]
    assert sorted(flat(rest)) == sorted({i for rank in stored for i in flat(rank["then"][0])})


def run_on_ranks():
    rank, seen = join(), {}
    for name, run in ON_RANKS.items():
        seeded = seeded_order(run)
        for version, stored in STORED.items():
            state = stored[f"{name}, on rank {rank} of 2"]["state"]
            seen[version, name] = {"state": state, "then": resumed(run, state), "seeded": seeded}
    return seen


@pytest.fixture(scope="module")
def ranks():
    return on_two_ranks(run_on_ranks)


@pytest.mark.long
@pytest.mark.parametrize("version", STORED)
@pytest.mark.parametrize("name", ON_RANKS)
def test_real_ranks_keep_their_released_batches(ranks, version, name):
    for rank, seen in enumerate(ranks):
        assert seen[version, name] == STORED[version][f"{name}, on rank {rank} of 2"]
