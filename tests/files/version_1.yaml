# Every option of format version 1. Later releases must read this file as it stands: do not edit it.
typedata: 1
name: Everything
doc: One of each.
extends: version_1_base.json
extra: ignore
ignore: [legacy]
ragged:
  h w: {pad_to_multiple_of: 4}
  n: {}
  seq: {min_length: 1, max_length: 3, truncate: left, padding_side: left, pad_to: [2, 4]}
  words: {}
  letters: {per: words}
  nodes: {pack: true}
  row: {pack: row, lengths: false}
fields:
  dropped: null
  image: {type: uint8, shape: 3 h w, image_mode: RGB, doc: Channels first.}
  boxes: {type: float32, shape: [n, 4], boxes: xywh, within: h w, repair: true}
  crop: {type: float64, shape: 4, boxes: cxcywh, normalized: true}
  ids: {type: int32, shape: seq, classes: 10, pad: 11}
  mask: {type: bool, shape: seq, mask_of: seq}
  count: {type: int16, shape: "", lengths_of: n}
  spelling: {type: int64, shape: words letters, classes: [a, b], ignore_index: -1}
  parents: {type: int64, shape: nodes, index_into: nodes}
  packed: {type: int64, shape: row, ignore_index: -100, ignore_first: true}
  positions: {type: int64, shape: row, positions_of: row}
  score: {type: float, shape: seq+1, min: -1, max: 1.5, finite: false, cast: true, pad: -.inf}
  weight: {type: float, default: 0.5}
  split: Literal['train', 'test']
  note: {type: "list[str]", optional: true}
  target:
    name: Target
    collate: list
    ragged: [k]
    fields:
      masks: {type: bool, shape: k h w, collate: pad}
