"""The `Batch`, and the classes that tie one to its schema."""

import copy
import copyreg
import weakref
from abc import ABCMeta
from collections.abc import Callable, Iterable, Mapping, Sequence
from numbers import Integral
from typing import TYPE_CHECKING, Any, ClassVar, Generic, Self, TypeVar

import jaxtyping
import numpy as np
import torch
from torch import Tensor

from typedata._batch import convert, geometry, transfer
from typedata._batch.display.notebook import batch_page
from typedata._batch.index import BatchIndex, DimView, lookup
from typedata._batch.memory import handover
from typedata._batch.placement import Size
from typedata._batch.relayout import Pick
from typedata._batch.selection import Selection, picked, positions_of, require_layout
from typedata._batch.unbatch import Unbatcher
from typedata._batch.unpad import unpad
from typedata._schema.errors import TypedataError
from typedata._schema.sample import FieldMapping, Sample
from typedata._schema.spec.layout import KeyPath, Layout, Record
from typedata._schema.tensor_classes.torchvision_transforms import VERDICT, after_transform
from typedata._schema.text import brief
from typedata._schema.torch_registries import register_mapping

S = TypeVar("S")
F = TypeVar("F", bound=Callable[..., object])

OVERRIDABLE_MEMBERS = frozenset({"sample_sources", "select", "split"})
"""The members of `Batch` that give way to a field of the same name."""
# Kept outside the batch, so that it is neither pickled nor copied with it.
_JAGGED_OFFSETS: dict[int, dict[str, Tensor]] = {}


class _BatchMeta(ABCMeta):
    """The metaclass of `Batch`, whose `isinstance` also binds the dims for jaxtyping."""

    def __instancecheck__(cls, value: object) -> bool:
        if not super().__instancecheck__(value):
            return False
        return getattr(cls, "_schema", None) is None or _binds_dims(value)


class _UnlessField:
    """A method that gives way to a field of its name, as `split` may well be one."""

    def __init__(self, method: Callable[..., object]) -> None:
        self.method = method

    def __get__(self, batch: FieldMapping | None, owner: type | None = None) -> object:
        if batch is not None and self.method.__name__ in batch._values:
            return batch._values[self.method.__name__]
        return self.method.__get__(batch, owner)


if TYPE_CHECKING:

    def _unless_field(method: F) -> F: ...
else:
    _unless_field = _UnlessField


