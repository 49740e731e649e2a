"""How torch's profiler learns that a program waits for data."""

import torch

LOADER_LABEL = "enumerate(DataLoader)#TypedLoader.__next__"
"""Trace viewers find the time spent on data by the part up to `#`."""

is_profiling = torch._C._autograd._profiler_enabled
"""Far cheaper than entering a label that nobody records."""
