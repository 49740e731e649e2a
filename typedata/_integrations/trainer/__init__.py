"""`typed_trainer`: a Hugging Face trainer that reads through our loaders.

- `typed_trainer` makes the trainer's subclass, and the loaders that it uses.
- `transformers` has the methods of `Trainer` that the subclass overrides.
- `evaluation` has the loaders of `evaluate` and `predict`.
- `packed_models` tests whether a model keeps packed documents apart.
"""
