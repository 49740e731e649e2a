"""The command line.

`commands` defines it, `target` loads the dataset that a command names, and `terminal` prints the
results. `tools` has the work on schema files.
"""

from typedata._cli.commands import main

__all__ = ["main"]
