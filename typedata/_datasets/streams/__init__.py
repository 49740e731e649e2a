"""Typed streams, and how their copies in workers and on ranks share the items.

- `stream` has `TypedIterableDataset`, and `shares` deals it out under a loader that is not ours.
- `randomness` has the copies of a stream draw alike, and `checksums` shows whether they did.
- `hugging_face_streams`, `litdata`, `webdataset` and `torch_datapipes` know other libraries.
- `wrapped_hugging_face` and `wrapped_litdata` are what `typed` makes of the first two's streams.
"""
