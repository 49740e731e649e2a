# A patch of a scan with its mask, as MONAI's crops give them. Each keeps its affine.
typedata: 1
name: Patch
extra: ignore
fields:
  image: {type: float32, shape: 1 x y z, array_type: MetaTensor}
  label: {type: int64, shape: 1 x y z, array_type: MetaTensor, classes: 2, cast: true}
