"""Other libraries' subclasses of `Tensor`, which a field declares with `array_type`.

`array_type` says what must be known of such a class, and `torchvision` and `monai` supply it.
`subclasses` keeps any subclass through our operations, and `torchvision_transforms` finds fields
that a transform has left behind.
"""

from typedata._schema.tensor_classes import monai, torchvision
from typedata._schema.tensor_classes.array_type import ArrayType

ARRAY_TYPES: dict[str, ArrayType] = {
    each.name: each for each in (*torchvision.ARRAY_TYPES, *monai.ARRAY_TYPES)
}
