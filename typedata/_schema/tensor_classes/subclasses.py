"""Subclasses of `Tensor` that are a plain tensor with some attributes, as most libraries' are.

We work on the plain tensor, and give the result the class and the attributes again.
"""

import copy
import pickle
from collections.abc import Mapping
from typing import Any

import cloudpickle
from torch import Tensor, nn


def is_subclassed(value: object) -> bool:
    """Whether `value` is a subclass of `Tensor` that has a plain form.

    One that dispatches for itself, such as a jagged tensor, has none.
    """
    return (
        type(value) is not Tensor
        and isinstance(value, Tensor)
        and type(value).__torch_dispatch__ is Tensor.__torch_dispatch__
        and not isinstance(value, nn.Parameter)
    )


def plain(tensor: Tensor) -> Tensor:
    if is_subclassed(tensor):
        return tensor.as_subclass(Tensor)
    return tensor


def with_class_of(original: object, tensor: Any) -> Any:
    """`tensor` as the subclass that `original` is, if any, with attributes of its own."""
    if not is_subclassed(original):
        return tensor
    # A transform appends to a history in place, and a dataset's cached tensor must not see that.
    attributes = {
        name: copy.copy(value) if isinstance(value, list | dict) else value
        for name, value in vars(original).items()
    }
    return _as_class(tensor, type(original), attributes)


def _as_class(tensor: Tensor, cls: type[Any], attributes: Mapping[str, object]) -> Tensor:
    result = tensor.as_subclass(cls)
    vars(result).update(attributes)
    return result


def reduce_subclassed(tensor: Tensor) -> tuple[Any, ...]:
    """Reduce a subclass to its plain tensor, for a pickler that has a fast way for those."""
    try:
        pickled_class = pickle.dumps(type(tensor))
    except (pickle.PicklingError, AttributeError):  # it was defined in a function
        pickled_class = cloudpickle.dumps(type(tensor))
    return _restore, (plain(tensor), pickled_class, vars(tensor))


def _restore(tensor: Tensor, pickled_class: bytes, attributes: Mapping[str, object]) -> Tensor:
    return _as_class(tensor, pickle.loads(pickled_class), attributes)
