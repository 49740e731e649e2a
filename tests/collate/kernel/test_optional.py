"""Where the kernel cannot serve, or is not wanted, all works without it."""

import subprocess
import sys

import pytest

PROGRAM = """
import os, torch
{change}
from typedata import Schema
from typedata._cli import main
class Label(Schema):
    y: int
print(Label.collate([(torch.tensor(3),)]).y.tolist())
main(["--version"])
"""


@pytest.mark.long
@pytest.mark.parametrize(
    ("change", "said"),
    [
        ("os.environ.pop('TYPEDATA_NO_KERNEL', None)", "with the C kernel"),
        ("os.environ['TYPEDATA_NO_KERNEL'] = '1'", "TYPEDATA_NO_KERNEL is set"),
        ("del torch.Tensor.__dlpack_c_exchange_api__", "cannot read the tensors of this torch"),
    ],
)
def test_the_version_says_whether_it_is_in_use(change, said):
    program = PROGRAM.format(change=change)
    printed = subprocess.check_output([sys.executable, "-c", program], text=True)
    assert printed.startswith("[3]\n") and printed.endswith(f"{said}\n")
