"""Where a batch's bytes live.

`pool` recycles large buffers. `shared` does so in a worker's shared memory, with the calls in
`libc`. `handover` pickles a batch for another process.
"""