class Batch(FieldMapping, Generic[S], metaclass=_BatchMeta):
    """Collated samples: a mutable mapping whose keys are attributes too.

    ```python
    batch.image            # uint8 [16, 3, H, W]
    batch.mask_of("h w")   # bool [16, H, W]
    model(**batch.to("cuda"))
    ```

    `Batch[Scene]` is the annotation for a batch of that schema. Batches come from a loader or from
    `Scene.collate`; the constructor is for trainers that rebuild one, and checks nothing.

    Args:
        values: The keys and their values, as for `dict`.
        **more: Further keys.
    """

    __module__ = "typedata"

    _schema: ClassVar[Any] = None
    _views: ClassVar[BatchIndex | None] = None
    _dims: ClassVar[dict[str, DimView]] = {}
    _counted: ClassVar[tuple[KeyPath, ...]] = ()
    _indices: Sequence[Any] | None = None
    _sources: Sequence[str | None] = ()

    def __init__(
        self, values: Mapping[str, Any] | Iterable[tuple[str, Any]] = (), /, **more: object
    ) -> None:
        object.__setattr__(self, "_values", dict(values, **more))

    def __init_subclass__(cls, *, annotation: bool = False, **kwargs: object) -> None:
        super().__init_subclass__(**kwargs)
        if cls._schema is not None and cls._views is None and not annotation:
            layout = cls._schema.__compiled__.layout.batched
            _attach(cls, BatchIndex(layout, layout.root))
        _register(cls)

    if TYPE_CHECKING:  # only the classes of `typedata codegen` know a batch's keys

        def __getattr__(self, name: str) -> Any: ...
        def __setattr__(self, name: str, value: object) -> None: ...

    else:

        def __class_getitem__(cls, schema: object) -> Any:
            if cls is Batch and isinstance(schema, type) and issubclass(schema, Sample):
                return annotation_for(schema)
            return super().__class_getitem__(schema)

    def __getitem__(self, key: object) -> Any:
        if isinstance(key, int | slice):
            raise KeyError(
                f"A Batch is read by field name, not by {key!r}. To unpack it as a tuple, pass "
                "output='tuple' to the loader; for its samples, call unbatch()."
            )
        if key in self._values:
            return self._values[key]
        if isinstance(key, str):
            found = lookup(self._values, tuple(key.split(".")))
            if found is not None:
                return found
        raise KeyError(key)

    def get(self, key: object, default: object = None) -> Any:
        """The value of a key, or `default`, as with `dict.get`.

        Args:
            key: A key of the batch.
            default: What to return if there is no such key.
        """
        return self._values.get(key, default)  # type: ignore[call-overload]

    @property
    def batch_size(self) -> Size:
        """The number of samples. `len(batch)` counts keys."""
        for path in self._counted or [(key,) for key in self._values]:
            value = lookup(self._values, path)
            if isinstance(value, list):
                return len(value)
            if isinstance(value, Tensor) and (self._counted or not self._dims):
                return value.shape[0]
        if self._indices is None:
            raise TypedataError("No key of this batch has a batch axis or lengths to count.")
        return len(self._indices)

    @property
    def sample_indices(self) -> list[Any] | None:
        """Each sample's index in its dataset, or `None` where that is not known."""
        if self._indices is None or isinstance(self._indices, list):
            return self._indices
        indices = self.__dict__["_indices"] = list(self._indices)  # a table's are an array
        return indices

    @property
    def sample_sources(self) -> list[Any] | None:
        """The name of each sample's dataset, or `None` where that is not known."""
        if "sample_sources" in self._values:  # a field wins
            return self._values["sample_sources"]
        if self._indices is None:
            return None
        return list(self._sources)

    def lengths_of(self, dim: str) -> Tensor:
        """Each sample's size on a ragged dim: int64 `[B]`, or `[B, outer]` with `per`.

        Args:
            dim: The name of a ragged dim, or a formula such as `"time//320"`.
        """
        return geometry.lengths_of(self._values, self._dims, dim)

    def mask_of(self, dims: str) -> Tensor:
        """True on data and False on padding: `"seq"` gives `[B, S]`, `"h w"` gives `[B, H, W]`.

        Args:
            dims: Names of padded dims, separated by spaces, or one that is packed to a fixed size.
                A padded dim may stand in a formula, such as `"time//320"`.
        """
        return geometry.mask(self._values, self._dims, dims)

    def offsets_of(self, dim: str) -> Tensor:
        """Where each sample starts when they are laid end to end, then the total: int32 `[B+1]`.

        On a dim that is packed to a fixed size, each stretch of padding has an entry too, so the
        offsets index the flattened rows.

        Args:
            dim: The name of a ragged dim.
        """
        view = geometry.ragged_view(self._dims, dim)
        return geometry.offsets(geometry.documents(self._values, view)).int()

    def positions_of(self, dim: str) -> Tensor:
        """Each element's position within its sample, laid out like the dim. Padding holds 0.

        On a packed dim, each stretch of padding counts from 0, as a sample does.

        Args:
            dim: The name of a ragged dim.
        """
        return geometry.positions(self._values, geometry.ragged_view(self._dims, dim))

    def segments_of(self, dim: str) -> Tensor:
        """The number of the sample that each element of a packed dim belongs to. Padding is -1.

        Args:
            dim: The name of a packed dim.
        """
        return geometry.segments(self._values, geometry.ragged_view(self._dims, dim))

    def jagged(self, name: str) -> Tensor:
        """A field with one ragged axis, as a `torch.nested` jagged tensor.

        Args:
            name: The field's name, dotted if it is in a record.
        """
        known = _JAGGED_OFFSETS.get(id(self))
        if known is None:
            known = _JAGGED_OFFSETS[id(self)] = {}
            weakref.finalize(self, _JAGGED_OFFSETS.pop, id(self))
        return convert.jagged(self._unbatcher(), name, known)

    def boxes_as(self, name: str, format: str, normalized: bool | None = None) -> Any:
        """A field's boxes in another format.

        Args:
            name: A field that is declared with `boxes`.
            format: `"xyxy"`, `"xywh"` or `"cxcywh"`. For rotated boxes, `"xywhr"`, `"cxcywhr"` or
                `"xyxyxyxy"`.
            normalized: True gives 0..1 and False pixels, by each image's own size. `None` keeps
                the declared scale.
        """
        return convert.boxes_as(self._unbatcher(), name, format, normalized)

    def unbatch(self) -> list[S]:
        """The samples again, without padding. Their tensors are views of this batch's."""
        unbatcher = self._unbatcher()
        return unbatcher.samples(unbatcher.views.record)

    def unpad(self, tensor: Tensor, shape: str) -> list[Any]:
        """A model's output, one unpadded piece a sample: `batch.unpad(logits, "time//4 _")`.

        Args:
            tensor: The output, with the batch axis first unless a dim is packed.
            shape: Its axes after the batch axis, in the schema's notation. `_` is any other axis.
        """
        return unpad(self._unbatcher(), tensor, shape)

    @_unless_field
    def select(self, which: slice | Sequence[int] | Tensor | np.ndarray) -> Self:
        """Some samples, as the batch that collating them would give, on this batch's device.

        ```python
        hard = batch.select(losses > 2)
        ```

        Args:
            which: A slice, a list or tensor of positions, or a mask with an entry for each sample.
        """
        unbatcher = self._unbatcher()
        return _gathered(
            type(self), [self], [Pick(unbatcher, positions_of(which, unbatcher.count))]
        )

    @_unless_field
    def split(self, size: int) -> list[Self]:
        """Micro-batches, each padded to its own longest sample.

        Args:
            size: The samples in each. The last may have fewer.
        """
        if not isinstance(size, Integral) or size < 1:
            raise TypedataError(f"split takes a number of samples from 1, not {size!r}.")
        unbatcher = self._unbatcher()
        parts = np.split(np.arange(unbatcher.count), range(size, unbatcher.count, size))
        return [_gathered(type(self), [self], [Pick(unbatcher, part)]) for part in parts]

    def _repr_html_(self) -> str | None:
        return batch_page(self)

    def _unbatcher(self) -> Unbatcher:
        if self._views is None:
            raise TypedataError("This batch has no schema. Make it with Schema.collate.")
        return Unbatcher(self._values, self._views, self.batch_size)

    def to(
        self,
        device: torch.device | str | int | torch.dtype | None = None,
        dtype: torch.dtype | None = None,
        non_blocking: bool | None = None,
    ) -> Self:
        """Move every tensor, and cast the floats. Python objects stay as they are.

        Args:
            device: Where to, as for `Tensor.to`. A dtype in this place is taken as `dtype`.
            dtype: A float dtype. Integers and bools keep theirs.
            non_blocking: Copy asynchronously. By default, only from pinned memory to CUDA.
        """
        if isinstance(device, torch.dtype):
            device, dtype = None, device
        moved: Self = transfer.move(self, device, dtype, non_blocking)
        return moved

    def pin_memory(self) -> Self:
        """A copy of the batch in page-locked memory, from which copies to a GPU are faster."""
        pinned: Self = transfer.pin(self)
        return pinned

    def as_dict(self) -> dict[str, Any]:
        """A plain dict of all keys, with plain dicts for nested records."""
        return {k: v.as_dict() if isinstance(v, Batch) else v for k, v in self._values.items()}

    def as_tuple(self) -> tuple[Any, ...]:
        """The declared fields, in order."""
        keys = self._views.record.spec.fields if self._views else self._values
        return tuple(self[key] for key in keys)

    def copy(self) -> Self:
        """A shallow copy."""
        return copy.copy(self)


