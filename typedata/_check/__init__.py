"""Judging one sample.

`checker` tries the `generated` code, which passes a good sample quickly, and leaves any other to
the `diagnosis`. Both work from the `plan`: each field's conversion (`convert`) and its `rules`.
"""
