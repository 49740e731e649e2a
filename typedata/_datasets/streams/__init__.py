"""Typed streams, and how their copies in workers and on ranks share the items."""
