"""Which samples make which batch of an epoch, and which rank takes it."""
