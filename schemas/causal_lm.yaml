# Padded documents for a causal language model. The ids are GPT-2's: set them to your tokenizer's.
typedata: 1
name: Document
ragged:
  seq: {min_length: 1, max_length: 1024, pad_to_multiple_of: 8}
fields:
  input_ids: {type: int64, shape: seq, classes: 50257, pad: 50256}
  attention_mask: {type: int64, shape: seq, mask_of: seq}
  labels: {type: int64, shape: seq, classes: 50257, ignore_index: -100}
