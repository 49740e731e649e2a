"""Using a batch, and where each sample lies in it.

`batch` has the `Batch`. Its keys hold all that its methods need, since trainers rebuild it from
them. `placement` says where a sample lies in a tensor, `index` under which key a dim's lengths are,
and `geometry` makes masks and offsets from these.

The methods' work is done in `unbatch`, `unpad`, `convert`, `transfer` and `selection`, which
gathers each tensor with `relayout`. `labels` counts what a loss will see, `display` draws
samples, and `memory` holds the bytes.
"""
