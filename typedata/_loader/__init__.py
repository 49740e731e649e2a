"""`TypedLoader`, from the outside in.

- `loader` is the `DataLoader` that users see. It reads a `config` for each pass.
- `runner` keeps what lasts between passes: `epochs`, `seeds` and persistent workers.
- `iterator` is a pass as the user's loop sees it. Its `progress` is what `checkpoints` store.
- `data_identity`, `keys_checksum` and `stream_checksums` are the proofs that a checkpoint holds.
- `map_runner` and `map_pass` read by index, from `samplers`, `plans`, `buckets` and `lengths`.
- `stream_runner` and `stream_pass` read a stream, and `stream_proofs` verifies each window.
  `stream_reader` and `stream_cursor` are their workers' side.
- `fetch` is a worker's part: it reads, checks and collates one batch.
- `error_policy` says what becomes of bad samples, and `ranks` deals over `torch.distributed`.
- `peers` compares a loader with the same one on other ranks. `under_lightning` follows a `fit`.
"""
