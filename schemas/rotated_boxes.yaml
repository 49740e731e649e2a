# Aerial images, each with any number of boxes that are given by their four corners, as in DOTA.
typedata: 1
name: AerialScene
ragged:
  h w: {pad_to_multiple_of: 32}
  n: {}
fields:
  image: {type: uint8, shape: 3 h w, image_mode: RGB}
  boxes: {type: float32, shape: n 8, boxes: xyxyxyxy, within: h w, repair: true}
  labels: {type: int64, shape: n, classes: [plane, ship, vehicle], ignore_index: -100}
