"""What a schema declares, and what follows from it. Nothing here imports torch."""
