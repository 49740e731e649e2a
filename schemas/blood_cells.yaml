# The BCCD blood cell images, in Pascal VOC format: detection, with classes given by name.
typedata: 1
name: BloodSmear
extends: detection.yaml
fields:
  labels: {type: int64, shape: n, classes: [RBC, WBC, Platelets], ignore_index: -100}
  image_id: str
  path: null
