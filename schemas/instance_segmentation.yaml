# Padded images, and a list of one dict of targets an image, as DETR-style models want.
typedata: 1
name: SegmentedScene
ragged: [h, w]
fields:
  image: {type: uint8, shape: 3 h w, image_mode: RGB}
  pixel_mask: {type: bool, shape: h w, mask_of: h w}
  targets:
    name: Targets
    collate: list
    ragged: [n]
    fields:
      boxes: {type: float32, shape: n 4, boxes: xyxy, within: h w}
      labels: {type: int64, shape: n, classes: 91}
      masks: {type: bool, shape: n h w, collate: pad}
