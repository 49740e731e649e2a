"""What a schema declares, and what follows from it. Nothing here imports torch.

`models` holds the declaration, whose text `dtypes`, `shapes` and `pytypes` parse. `resolve` turns
it into the classes in `layout`, with `lists` for lists of records and of views. `combinations`
refuses what cannot be batched.
"""
