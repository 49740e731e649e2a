"""Where a batch's bytes live: pooled buffers, shared memory, and hand-over between processes."""
