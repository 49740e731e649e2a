"""Worker pools, apart from any loader."""

import subprocess
import sys
import textwrap
import time
from contextlib import closing
from functools import partial

import pytest

from tests.ranks import ROOT
from tests.samples import Text, flat, ids, text
from typedata import typed
from typedata._workers.pools import Failure, Inline
from typedata._workers.processes import Processes
from typedata._workers.threads import Threads

BACKGROUND = [partial(Threads, count=2), partial(Processes, count=2, dataset=None)]


@pytest.mark.parametrize("make", [Inline, *BACKGROUND])
def test_a_pool_runs_any_callable_in_order_and_goes_on_after_a_failure(make):
    with closing(make(lambda number: 6 // number)) as pool:
        first, (_, failed), last = pool.map(enumerate([1, 0, 3]), 2)
    assert (first, last) == ((1, 6), (3, 2))
    assert isinstance(failed, Failure)
    assert isinstance(failed.error, ZeroDivisionError)


@pytest.mark.parametrize("make", BACKGROUND)
def test_a_pool_says_when_its_next_result_needs_no_wait(make, tmp_path):
    def wait_for(name):
        while not (tmp_path / name).exists():
            time.sleep(0.01)

    with closing(make(wait_for)) as pool:
        results = pool.map(enumerate([".", "go"]), 2)
        next(results)
        assert not pool.has_result()
        (tmp_path / "go").touch()
        while not pool.has_result():
            time.sleep(0.01)
        assert list(results) == [("go", None)]
        assert not pool.has_result()


@pytest.mark.long
def test_a_lambda_reaches_a_spawned_worker():
    data = typed(range(4), Text, lambda index: text(2 * index))
    loader = data.dataloader(2, num_workers=1, multiprocessing_context="spawn")
    assert flat(ids(loader)) == [0, 2, 4, 6]


@pytest.mark.long
def test_check_takes_a_lambda_to_its_workers_under_forkserver(tmp_path):
    (tmp_path / "lambdas.py").write_text(
        "from tests.samples import Text, text\n"
        "from typedata import typed\n"
        "data = typed(range(20), Text, lambda i: (i, [-1]) if i == 13 else text(i))\n"
    )
    script = """
        import multiprocessing
        from typedata._cli import main

        multiprocessing.set_start_method("forkserver")
        main()
    """
    target = f"{tmp_path / 'lambdas.py'}:data"
    command = [sys.executable, "-c", textwrap.dedent(script), "check", target, "--workers", "2"]
    run = subprocess.run(command, cwd=ROOT, capture_output=True, text=True, timeout=240)
    assert run.returncode == 1, run.stderr
    assert "range[13]" in run.stdout
