"""Worker pools, and the way from the CPU to the device."""
