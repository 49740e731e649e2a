"""A writer for each kind of field, from its column to its value in the batch."""
