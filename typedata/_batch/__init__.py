"""The `Batch`. Its keys hold all that its methods need, since trainers rebuild it from them."""
