# Documents laid end to end in one row, with no padding. Positions restart at each document.
typedata: 1
name: PackedDocument
ragged:
  seq: {min_length: 1, max_length: 1024, pack: row, lengths: false}
fields:
  input_ids: {type: int64, shape: seq, classes: 50257}
  labels: {type: int64, shape: seq, classes: 50257, ignore_index: -100, ignore_first: true}
  position_ids: {type: int64, shape: seq, positions_of: seq}
