"""A batch that follows a clean one must be just what it would be as the first."""

from collections.abc import Mapping

from torch import Tensor

from typedata import SampleError


def fresh(made):
    """The same schema, with nothing learnt."""
    return type(made)(made.__name__, (made,), {})


def outcome(made, samples):
    try:
        return made.collate(samples).as_dict()
    except SampleError as error:
        return str(error)


def in_full(value):
    """Text with every number in it, which a large tensor's own does not have."""
    if isinstance(value, Mapping):
        return {key: in_full(each) for key, each in value.items()}
    if isinstance(value, Tensor):
        return f"{type(value)} {value.dtype} {value.shape} {value.tolist()}"
    return repr(value)


def assert_as_if_first(made, good, later):
    """Returns the batch as a dict, or the error's text."""
    taught = fresh(made)
    taught.collate(good)
    replayed, first = outcome(taught, later), outcome(fresh(made), later)
    assert in_full(replayed) == in_full(first)
    return first


def assert_replayed(made, good, later):
    """The same, and the full path was not needed."""
    taught = fresh(made)
    taught.collate(good)
    collator = taught.__compiled__.collator
    replay = collator._replay
    taught.collate(later)
    assert replay is not None and collator._replay is replay
    return assert_as_if_first(made, good, later)
