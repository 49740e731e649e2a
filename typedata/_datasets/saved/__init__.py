"""The folder that `save_dataset` writes and `typed` opens. docs/tables.md has the format."""
