"""Checkpoints, and the proofs that a resumed run and every rank have the same data and order."""
