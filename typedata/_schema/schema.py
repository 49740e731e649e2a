"""`Schema`, and the metaclass that keeps its methods out of the way of field names."""

import copyreg
import linecache
import re
from abc import ABCMeta
from collections.abc import Iterable, Mapping, Sequence
from typing import TYPE_CHECKING, Any, Literal, TypeVar

from typedata._batch.batch import Batch, concatenated
from typedata._batch.display.notebook import sample_page
from typedata._batch.memory import handover
from typedata._check.example import make_example
from typedata._collate.compiled import Compiled
from typedata._schema import pickling
from typedata._schema.annotations import read_fields
from typedata._schema.call_stack import caller
from typedata._schema.declare import Ragged, ragged_specs
from typedata._schema.errors import DeclarationError, UnresolvedError
from typedata._schema.sample import Sample
from typedata._schema.spec.models import SchemaSpec, spec_of
from typedata._schema.text import printable
from typedata._schema.torch_registries import register_collate
from typedata._schema.variants import inherit, replaced

S = TypeVar("S")
_METHODS = ("collate", "concat", "example", "replace", "validate")
_CLASS_KEYWORDS = ("ragged", "extra", "require")
_LINES_SEARCHED = 500


class SchemaMeta(ABCMeta):
    """The metaclass of `Schema`. Its methods live here, so that a field may be named `example`."""

    __spec__: SchemaSpec
    __compiled__: Compiled
    __fingerprint__: str

    def __new__(
        mcs, name: str, bases: tuple[type, ...], namespace: dict[str, Any], **options: object
    ) -> "SchemaMeta":
        cls = super().__new__(mcs, name, bases, namespace)
        if not any(isinstance(base, SchemaMeta) for base in bases):
            return cls  # Schema itself
        location = caller()
        cls.__compiled__ = Compiled(cls, location)
        try:
            if "__spec__" not in namespace:
                cls.__spec__ = _read_class(cls, options)
                if cls.__spec__.fields:
                    cls.__compiled__.build()
        except UnresolvedError as error:
            # A record may name its parent's dims. Used alone, it raises then.
            cls.__compiled__.location = _line_of(error, location)
        except DeclarationError as error:
            raise error.at(_line_of(error, location)) from None
        cls.__fingerprint__ = pickling.fingerprint(
            cls.__module__, cls.__qualname__, bases, cls.__spec__, has_code=_has_code(cls)
        )
        pickling.BY_FINGERPRINT[cls.__fingerprint__] = cls
        handover.register(cls)
        return cls

    def __repr__(cls) -> str:
        if not hasattr(cls, "__spec__"):  # Schema itself
            return super().__repr__()
        fields = [
            f"{key}: {spec.notation}{' | None' if spec.optional else ''}"
            for key, spec in cls.__spec__.fields.items()
        ]
        return printable(f"<schema {cls.__name__}({', '.join(fields)})>")

    def __dir__(cls) -> list[str]:
        return sorted({*super().__dir__(), *_METHODS})

    def __call__(cls, /, *values: Any, **named: object) -> Any:
        if len(values) == 1 and callable(getattr(values[0], "keys", None)):
            return cls.validate({**values[0], **named})
        if values and named:
            raise TypeError(f"{cls.__name__}() takes its fields all by name or all in order")
        return cls.validate(values or named)

    def validate(cls: type[S], raw: object) -> S:
        """Check one sample, and convert its values to the declared types.

        ```python
        sample = Scene.validate({"image": image, "boxes": [[0, 0, 5, 5]], "image_id": 7})
        sample.boxes  # float32[1, 4]
        ```

        Args:
            raw: A mapping, a dataclass, or a tuple of the fields in order. It is not changed.

        Raises:
            SampleError: It says which fields are wrong, what was due and what came.
        """
        return cls.__compiled__.checker.validate(raw)  # type: ignore[attr-defined]

    def collate(cls: type[S], samples: Sequence[Any]) -> Batch[S]:
        """Check samples and batch them: stacked, padded or packed, as their dims say.

        ```python
        batch = Scene.collate([first, second])
        batch.boxes, batch.n_lengths  # float32[2, n, 4], int64[2]
        loader = DataLoader(dataset, batch_size=8, collate_fn=Scene.collate)
        ```

        Args:
            samples: Checked samples, or anything that `validate` takes.

        Raises:
            SampleError: For a bad sample, or one whose size does not go with the others'.
        """
        return cls.__compiled__.collator(samples)  # type: ignore[attr-defined]

    def concat(cls: type[S], batches: Iterable[Batch[S]]) -> Batch[S]:
        """One batch of all the samples of several, padded or packed anew, on their device.

        ```python
        both = Chat.concat([batch.chosen, batch.rejected])
        ```

        Args:
            batches: Batches of this schema. Those of a record that has it will do.
        """
        return concatenated(cls, batches)  # type: ignore[arg-type]

    def example(cls: type[S], /, seed: int = 0, **dim_sizes: int) -> S:
        """A valid random sample, for testing a model without data.

        ```python
        empty = Scene.example(seed=1, n=0)
        batch = Scene.collate([Scene.example(seed) for seed in range(4)])
        ```

        Args:
            seed: The same seed gives the same sample.
            **dim_sizes: The size of each dim that is named. Other sizes are drawn.
        """
        return make_example(cls.__compiled__.checker, seed, dim_sizes)  # type: ignore[attr-defined]

    def replace(
        cls: type[S],
        *,
        ragged: Mapping[str, Mapping[str, Any]] | None = None,
        fields: Mapping[str, Mapping[str, Any] | None] | None = None,
        require: str | Sequence[str] | None = None,
    ) -> type[S]:
        """A subclass with other options, for settings that are known only at run time.

        ```python
        Prompt = Chat.replace(ragged={"seq": {"padding_side": "left"}}, fields={"labels": None})
        ```

        Options are merged into those declared. A dotted name reaches into a nested record.

        Args:
            ragged: Options of `Ragged`, by dim. A dim that was not ragged becomes so.
            fields: Options of `field`, by field. `None` drops the field, and its key is ignored.
            require: Comparisons in place of the declared ones. An empty list leaves none.
        """
        try:
            spec = replaced(spec_of(cls), ragged or {}, fields or {}, derive)
            variant = derive(cls, spec if require is None else spec.merged({"require": require}))
            if not spec_of(variant).fields:
                raise DeclarationError("replace would leave no field")
            variant.__compiled__.build()
        except UnresolvedError:
            pass  # as for a class: it may yet be nested in a record that has the dim
        except DeclarationError as error:
            raise error.at(caller()) from None
        return variant


