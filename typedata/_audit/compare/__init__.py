"""`compare`: what two splits share, and how they differ.

`compare` scans both splits and finds the leaks. `shifts` compares their distributions,
`blind_spots` warns of what may hide a leak, and `comparison` holds the result.
"""
