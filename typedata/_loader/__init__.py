"""The loader. Correctness lives in dataset, collate and sampler; it adds speed and policy."""
