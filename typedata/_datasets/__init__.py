"""Typed datasets and streams, and the way from their keys to rows or columns.

- `dataset` has `TypedDataset`, and `streams` has `TypedIterableDataset`. They share `base`,
  `options` and `epoch`, and the loader knows them through `protocols`.
- `typed` wraps what exists already, in a class from `wrappers` or `wrapped_table`. `meaning` keeps
  its class ids and boxes right, and `mistaken` refuses what only looks like a dataset.
- `sources` reads any dataset by key, `tables` reads by column, and `saved` is the format of
  `save_dataset`. `composites` maps the indices of a `Subset` or a `ConcatDataset` for them.
- `layouts` finds the splits of a path, and reads folders of images or audio, COCO, YOLO and VOC.
- `excluding` reads and writes exclude files.
- `identity` tells one dataset from another, by the lists and files that `holdings` finds.
- `transform_seeds` seeds the transforms that `reachable` finds.
- `unmoved_annotations` catches a transform that moves an image without its mask or boxes.
- `hugging_face` has what we know of `datasets`, and `migrations` covers older stored formats.
"""
