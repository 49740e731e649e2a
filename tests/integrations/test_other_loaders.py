import pytest

from tests.samples import Images, Odometer, Text, flat, ids, text


@pytest.mark.filterwarnings("default:::torchdata", "default:.*set_vital")
@pytest.mark.parametrize("raw", [True, False])
def test_the_collate_works_in_a_stateful_loader(raw):
    from torchdata.stateful_dataloader import StatefulDataLoader

    data = [text(i) for i in range(10)] if raw else Images(10)
    schema = Text if raw else data.schema

    def make():
        return StatefulDataLoader(data, 2, num_workers=2, collate_fn=schema.collate)

    loader, resumed = make(), make()
    batches = iter(loader)
    next(batches), next(batches)
    resumed.load_state_dict(loader.state_dict())
    due = [schema.collate([data[i], data[i + 1]]) for i in (4, 6, 8)]
    assert list(resumed) == list(batches) == due


@pytest.mark.filterwarnings("default:::torchdata", "default:.*set_vital")
def test_a_stateful_loader_resumes_a_stream_that_we_deal_out():
    from torchdata.stateful_dataloader import StatefulDataLoader

    loader, resumed = (StatefulDataLoader(Odometer(20), 2, num_workers=2) for _ in range(2))
    batches = iter(loader)
    head = ids([next(batches) for _ in range(3)])
    resumed.load_state_dict(loader.state_dict())
    assert sorted(flat(head + ids(resumed))) == list(range(20))
