# A tokenized query, the passage that answers it, and any number of passages that do not.
typedata: 1
name: Query
ragged:
  q p: {min_length: 1, max_length: 512, truncate: right}
  k: {}
  n: {per: k, min_length: 1, max_length: 512, truncate: right}
fields:
  query: {type: int64, shape: q, min: 0}
  positive: {type: int64, shape: p, min: 0}
  negatives: {type: int64, shape: k n, min: 0}
  negative_mask: {type: bool, shape: k, mask_of: k}
