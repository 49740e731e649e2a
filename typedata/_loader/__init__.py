"""`TypedLoader`, from the outside in.

- `loader` is the `DataLoader` that users see. It reads a `config` for each pass.
- `runner` keeps what lasts between passes: `epochs`, `seeds` and persistent workers.
- `iterator` is a pass as the user's loop sees it. Its `progress` is what `checkpoints` store.
- `map_runner` and `map_pass` read by index, from `samplers`, `plans`, `buckets` and `lengths`.
- `stream_runner` and `stream_pass` read a stream, and `stream_reader` is their workers' side.
- `fetch` is a worker's part: it reads, checks and collates one batch.
- `error_policy` says what becomes of bad samples, and `ranks` deals over `torch.distributed`.
"""
