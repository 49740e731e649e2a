"""`Schema`, and the metaclass that keeps its four methods out of the way of field names."""

import copyreg
import linecache
import re
from abc import ABCMeta
from collections.abc import Mapping, Sequence
from typing import Any, TypeVar

from torch.utils.data._utils.collate import default_collate_fn_map

from typedata._batch.batch import Batch
from typedata._errors import DeclarationError, UnresolvedError
from typedata._frames import caller
from typedata._mapping import Sample
from typedata._memory import handover
from typedata._schema import pickling
from typedata._schema.annotations import read_fields
from typedata._schema.compiled import Compiled
from typedata._schema.declare import ragged_specs
from typedata._schema.example import make_example
from typedata._schema.variants import inherit, replaced
from typedata._spec.models import SchemaSpec, spec_of

S = TypeVar("S")
_PROBE_LINES = 500


class SchemaMeta(ABCMeta):
    __spec__: SchemaSpec
    __compiled__: Compiled
    __fingerprint__: str

    def __new__(
        mcs, name: str, bases: tuple[type, ...], namespace: dict[str, Any], **options: Any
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
        has_code = any(not key.startswith(("__", "_abc")) for key in vars(cls))
        cls.__fingerprint__ = pickling.fingerprint(
            cls.__module__,
            cls.__qualname__,
            bases,
            cls.__spec__,
            has_code or "__post_init__" in namespace,
        )
        pickling.BY_FINGERPRINT[cls.__fingerprint__] = cls
        handover.register(cls)
        return cls

    def __call__(cls, /, *values: Any, **named: Any) -> Any:
        if len(values) == 1 and callable(getattr(values[0], "keys", None)):
            return cls.validate({**values[0], **named})
        if values and named:
            raise TypeError(f"{cls.__name__}() takes its fields all by name or all in order")
        return cls.validate(values or named)

    def validate(cls: type[S], raw: Any) -> S:
        """Check a mapping, a dataclass or a tuple. Returns a sample, or raises a `SampleError`."""
        return cls.__compiled__.checker.validate(raw)  # type: ignore[attr-defined]

    def collate(cls: type[S], samples: Sequence[Any]) -> Batch[S]:
        """Check and batch samples. It works as the `collate_fn` of any loader."""
        return cls.__compiled__.collator(samples)  # type: ignore[attr-defined]

    def example(cls: type[S], /, seed: int = 0, **dim_sizes: int) -> S:
        """A valid random sample: `Scene.example(seed=1, n=0)`."""
        return make_example(cls.__compiled__.checker, seed, dim_sizes)  # type: ignore[attr-defined]

    def replace(
        cls: type[S],
        *,
        ragged: Mapping[str, Mapping[str, Any]] | None = None,
        fields: Mapping[str, Mapping[str, Any] | None] | None = None,
    ) -> type[S]:
        """A variant, for settings known only at run time. Options are merged; `None` drops a field.

        ```python
        Chat.replace(ragged={"seq": {"padding_side": "left"}}, fields={"labels": None})
        ```
        """
        try:
            variant = derive(cls, replaced(spec_of(cls), ragged or {}, fields or {}, derive))
            if not spec_of(variant).fields:
                raise DeclarationError("replace would leave no field")
            variant.__compiled__.build()
        except UnresolvedError:
            pass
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

    Class keywords: `ragged=` lists the dims that vary between samples, and `extra="ignore"` lets
    unknown keys pass. `validate`, `collate`, `example` and `replace` are called on the class.
    """

    __module__ = "typedata"

    # The metaclass builds instances and takes the keywords. These two are for type checkers.
    def __init__(self, /, *values: Any, **named: Any) -> None: ...

    def __init_subclass__(cls, *, ragged: Any = (), extra: str = "forbid") -> None:
        super().__init_subclass__()


def derive(base: Any, spec: SchemaSpec) -> Any:
    """The subclass of `base` that has `spec`. An equal one is reused, not made again."""
    key = pickling.fingerprint(__name__, spec.name, (base,), spec, False)
    cls = pickling.BY_FINGERPRINT.get(key)
    if cls is not None and cls.__bases__ == (base,) and cls.__spec__ == spec:
        return cls
    return SchemaMeta(spec.name, (base,), {"__module__": __name__, "__spec__": spec})


def _read_class(cls: Any, options: dict[str, Any]) -> SchemaSpec:
    for keyword in options.keys() - {"ragged", "extra"}:
        raise DeclarationError(
            f"unknown class keyword {keyword!r}. A schema takes ragged and extra"
        )
    bases = [spec_of(base) for base in reversed(cls.__bases__) if hasattr(base, "__compiled__")]
    fields = read_fields(cls, {key: spec for base in bases for key, spec in base.fields.items()})
    ragged = ragged_specs(options.pop("ragged", ()))
    return inherit(cls.__name__, bases, fields, ragged, options, derive)


def _line_of(error: DeclarationError, location: str) -> str:
    """The line of the field that is at fault, where the source shows it; else that of the class."""
    file, _, start = location.rpartition(":")
    if error.path[:1] == ("fields",):
        for number, line in enumerate(linecache.getlines(file)[int(start) :][:_PROBE_LINES]):
            if re.match(rf"\s+{re.escape(error.path[1])}\s*[:=]", line):
                return f"{file}:{int(start) + number + 1}"
            if re.match(r"\s*(class|def) ", line):
                break
    return location


def _stock_collate(samples: Sequence[Any], *, collate_fn_map: Any = None) -> Any:
    return type(samples[0]).collate(samples)


default_collate_fn_map[Schema] = _stock_collate
copyreg.pickle(SchemaMeta, pickling.reduce_schema)
