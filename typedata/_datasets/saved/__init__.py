"""The folder that `save_dataset` writes and `typed` opens. docs/formats.md has the format.

- `manifest` lists what the folder holds, and `checksums` covers the bytes of its files.
- `encoding` turns samples into Arrow arrays, `writer` writes those, and `folder` puts the finished
  folder in place.
- `opening` opens a folder as a table, whose values `columns` decodes.
"""
