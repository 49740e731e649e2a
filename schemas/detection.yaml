# Images of any size, each with any number of boxes in pixels.
typedata: 1
name: Scene
ragged:
  h: {pad_to_multiple_of: 32}
  w: {pad_to_multiple_of: 32}
  n: {}
fields:
  image: {type: uint8, shape: 3 h w, image_mode: RGB}
  boxes: {type: float32, shape: n 4, boxes: xyxy, within: h w}
  labels: {type: int64, shape: n, classes: 20, ignore_index: -100}
  image_id: int
  path: {type: str, optional: true}
