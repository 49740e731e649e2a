"""Declaring a schema, and resolving it into the layout that all other packages work from.

`schema` has the `Schema` class, whose instances are the mappings in `sample`. `annotations` reads a
class body, with the options in `declare`, into the models in `spec`, and `files` does so for YAML
and JSON. `variants` derives one spec from another, and `pickling` sends a class to a worker.

The rest serves every package: `errors`, `text` and `adjustments` for messages, `tensor_classes`,
`libraries` and `torch_registries` for other libraries, and `call_stack` for the user's frames.
"""
