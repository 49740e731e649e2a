"""The command line."""

from typedata._cli.commands import main

__all__ = ["main"]
