# A tokenizer's output with one tag a token. The batch has just the keys that model(**batch) wants.
typedata: 1
name: TaggedTokens
ragged:
  seq: {max_length: 512, pad_to_multiple_of: 8}
fields:
  input_ids: {type: int64, shape: seq, min: 0, pad: 0}
  attention_mask: {type: int64, shape: seq, mask_of: seq}
  labels:
    type: int64
    shape: seq
    classes: [O, B-PER, I-PER, B-ORG, I-ORG, B-LOC, I-LOC, B-MISC, I-MISC]
    ignore_index: -100
