"""Exclude files, which list the samples that a dataset is to be read without.

- `file` reads and writes the format.
- `leaves` finds the datasets inside a `Subset`, a `ConcatDataset` or a typed wrapper. An entry
  names a row of such a leaf, so it means the same sample however the leaf is wrapped.
- `places` makes the entry for a row, and finds an entry's row again, or refuses.
- `exclusion` joins these: from a file to the indices that stay, and from indices to a file.
"""