class Schema(Sample, metaclass=SchemaMeta):
    """What one sample is. An instance is a checked sample: a mapping with attribute access.

    ```python
    class Scene(Schema, ragged="h w n"):
        image: UInt8[Tensor, "3 h w"]
        boxes: Float32[Tensor, "n 4"] = field(boxes="xyxy", within="h w")
        image_id: int
    ```

    `validate`, `collate`, `concat`, `example` and `replace` are called on the class. Calling the
    class itself is short for `validate`: `Scene(image=image, boxes=boxes, image_id=7)`.

    Args:
        ragged: A class keyword. The dims that vary between samples, and are padded: a string of
            names, a `Ragged` with options, or a list of both.
        extra: A class keyword. `"ignore"` lets a sample have keys that are no fields. With
            `"forbid"`, which is the default, they are errors.
        require: A class keyword. A comparison that each sample must meet after truncation, such as
            `"tokens <= time//320"`, or a list of them. It may name dims, `int` fields, and the
            `len()` of a text or a list.
        *values: A sample's fields in order, or one mapping.
        **named: A sample's fields by name.
    """

    __module__ = "typedata"

    # The metaclass builds instances and takes the keywords. These two are for type checkers.
    def __init__(self, /, *values: object, **named: object) -> None: ...

    def __init_subclass__(
        cls,
        *,
        ragged: str | Ragged | Sequence[str | Ragged] = (),
        extra: Literal["forbid", "ignore"] = "forbid",
        require: str | Sequence[str] = (),
    ) -> None:
        super().__init_subclass__()

    def _repr_html_(self) -> str | None:
        return sample_page(self)


if TYPE_CHECKING:

    class RuntimeSchema(Schema):
        """A schema that is made at run time, whose fields no type checker can know."""

        def __getattr__(self, name: str) -> Any: ...
        def __setattr__(self, name: str, value: object) -> None: ...

else:
    RuntimeSchema = Schema


def derive(base: type, spec: SchemaSpec) -> Any:
    """The subclass of `base` that has `spec`. An equal one is reused, not made again."""
    key = pickling.fingerprint(__name__, spec.name, (base,), spec, has_code=False)
    cls = pickling.BY_FINGERPRINT.get(key)
    if cls is not None and cls.__bases__ == (base,) and cls.__spec__ == spec:
        return cls
    return SchemaMeta(spec.name, (base,), {"__module__": __name__, "__spec__": spec})


def _has_code(cls: type) -> bool:
    """Whether the class body holds more than fields."""
    return any(key == "__post_init__" or not key.startswith(("__", "_abc")) for key in vars(cls))


def _read_class(cls: type, options: dict[str, Any]) -> SchemaSpec:
    for keyword in options:
        if keyword not in _CLASS_KEYWORDS:
            message = f"unknown class keyword {keyword!r}. A schema takes ragged, extra and require"
            raise DeclarationError(message)
    bases = [spec_of(base) for base in reversed(cls.__bases__) if hasattr(base, "__compiled__")]
    inherited = {key: spec for base in bases for key, spec in base.fields.items()}
    fields = read_fields(cls, inherited)
    ragged = ragged_specs(options.pop("ragged", ()))
    return inherit(cls.__name__, bases, fields, ragged, options, derive)


def _line_of(error: DeclarationError, location: str) -> str:
    """The line of the field that is at fault, where the source shows it; else that of the class."""
    if error.path[:1] != ("fields",):
        return location
    file, _, class_line = location.rpartition(":")
    start = int(class_line)
    body = linecache.getlines(file)[start : start + _LINES_SEARCHED]
    for number, line in enumerate(body, start + 1):
        if re.match(rf"\s+{re.escape(error.path[1])}\s*[:=]", line):
            return f"{file}:{number}"
        if re.match(r"\s*(class|def) ", line):
            break
    return location


register_collate(Schema, lambda samples: type(samples[0]).collate(samples))
copyreg.pickle(SchemaMeta, pickling.reduce_schema)
