"""Whole schemas and their samples, drawn by Hypothesis, and a naive collate as the oracle."""
