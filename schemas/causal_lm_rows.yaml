# Documents packed in rows of 4,096, with the offsets that FlashAttention takes.
typedata: 1
name: DocumentInRow
ragged:
  seq: {min_length: 2, pack: row, pad_to: 4096}
fields:
  input_ids: {type: int64, shape: seq, classes: 50257, pad: 50256}
  labels: {type: int64, shape: seq, ignore_index: -100, ignore_first: true, min_labels: 1}
  position_ids: {type: int64, shape: seq, positions_of: seq}
  seq_idx: {type: int32, shape: seq, segments_of: seq}
  cu_seq_lens_q: {type: int32, shape: _, offsets_of: seq}
  cu_seq_lens_k: {type: int32, shape: _, offsets_of: seq}
  max_length_q: {type: int, max_length_of: seq}
  max_length_k: {type: int, max_length_of: seq}
