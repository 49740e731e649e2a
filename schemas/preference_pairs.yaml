# Two answers to one prompt. Each record owns its seq, so each is padded to its own longest.
typedata: 1
name: Preference
fields:
  chosen: &answer
    name: Answer
    ragged:
      seq: {min_length: 1, max_length: 1024}
    fields:
      input_ids: {type: int64, shape: seq, classes: 50257, pad: 50256}
      attention_mask: {type: int64, shape: seq, mask_of: seq}
      labels: {type: int64, shape: seq, classes: 50257, ignore_index: -100}
  rejected: *answer
  margin: {type: float, default: 0.0}
