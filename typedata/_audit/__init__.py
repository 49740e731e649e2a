"""The audit: read a whole dataset, and report all that is wrong with it."""
