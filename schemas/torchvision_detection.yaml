# What torchvision's detection models and v2 transforms take: lists of images and of targets.
typedata: 1
name: Detection
ragged: [h, w]
fields:
  image: {type: float32, shape: 3 h w, array_type: Image, min: 0, max: 1, collate: list}
  target:
    name: Target
    collate: list
    ragged: [n]
    extra: ignore
    fields:
      boxes: {type: float32, shape: n 4, array_type: BoundingBoxes, boxes: xyxy, within: h w}
      labels: {type: int64, shape: n, min: 1, classes: 91, doc: 0 is the background.}
