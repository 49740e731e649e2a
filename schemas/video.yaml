# A clip of any number of frames, which all have one size, and its label.
typedata: 1
name: Clip
ragged:
  frames: {min_length: 1, max_length: 64, truncate: right}
fields:
  video: {type: uint8, shape: frames 3 112 112, image_mode: RGB}
  label: {type: int, classes: 400}
