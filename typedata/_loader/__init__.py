"""`TypedLoader` and `save_dataset`, from the outside in.

- `loader` is the `DataLoader` that users see. It takes `arguments`, and reads a `config` from them
  for each pass.
- `iterator` is a pass as the user's loop sees it.
- `runner` keeps what lasts between passes: epochs, seeds and persistent workers. `map_runner` and
  `stream_runner` begin the passes over a map-style dataset and over a stream.
- `order` plans an epoch's batches, `passes` has workers make them, and `resuming` saves and
  verifies how far a pass has come.
- `combined` reads a sum of streams and a `StackDataset`.
- `rebuilt_loaders` and `lightning` cover what other libraries do to a loader.
- `save` has `save_dataset`, which reads through a loader.
"""
