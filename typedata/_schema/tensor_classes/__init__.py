"""Other libraries' subclasses of `Tensor`, which a field declares with `array_type`."""

from typedata._schema.tensor_classes import monai, torchvision
from typedata._schema.tensor_classes.array_type import ArrayType

ARRAY_TYPES: dict[str, ArrayType] = {
    each.name: each for each in (*torchvision.ARRAY_TYPES, *monai.ARRAY_TYPES)
}
