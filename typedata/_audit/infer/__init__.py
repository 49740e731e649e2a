"""Inference: the schema that most samples of a dataset follow."""
