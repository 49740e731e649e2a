"""Made datasets for the tests of findings, and what a report says of them."""

import numpy as np


def made(make, count=200):
    """`count` samples, each from a generator of its own."""
    return [make(np.random.default_rng(number)) for number in range(count)]


def spoilt(samples, share, change):
    """The samples with `change` applied to an even spread of them, and the indices of those."""
    count = max(1, round(share * len(samples)))
    indices = np.linspace(3, len(samples) - 2, count).astype(int).tolist()
    changed = list(samples)
    for index in indices:
        changed[index] = {**samples[index], **change(samples[index])}
    return changed, indices


def warned(report):
    return [(each.kind, each.field, each.indices) for each in report.warnings]


def findings(report):
    """The indices of each finding: all errors count as one."""
    errors = [error.index for error in report.errors]
    return [errors] * bool(errors) + [each.indices for each in report.warnings]


def with_value(array, place, value):
    array = np.array(array)
    array[place] = value
    return array


def photo(rng):
    return {"image": rng.random((3, 12, 16), np.float32), "label": int(rng.integers(4))}


def clip(rng):
    audio = rng.normal(0, rng.uniform(0.02, 0.2), rng.integers(400, 900)).astype(np.float32)
    return {"audio": audio, "rate": 16000, "speaker": str(rng.choice(["george", "nicolas"]))}


def window(rng):
    return {"series": rng.normal([15, 1000, 0.5], [5, 8, 0.1], (24, 3)).astype(np.float32)}


def graph(rng):
    nodes = int(rng.integers(5, 30))
    ends = np.stack([np.arange(nodes), rng.integers(nodes, size=nodes)])
    edges = np.concatenate([ends, ends[::-1]], 1)[:, : 2 * nodes - rng.integers(3)]
    return {"x": rng.random((nodes, 4), np.float32), "edge_index": edges}


def sentence(rng):
    length = rng.integers(5, 40)
    return {"input_ids": rng.integers(1, 5000, length), "tags": rng.integers(0, 9, length)}


def row(rng):
    return {
        "mass": float(rng.normal(4000, 500)),
        "age": int(rng.integers(18, 90)),
        "city": str(rng.choice(["London", "Berlin", "Madrid"])),
    }
