# Images of one size, each with one label. Set the size and the classes to your data's.
typedata: 1
name: LabelledImage
fields:
  image: {type: uint8, shape: 3 224 224, image_mode: RGB}
  label: {type: int, classes: 1000}
