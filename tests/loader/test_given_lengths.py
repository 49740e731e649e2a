"""`lengths=` by the names of dims."""

from types import MappingProxyType

import pytest

from tests.declaring import ints, schema
from typedata import TypedataError, typed

LENGTHS = [1, 9, 2, 8]
DATA = typed([([1] * length,) for length in LENGTHS], schema("n", x=ints("n")))


@pytest.mark.parametrize("mapping", [dict, MappingProxyType])
def test_any_mapping_serves(mapping):
    loader = DATA.dataloader(2, bucket_by="n", lengths=mapping({"n": LENGTHS}))
    assert sorted(sorted(batch.sample_indices) for batch in loader) == [[0, 2], [1, 3]]


def test_a_dim_that_it_lacks_is_named():
    with pytest.raises(TypedataError, match=r"has the keys \['m'\], and lacks 'n'"):
        list(DATA.dataloader(2, bucket_by="n", lengths={"m": LENGTHS}))
