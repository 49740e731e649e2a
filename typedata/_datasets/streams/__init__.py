"""Typed streams, and how their copies in workers and on ranks share the items.

- `stream` has `TypedIterableDataset`, and `shares` deals it out under a loader that is not ours.
- `randomness` has the copies of a stream draw alike, and `checksums` shows whether they did.
- `hugging_face_streams`, `webdataset` and `torch_datapipes` know other libraries' streams.
- `wrapped_hugging_face` is what `typed` makes of a Hugging Face stream.
"""
