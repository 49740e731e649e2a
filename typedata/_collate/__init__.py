"""Collation: size the batch from its dims, then write each field into place."""
