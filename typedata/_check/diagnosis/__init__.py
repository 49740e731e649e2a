"""The slow check of one sample, which finds and words every problem, and truncates and repairs."""
