# One image's COCO instance annotations, without the pixels. Each object has any number of polygons.
typedata: 1
name: CocoAnnotations
ragged:
  n: {}
  polygons: {per: n}
  points: {per: polygons, min_length: 3}
fields:
  image_id: int
  file_name: str
  height: {type: int, min: 1}
  width: {type: int, min: 1}
  boxes: {type: float32, shape: n 4, boxes: xywh}
  category_ids: {type: int64, shape: n, min: 1, max: 90}
  annotation_ids: {type: int64, shape: n, doc: Those of crowds are beyond int32.}
  areas: {type: float32, shape: n, min: 0}
  is_crowd: bool[n]
  outlines: {type: float32, shape: n polygons points 2, doc: A crowd has no polygons.}
