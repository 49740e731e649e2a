# An image with any number of people, each with a box and COCO's 17 keypoints.
typedata: 1
name: Pose
ragged: [h, w, n]
fields:
  image: {type: uint8, shape: 3 h w, image_mode: RGB}
  people:
    name: Person
    along: n
    extra: ignore
    fields:
      bbox: {type: float32, shape: 4, boxes: xywh, within: h w}
      keypoints: {type: float32, shape: 17 3, points: xyv, within: h w}