def new_batch(
    cls: type,
    values: dict[str, Any],
    indices: Sequence[Any] | None,
    sources: Sequence[str | None] = (),
) -> Any:
    batch: Batch[Any] = object.__new__(cls)
    state = batch.__dict__
    state["_values"], state["_indices"], state["_sources"] = values, indices, sources
    return batch


def concatenated(schema: type[Sample], batches: Iterable[object]) -> Any:
    """The batch that `Schema.concat` returns. A record's batch serves as one of its own schema."""
    cls, given, picks = batch_class(schema, ()), [], []
    for batch in batches:
        if not isinstance(batch, Batch) or batch._views is None:
            wanted = f"a list of batches of {schema.__name__}"
            raise TypedataError(f"concat takes {wanted}, and this holds {brief(batch)}.")
        require_layout(batch._views, cls._views)
        count = batch.batch_size
        given.append(batch)
        picks.append(Pick(Unbatcher(batch._values, cls._views, count), np.arange(count)))
    if not given:
        raise TypedataError("concat needs at least one batch.")
    if given[0]._views is cls._views:
        cls = type(given[0])
    return _gathered(cls, given, picks)


def _gathered(cls: type, batches: Sequence[Batch[Any]], picks: Sequence[Pick]) -> Any:
    views = picks[0].batch.views
    indices: list[Any] | None = None
    sources: list[str | None] = []
    if all(batch._indices is not None for batch in batches):
        indices = picked(picks, [batch._indices or () for batch in batches])
        sources = picked(picks, [batch._sources for batch in batches])

    def new(record: Record, values: dict[str, Any]) -> Any:
        if record is views.record:
            return new_batch(cls, values, indices, sources)
        schema = views.layout.root.factory
        return new_batch(batch_class(schema, record.path), values, indices, sources)

    return Selection(views, picks, new).batch()


