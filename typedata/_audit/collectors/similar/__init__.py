"""What the collectors of duplicates and leaks need to tell which samples are alike.

`roles` says what a field holds: an id, a label, an image or a recording. `content` says how much a
value holds. `repeats` finds the samples that are equal, and `chance` says if that is a coincidence.
`images`, `texts` and `windows` each define a `Similarity`: a small sketch of a value, and a search
among sketches that never tries all pairs. `pairs` has what those searches share.
"""
