"""Schema files, read and written. A file never runs code."""

FORMAT_VERSION = 1
