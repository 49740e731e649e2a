"""From rows to a batch.

`collator` is the way in. `screening` reads rows into `columns` and checks them, `conflicts` finds
the samples that do not fit the others, `shapes` sizes the batch, and `writers` fill it. The
`kernel` checks and copies most numeric fields, and `direct` leads plain batches straight to it.
`compiled` keeps all this for one schema.
"""
