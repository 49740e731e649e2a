# One image's COCO instance annotations, with its list of objects just as the JSON file has it.
typedata: 1
name: CocoImage
ragged: [n]
extra: ignore
fields:
  image_id: {type: int, source: id}
  file_name: str
  height: {type: int, min: 1}
  width: {type: int, min: 1}
  objects:
    name: CocoObject
    along: n
    ignore: [image_id]
    fields:
      id: {type: int, doc: Those of crowds are beyond int32.}
      bbox: {type: float32, shape: 4, boxes: xywh}
      category_id: {type: int, min: 1, max: 90}
      area: {type: float, min: 0}
      iscrowd: bool
      segmentation: {type: "list[list[float]] | dict", doc: "Polygons, or a crowd's run lengths."}
