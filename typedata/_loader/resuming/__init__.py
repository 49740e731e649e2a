"""Checkpoints, and the proofs that a resumed run and every rank have the same data and order.

- `progress` is how far a pass has come, and `checkpoints` stores that as plain data.
- `keys_checksum` proves the order of a map-style dataset, and `stream_proofs` that of a stream.
- `resizing` goes on with another number of ranks, or another batch size.
- `peers` compares a loader with the same one on the other ranks.
- `under_lightning` saves and resumes during Lightning's `fit`.
"""
