"""What a scan found, for the terminal, as JSON and as a page.

`report` has the `Report`, whose base in `outcome` also serves `compare`. It holds the errors in
`bad_samples` and the figures in `summary`. `page` writes the HTML, with `_batch.display`.
"""
