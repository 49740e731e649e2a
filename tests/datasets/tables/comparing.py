"""All that a user can see of a dataset, so that two can be compared."""

import re

from torch.utils.data import DataLoader

from tests.collate.test_properties import assert_same
from typedata import SampleError, TypedLoader, check


def found_in(error):
    """Without the file and the row, which a list does not have."""
    return [error.index, re.sub(r" \(\S+, row \d+\)", "", repr(error.problems))]


def outcome(dataset, batch_size=3, **options):
    """The batches of a pass that skips bad samples, their indices, the errors and the counts."""
    loader = TypedLoader(dataset, batch_size, on_error="skip", max_errors=None, **options)
    batches = []
    try:
        batches.extend(loader)
    except SampleError as error:
        assert "no good sample" in str(error)
    stats = vars(loader.stats) | {"wait_seconds": 0}
    errors = [found_in(error) for error in loader.errors]
    return [batches, [batch.sample_indices for batch in batches], errors, stats]


def one_by_one(dataset):
    samples = []
    for index in range(len(dataset)):
        try:
            samples.append(dataset[index])
        except SampleError as error:
            samples.append(found_in(error))
    return samples


def in_a_stock_loader(dataset):
    try:
        return list(DataLoader(dataset, 9, collate_fn=list))
    except SampleError as error:
        return found_in(error)


def audit(dataset):
    report = check(dataset)
    errors = [found_in(error) for error in report.errors]
    return [report.samples, errors, report._summary.as_data()]


def assert_alike(dataset, wanted, **options):
    assert len(dataset) == len(wanted)
    assert_same(outcome(dataset, **options), outcome(wanted, **options))
    for view in (one_by_one, in_a_stock_loader, audit):
        assert_same(view(dataset), view(wanted), view.__name__)
