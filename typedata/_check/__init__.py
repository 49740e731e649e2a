"""Judging one sample.

`checker` tries the `generated` code, which passes a good sample quickly, and leaves any other to
the `diagnosis`. Both work from the `plan`: each field's conversion (`convert`) and its `rules`, and
`provided` for a computed field that a sample has already. `example` makes valid random samples, and
`arrays` has the helpers for torch and numpy.
"""
