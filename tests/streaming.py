"""What each library's stream must do on two real ranks with two workers."""

import itertools

from tests.loader.test_resume import saved
from tests.samples import flat, ids


def epochs_and_resumes(make_stream):
    """A rank's first two epochs, and the second as it goes on from checkpoints."""

    def loader():
        return make_stream().dataloader(3, num_workers=2, distributed=True, even_batches=False)

    running = loader()
    first, batches = ids(running), iter(running)
    second, state = ids(itertools.islice(batches, 3)), saved(running)
    second += ids(batches)
    resumed = loader()
    resumed.load_state_dict(state)
    return {"first": first, "second": second, "resumed": second[:3] + ids(resumed)}


def assert_once_anew_and_exact(ranks, samples):
    for epoch in ("first", "second"):
        assert sorted(i for rank in ranks for i in flat(rank[epoch])) == list(range(samples))
    for rank in ranks:
        assert len(rank["second"]) > 4
        assert rank["first"] != rank["second"] == rank["resumed"]
