"""Speed, as ratios to peers in one interleaved run. See docs/performance.md."""
