"""`compare`: what two splits share, and how they differ.

`criteria` says which fields make two samples the same, and `splits` scans both by those. `leaks`
matches them, `shifts` compares their distributions, and `blind_spots` warns of what may hide a
leak. `comparison` holds the result. `every_split` checks and compares all splits of a path.
"""
