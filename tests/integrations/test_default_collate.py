"""torch's `default_collate` still consults the private table that we add to."""

from torch.utils.data import default_collate

from typedata._schema.torch_registries import register_collate


def test_a_registered_class_and_its_subclasses_are_collated_our_way():
    class Registered(dict):
        pass

    class Child(Registered):
        pass

    register_collate(Registered, len)
    assert default_collate([Registered(), Registered()]) == 2
    assert default_collate([{"inner": Child()}] * 3) == {"inner": 3}