def annotation_for(schema: type[Sample]) -> Any:
    """The class `Batch[schema]`.

    No batch is of exactly this class, or `isinstance` would skip our check.
    """
    classes = schema.__compiled__.batch_classes
    if None not in classes:
        namespace = {"_schema": schema, "__module__": "typedata"}
        parents: list[Any] = [base for base in schema.__bases__ if hasattr(base, "__compiled__")]
        bases = list(map(annotation_for, parents))
        name = f"Batch[{schema.__name__}]"
        classes[None] = _BatchMeta(name, (*bases, Batch), namespace, annotation=True)
    return classes[None]


def batch_class(schema: type[Sample], path: KeyPath | None) -> Any:
    """The class of the batches of `schema`, or of the record at `path` inside it."""
    if path is None:
        return annotation_for(schema)
    classes = schema.__compiled__.batch_classes
    if path not in classes:
        layout: Layout = schema.__compiled__.layout.batched
        record: Record = next(record for record in layout.records if record.path == path)
        base = annotation_for(record.factory)
        cls = _BatchMeta(base.__name__, (base,), {"__module__": "typedata"}, annotation=True)
        _attach(cls, BatchIndex(layout, record))
        classes.setdefault(path, cls)
    return classes[path]


def as_class(batch: Any, cls: type) -> Any:
    """The batch as an instance of a user's subclass of `Batch`."""
    if cls.__module__ == "typedata":
        return batch
    return new_batch(
        output_class(batch._views.layout.root.factory, cls),
        batch._values,
        batch._indices,
        batch._sources,
    )


def output_class(schema: type[Sample], cls: type) -> Any:
    """A subclass of `cls`, which only names the fields, with the layout of `schema`."""
    classes = schema.__compiled__.batch_classes
    if cls not in classes:
        namespace = {"__module__": "typedata", "_output": cls}
        classes[cls] = _BatchMeta(cls.__name__, (cls,), namespace, annotation=True)
        _attach(classes[cls], batch_class(schema, ())._views)
    return classes[cls]


def _attach(cls: Any, views: BatchIndex) -> None:
    cls._views, cls._dims, cls._counted = views, views.dims, views.counted


def _binds_dims(batch: Any) -> bool:
    """Inside `jaxtyped`, tie `batch` and the schema's dims to the other arguments' sizes."""
    sizes = {name: geometry.carried_size(batch._values, view) for name, view in batch._dims.items()}
    if any(lookup(batch._values, path) is not None for path in batch._counted):
        sizes["batch"] = batch.batch_size
    known = {name: size for name, size in sizes.items() if size is not None and name.isidentifier()}
    if not known or torch.compiler.is_compiling():
        return True
    hint = jaxtyping.Shaped[Tensor, " ".join(known)]  # type: ignore[index, unused-ignore]
    return isinstance(torch.empty(list(known.values()), device="meta"), hint)  # type: ignore[misc, arg-type, unused-ignore]


def _rebuilt(cls: Any, values: dict[str, Any]) -> object:
    """What a pytree's function made of a batch. Its dtypes, sizes and leaves may be any."""
    if not torch.compiler.is_compiling() and cls._views is not None:
        record = cls._views.record
        if problems := after_transform(record.factory, values):
            lines = "\n".join(map(str, problems)).splitlines()
            raise TypedataError("\n  ".join([f"A batch of {record.spec.name} {VERDICT}", *lines]))
    return cls(values)


def _register(cls: type) -> None:
    register_mapping(cls, _rebuilt)
    handover.register(cls)


def _reduce_class(cls: Any) -> Any:
    """Reduce a class of batches for pickling.

    A generated class has no importable name, so it pickles as its schema.
    """
    if cls.__module__ != "typedata" or cls is Batch:
        return cls.__qualname__
    if cls._views is None:
        return batch_class, (cls._schema, None)
    schema = cls._views.layout.root.factory
    if hasattr(cls, "_output"):
        return output_class, (schema, cls._output)
    return batch_class, (schema, cls._views.record.path)


_register(Batch)
copyreg.pickle(_BatchMeta, _reduce_class)
