"""Running work in other processes, threads and ranks, and moving its batches to the device.

- `pools` defines a worker pool. `threads` and `processes` are the two that run in the background.
- `worker_main` is the loop of a worker process. It sets itself up with `torch_workers`, and sends
  its results with `replies`.
- `device` moves batches to a device, and `side_stream` does the copy to a GPU.
- `ranks` wraps `torch.distributed`, and `accelerate` covers the loaders that accelerate rebuilds.
- `seeds` keeps random draws repeatable, and `fingerprints` compares values across processes.
- `progress_bar` shows how far a pass over a whole dataset has come.
"""
