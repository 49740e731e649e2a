"""One pass over a dataset or a stream: what the loader asks of workers, and what they do."""
