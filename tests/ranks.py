"""Run a function on real gloo ranks, on loopback."""

import importlib
import os
import pickle
import socket
import subprocess
import sys
import tempfile
from pathlib import Path

import torch.distributed as dist

ROOT = Path(__file__).parent.parent
LOOPBACK = "lo" if sys.platform == "linux" else "lo0"


def on_two_ranks(function, *arguments):
    return on_ranks(2, function, *arguments)


def on_ranks(count, function, *arguments):
    """Each rank's result of `function(*arguments)`. It must start the process group itself."""
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        port = probe.getsockname()[1]
    with tempfile.TemporaryDirectory() as folder:
        command = [sys.executable, "-m", "tests.ranks", function.__module__, function.__name__]
        ranks = [
            subprocess.Popen(
                [*command, f"{folder}/{rank}", *map(str, arguments)],
                cwd=ROOT,
                env={
                    **os.environ,
                    **dict.fromkeys(("RANK", "LOCAL_RANK"), str(rank)),
                    **dict.fromkeys(("WORLD_SIZE", "LOCAL_WORLD_SIZE"), str(count)),
                    "MASTER_ADDR": "127.0.0.1",
                    "MASTER_PORT": str(port),
                    "GLOO_SOCKET_IFNAME": LOOPBACK,
                    "OMP_NUM_THREADS": "1",
                    "TEST_STORE": f"{folder}/store",
                },
            )
            for rank in range(count)
        ]
        try:
            assert [rank.wait(240) for rank in ranks] == [0] * count
        finally:
            for rank in ranks:
                rank.kill()
        return [pickle.loads(Path(folder, str(rank)).read_bytes()) for rank in range(count)]


def join(**options):
    """Meet through a file: torch's TCP store would listen on every interface."""
    rank, count = int(os.environ["RANK"]), int(os.environ["WORLD_SIZE"])
    store = f"file://{os.environ['TEST_STORE']}"
    dist.init_process_group("gloo", store, rank=rank, world_size=count, **options)
    return rank


if __name__ == "__main__":
    module, name, output, *arguments = sys.argv[1:]
    result = getattr(importlib.import_module(module), name)(*arguments)
    Path(output).write_bytes(pickle.dumps(result))
    if dist.is_initialized():
        dist.barrier()
        dist.destroy_process_group()
