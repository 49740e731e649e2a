"""Samples that fit the schema, and are unlike all the others.

`numbers`, `dates`, `lengths` and `texts` have collectors that note a little of every sample.
`scalars` and `arrays` judge the numbers, of which `extremes` takes the least and the greatest.
`outliers`, `sentinels` and `misspellings` say what counts as odd.
"""
