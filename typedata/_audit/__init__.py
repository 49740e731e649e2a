"""Whole datasets and schema files: check, infer, compare, describe and generate code."""
