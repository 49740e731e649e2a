"""Schema files, read and written. A file never runs code.

`document` parses YAML or JSON into plain data, `load` makes a `Schema` class of that, and `dump`
writes a class as a file.
"""

FORMAT_VERSION = 1
