"""`compare`: what two splits share, and how they differ."""
