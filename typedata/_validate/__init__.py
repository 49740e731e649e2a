"""Checking one sample: a generated check says yes or no, and a plain one explains a no."""
