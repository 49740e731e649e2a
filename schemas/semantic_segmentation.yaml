# An image and a class for each of its pixels. 255 marks a pixel that has none, and padding.
typedata: 1
name: Segmented
ragged:
  h w: {min_length: 1, pad_to_multiple_of: 32}
fields:
  image: {type: uint8, shape: 3 h w, image_mode: RGB}
  mask: {type: int64, shape: h w, image_mode: P, classes: 21, ignore_index: 255}
