"""The audit: `check`, `compare` and `infer_schema`, which read a whole dataset.

`check` opens a `reader`, takes the schema from `choice`, and runs a `scan`. `parallel` deals its
tasks to workers and ranks. In each task the `scanner` names the bad samples, and shows the good
ones to the `collectors`, whose base classes are in `collector`. `totals` merges the results into a
`report`, whose warnings `ranking` orders. A `ledger` keeps a collector's numbers out of memory.

`compare` scans two splits, and `infer` finds a schema. `fingerprints` hashes samples, and
`held_objects` finds a dataset's generators and open files.
"""
