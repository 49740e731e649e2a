"""One pass over a dataset or a stream: what the loader asks of workers, and what they do.

- `base` has what all passes share, and `error_policy` says what becomes of bad samples.
- `map_pass` sends out batches of keys, which `fetch` reads, checks and collates in a worker.
- `stream_pass` asks for windows of a stream, whose batches `stream_reader` makes in a worker.
- `stream_cursor` is that worker's place in the stream, and `stream_copies` rewinds a stream that
  has a state of its own.
- `reproducible` seeds each read and each batch.
"""
