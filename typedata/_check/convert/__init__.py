"""Conversion: whatever a dataset gives becomes the declared type, or is refused."""
