# A tokenized chat with any number of images, each of its own size.
typedata: 1
name: VisionChat
ragged:
  seq: {min_length: 1, max_length: 4096}
  n: {max_length: 8}
  h w: {per: n, min_length: 1}
fields:
  input_ids: {type: int64, shape: seq, min: 0}
  labels: {type: int64, shape: seq, ignore_index: -100, min_labels: 1}
  images: {type: uint8, shape: n 3 h w, image_mode: RGB}
  attention_mask: {type: int64, shape: seq, mask_of: seq}
  pixel_mask: {type: bool, shape: n h w, mask_of: n h w}
