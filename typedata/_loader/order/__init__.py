"""Which samples make which batch of an epoch, and which rank takes it.

- `epochs` decides which epoch a pass is.
- `samplers` draws that epoch's keys.
- `plans` cuts the keys into batches, and deals them to the ranks.
- `buckets` makes batches of like size, from the sizes that `lengths` finds.
- `packing` makes batches of full rows, which `best_fit` fills.
"""
