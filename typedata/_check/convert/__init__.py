"""Conversion: whatever a dataset gives becomes the declared type, or is refused.

`records` reads a sample as a dict, from any of the `containers` or a `torch_geometric` graph.
`converter` converts a field's numbers, with `casts`, `images` and `array_types`. `files` finds the
files that `image_files` and `audio` decode. `objects` checks Python-typed fields, and `near_types`
converts what is nearly right. A refusal is a `mismatch`, with advice from `hints` and
`shape_hints`.

`meaning` maps a source's class ids and box formats to the schema's. `many` and `tuples` hold the
samples of `many=True` and `output="tuple"`.
"""
