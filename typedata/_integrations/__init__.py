"""Trainers and export. No library of theirs is imported before the user has imported it.

- `trainer` has `typed_trainer`, for Hugging Face's trainers.
- `deploy` has `flat_module`, for tracing and export.
"""
