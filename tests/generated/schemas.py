"""Draws a schema in plain terms that share no code with the package, and declares it as a class."""

import types
from dataclasses import dataclass, field, replace
from typing import Literal

import jaxtyping
from hypothesis import strategies as st
from torch import Tensor

import typedata

NOTATION = {
    name.lower(): getattr(jaxtyping, name)
    for name in [
        *["Int64", "Float32", "UInt8", "Bool", "Int32", "Int16", "Int8", "UInt16", "UInt32"],
        *["UInt64", "Float64", "Float16", "BFloat16", "Complex64", "Complex128"],
    ]
}
FAMILIES = {"Float": "float32 float64 bfloat16", "Int": "int64 int16", "Shaped": "float32 bool"}
FORMULAS = {"{}+1": lambda n: n + 1, "2*{}": lambda n: 2 * n, "{}//2": lambda n: n // 2}
SCALARS = {int: "int64", float: "float32", bool: "bool"}
OBJECTS = {str: ["", "no", "é\n"], list[str]: [[], ["a", "b"]], Literal["a", 1]: ["a", 1]}
COORDINATES = {
    **dict.fromkeys(["xyxy", "xywh", "cxcywh"], ("boxes", 4)),
    "cxcywhr": ("boxes", 5),
    "xyxyxyxy": ("boxes", 8),
    "xy": ("points", 2),
    "xyv": ("points", 3),
}
FIXED_SIZES = [
    {"pack": "row", "pad_to": 8},
    {"pack": "row", "pad_to": 8},
    {"pack": "row", "pad_to_multiple_of": 3},
    {"pack": True, "pad_to_multiple_of": 3},
    {"pack": True, "pad_to": [4, 8, 80]},
]
CLASS_NAMES = ["no", "1", "null"]


@dataclass(eq=False)
class Dim:
    name: str
    owner: tuple = ()
    options: dict | None = None
    """`None` if the dim is not ragged."""
    outer: "Dim | None" = None
    sure: bool = False
    """Whether a required field gives its size."""
    repairable: bool = False

    def option(self, name):
        return (self.options or {}).get(name)

    @property
    def chain(self):
        return [*self.outer.chain, self] if self.outer else [self]

    @property
    def fixed(self):
        """Whether it is packed to a fixed size."""
        return self.option("pack") and (self.option("pad_to") or self.option("pad_to_multiple_of"))

    @property
    def in_rows(self):
        return self.option("pack") == "row" and self.option("pad_to")

    @property
    def longest(self):
        return self.option("max_length") or (8 if self.option("pad_to") else None)


@dataclass(eq=False)
class Axis:
    text: str
    dim: Dim | None = None
    formula: object = None
    sizes: tuple = ()
    """What it stands for, if it has no dim."""


@dataclass(eq=False)
class Field:
    path: tuple
    kind: str
    annotation: object = None
    dtype: str | None = None
    axes: list = field(default_factory=list)
    options: dict = field(default_factory=dict)
    optional: bool = False
    listed: bool = False
    of: list = field(default_factory=list)
    """The dims that `index_into`, `within` or a computed option names."""
    dims: list = field(default_factory=list)
    fields: list = field(default_factory=list)
    along: Dim | None = None
    """For a list of records. Its fields are drawn as its batch has them, with this axis first."""
    views: bool = False
    """A list of views is drawn as a record, with a field for each position."""
    in_list: bool = False
    formula: Axis | None = None
    """What a computed field describes, if that is a formula."""
    sparse: bool = False
    """An optional number in a list of records, which is absent wherever it would be 0."""

    @property
    def key(self):
        return self.path[-1]

    @property
    def depth(self):
        return max((len(axis.dim.chain) - 1 for axis in self.axes if axis.dim), default=0)

    def walk(self):
        yield self
        for each in self.fields:
            yield from each.walk()


def plain(dim):
    return Axis(dim.name, dim)


def index_targets(dims):
    return [
        dim
        for dim in dims
        if dim.sure and not (dim.outer or dim.repairable or dim.option("truncate") == "left")
    ]


class Drawing:
    def __init__(self, draw):
        self.draw, self.count = draw, 0
        self.static = Dim("k")

    def pick(self, *choices):
        return self.draw(st.sampled_from(choices))

    def chance(self, one_in):
        return self.draw(st.integers(1, one_in)) == one_in

    def name(self, *stems):
        self.count += 1
        return f"{self.pick(*stems)}{self.count}"

    def dim(self, path, around):
        dim = Dim(self.name("d", "é"), path, {}, sure=not self.chance(4))
        options = dim.options
        if around and self.chance(2):
            dim.outer = self.pick(*around, *(each.outer for each in around if each.outer))
            options["per"] = dim.outer.name
        options |= self.pick(
            {},
            {"padding_side": "left"},
            {"pad_to_multiple_of": 3},
            {"pad_to": [2, 8], "padding_side": "left"},
            *([] if dim.outer else [{"pack": True}, {"pack": "row"}, self.pick(*FIXED_SIZES)]),
        )
        options |= self.pick(
            {},
            {},
            {"min_length": 1},
            {"max_length": 3},
            {"max_length": 2, "truncate": "right"},
            {"max_length": 2, "truncate": "left"},
        )
        if self.chance(12):
            options["lengths"] = False
        dim.repairable = not dim.outer and not dim.option("min_length") and self.chance(3)
        return dim

    def record(self, path, around, listed):
        record = Field(path, "record", listed=listed)
        for _ in range(self.pick(0, 1, 1, 2, 3)):
            record.dims.append(self.dim(path, around + record.dims))
        dims = around + record.dims
        for dim in record.dims:
            record.fields.append(self.tensor(record, [*map(plain, dim.chain)], dims, dim.sure))
        for _ in range(self.pick(1, 2, 3)):
            record.fields.append(self.field(record, dims))
        if not path and self.chance(2):
            record.fields.append(self.files(record, (self.name("f"),), dims))
            if len(record.fields[-1].axes) > 1 and not record.fields[-1].optional:
                dims = around + record.dims
                record.fields.append(self.tensor(record, self.axes(dims), dims, False))
        for _ in range(0 if listed or not dims else self.pick(0, 0, 1, 2)):
            record.fields.append(self.computed(record, dims))
        record.fields = list(self.draw(st.permutations(record.fields)))
        return record

    def field(self, record, dims):
        kind = self.pick("tensor", "tensor", "tensor", "scalar", "object", "record", "on rows")
        kind = self.pick(kind, kind, "on rows", "on rows", "views", "files")
        path = (*record.path, self.name("f", "items", "it's"))
        if kind == "files":
            return self.files(record, path, dims)
        if kind == "views":
            return self.views(record, path, dims)
        if kind == "record" and len(path) < 3:
            as_list = self.chance(3)
            made = self.record(path, dims, record.listed or as_list)
            made.options = {"collate": "list"} if as_list else {}
            made.optional = self.chance(3)
            return made
        if kind == "object":
            made = Field(path, kind, self.pick(*OBJECTS), optional=self.chance(3), listed=True)
            if made.annotation is str:
                made.options = self.pick({}, {"max_length": 2}, {"pattern": "(no|é\\s)?"})
            return made
        if kind == "scalar":
            annotation = self.pick(*SCALARS)
            made = Field(path, kind, annotation, SCALARS[annotation])
            self.add_options(made, record, dims, False)
            if "index_into" not in made.options and self.chance(4):
                made.options["default"] = annotation(1)
            return made
        if kind == "on rows" and (rows := [dim for dim in dims if not dim.outer]):
            draw = self.pick(self.records, self.records, self.boxes, self.edges, self.words)
            return draw(record, path, self.pick(*rows), dims)
        return self.tensor(record, self.axes(dims), dims, False)

    def files(self, record, path, dims):
        """A recording, an image, a video, or a list of recordings or of images of several sizes."""
        outer = self.pick(None, *(dim for dim in dims if dim.sure))
        outer = None if outer and outer.outer else outer
        own = []
        for _ in range(self.pick(1, 2, 2)):
            options = {"min_length": 1} | self.pick({}, {"padding_side": "left"})
            options |= self.pick({}, {"max_length": 2, "truncate": "right"})
            own.append(
                Dim(self.name("s"), record.path, options | {"per": outer and outer.name}, outer)
            )
        record.dims += own
        if len(own) == 1:
            dtype, options = "float32", {"sample_rate": 8000}
            lead = self.pick([], [Axis("2", sizes=(2,))])
        else:
            dtype, options = "uint8", {"image_mode": self.pick("RGB", "L")}
            lead = [Axis("3", sizes=(3,))]
            if options["image_mode"] == "L":
                lead = self.pick([], [Axis("1", sizes=(1,))])
            if lead and self.chance(3):
                lead.insert(0, Axis("2", sizes=(2,)))
        axes = [*map(plain, outer.chain if outer else []), *lead, *map(plain, own)]
        annotation = NOTATION[dtype][Tensor, " ".join(axis.text for axis in axes)]
        return Field(
            path, "tensor", annotation, dtype, axes, options, self.chance(4), record.listed
        )

    def words(self, record, path, rows, dims):
        made = Field(path, "object", list[str], axes=[plain(rows)], options={"along": rows.name})
        made.optional, made.listed = self.chance(3), True
        return made

    def edges(self, record, path, rows, dims):
        made = Field(path, "tensor", dtype="int64", axes=[Axis("2", sizes=(2,)), plain(rows)])
        made.annotation, made.listed = NOTATION["int64"][Tensor, f"2 {rows.name}"], record.listed
        if targets := index_targets(dims):
            made.of = [self.pick(*targets), self.pick(*targets)]
            made.options = {"index_into": " ".join(d.name for d in made.of), "ignore_index": -1}
        return made

    def views(self, record, path, dims):
        shared = [[plain(dim)] for dim in dims if dim.sure and not dim.outer]
        axes = self.pick([], [Axis("1", sizes=(1,))], *shared)
        first = Field((*path, 0), "tensor", dtype=self.pick("int64", "float32", "bfloat16"))
        self.add_options(first, record, dims, True)
        first.options.pop("missing", None)
        made = Field(path, "record", views=True, options=first.options, listed=first.listed)
        shape = " ".join([*(axis.text for axis in axes), "_"])
        made.annotation, made.optional = list[NOTATION[first.dtype][Tensor, shape]], self.chance(3)
        for number, size in enumerate(self.pick([2, 2], [3, 1, 1])):
            own_axes = [*axes, Axis("_", sizes=(size,))]
            made.fields.append(replace(first, path=(*path, number), axes=own_axes))
        return made

    def records(self, record, path, rows, dims):
        made = Field(path, "record", along=rows, options={"along": rows.name})
        if self.chance(4):
            made.options["collate"] = "list"
        made.optional, made.listed = self.chance(4), record.listed or "collate" in made.options
        made.fields = [self.of_item(made, rows, dims) for _ in range(self.pick(1, 2, 3))]
        for each in made.fields:
            each.in_list = True
        return made

    def of_item(self, record, rows, dims):
        path = (*record.path, self.name("i"))
        kind = self.pick("number", "tensor", "ragged", "box", "text", "sparse")
        if kind == "text":
            return Field(path, "object", str, axes=[plain(rows)], listed=True)
        if kind == "box":
            made = self.boxes(record, path, rows, dims)
            made.annotation = NOTATION[made.dtype][Tensor, made.axes[1].text]
            made.optional = False
            return made
        made = Field(path, "tensor", int, "int64", [plain(rows)], listed=record.listed)
        if kind == "sparse":
            made.annotation, made.sparse = int | None, True
            return made
        if kind == "ragged":
            own = self.dim(record.path, [])
            own.outer, own.repairable = rows, False
            if own.options.pop("pack", None):
                own.options.pop("pad_to", None)
            record.dims.append(own)
            made.axes.append(plain(own))
        elif kind == "tensor":
            shared = [d for d in dims if d.sure and not (d.outer or d.option("pack"))]
            made.axes.append(self.pick(Axis("2", sizes=(2,)), *map(plain, shared)))
        if kind != "number":
            made.dtype = self.pick("int64", "float32", "bfloat16")
            made.annotation = NOTATION[made.dtype][Tensor, made.axes[1].text]
        self.add_options(made, record, dims, True)
        return made

    def axes(self, dims):
        if (nested := [dim for dim in dims if dim.outer]) and self.chance(3):
            *outers, last = self.pick(*nested).chain
            beside = [plain(dim) for dim in nested if dim.outer is last.outer and dim is not last]
            own = [plain(last), *beside[:1], *self.pick([], [Axis("2", sizes=(2,))])]
            return [*map(plain, outers), *self.draw(st.permutations(own))]
        axes = []
        for _ in range(self.pick(1, 2, 0, 3)):
            packed = any(axis.dim and axis.dim.option("pack") for axis in axes)
            free = [d for d in dims if not d.outer and not (packed and d.option("pack"))]
            others = [Axis("1", sizes=(1,)), Axis("c=3", sizes=(3,)), Axis("_", sizes=(2,))]
            others += [plain(self.static)]
            if all(axis.text != "..." for axis in axes):
                others.append(Axis("...", sizes=self.pick((), (2, 1))))
            if not free or self.chance(3):
                axes.append(self.pick(*others))
            elif (
                (dim := self.pick(*free)).sure
                and not (dim.repairable or dim.fixed)
                and self.chance(2)
            ):
                text = self.pick(*FORMULAS)
                axes.append(Axis(text.format(dim.name), dim, FORMULAS[text]))
            else:
                axes.append(plain(dim))
        return axes

    def tensor(self, record, axes, dims, required):
        made = Field((*record.path, self.name("t")), "tensor", axes=axes)
        if self.chance(6):
            family = self.pick(*FAMILIES)
            notation, made.dtype = getattr(jaxtyping, family), self.pick(*FAMILIES[family].split())
            made.options["family"] = FAMILIES[family].split()[0]
        else:
            made.dtype = self.pick("int64", "int64", "int32", "float32", *NOTATION)
            notation = NOTATION[made.dtype]
        made.annotation = notation[Tensor, " ".join(axis.text for axis in axes)]
        self.add_options(made, record, dims, required)
        on = [axis.dim for axis in axes if axis.dim]
        if record.listed and not made.depth and not any(dim.option("pack") for dim in on):
            made.options |= self.pick({}, {"collate": "pad"})
        if "ignore_index" in made.options and not made.depth and self.chance(2):
            made.options["ignore_first"] = True
        if made.optional and not made.listed and "missing" not in made.options and self.chance(3):
            made.options["none_if_empty"] = True
        return made

    def add_options(self, made, record, dims, required):
        made.optional = not required and self.chance(3)
        choices = [{}, {"pad": 1}]
        if "family" in made.options or made.dtype.startswith(("bool", "complex")):
            pass
        elif "float" in made.dtype:
            choices += [{"min": 0, "max": 2.5, "pad": -1.5}, {"finite": False}]
        else:
            choices += [{"classes": 3, "ignore_index": 99}, {"classes": CLASS_NAMES, "pad": 7}]
        targets = index_targets(dims)
        if targets and made.dtype in ("int64", "int32") and not made.options and self.chance(2):
            made.of = [self.pick(*targets)]
            made.options["index_into"] = made.of[0].name
            if not made.of[0].option("min_length"):
                made.options["ignore_index"] = -1
        else:
            made.options |= self.pick(*choices)
        if not record.listed and self.chance(8):
            made.options["collate"] = "list"
        made.listed = record.listed or "collate" in made.options
        is_plain = not made.options.keys() & {"family", "finite", "index_into", "ignore_index"}
        is_real = not made.dtype.startswith(("bool", "complex"))
        if is_plain and is_real and not made.listed and self.chance(3):
            made.options["missing"] = self.pick(9, float("nan")) if "float" in made.dtype else 9

    def boxes(self, record, path, rows, dims):
        """Or points."""
        name = self.pick(*COORDINATES)
        option, width = COORDINATES[name]
        made = Field(path, "tensor", axes=[plain(rows), Axis(str(width), sizes=(width,))])
        made.dtype = self.pick("float32", "float64", "bfloat16")
        made.annotation = NOTATION[made.dtype][Tensor, f"{rows.name} {width}"]
        made.options = {option: name}
        sides = [d for d in dims if d.sure and not d.outer and d.option("min_length")]
        sides = [d for d in sides if not (d.option("pack") or d.option("padding_side"))]
        if sides:
            made.of = [self.pick(*sides), self.pick(*sides)]
            made.options["within"] = " ".join(dim.name for dim in made.of)
        else:
            made.options["normalized"] = True
        if rows.repairable and option == "boxes":
            made.options["repair"] = True
        made.optional, made.listed = self.chance(4), record.listed
        return made

    def computed(self, record, dims):
        dim = self.pick(*dims)
        options = ["lengths_of", "positions_of", "offsets_of", "max_length_of"]
        if dim.option("pack"):
            options.append("segments_of")
        if dim.fixed or not dim.option("pack"):
            options += ["mask_of", "mask_of"]
        option, of, path = self.pick(*options), [dim], (*record.path, self.name("c"))
        if option in ("lengths_of", "mask_of") and not (dim.outer or dim.fixed) and self.chance(2):
            text = self.pick(*FORMULAS)
            axis = Axis(text.format(dim.name), dim, FORMULAS[text])
            axes = [axis] * (option == "mask_of")
            annotation = NOTATION["int32"][Tensor, axis.text * len(axes)]
            options = {option: axis.text}
            return Field(path, "computed", annotation, "int32", axes, options, formula=axis)
        if option == "max_length_of":
            return Field(path, "computed", int, options={option: dim.name}, of=of)
        if option == "offsets_of":
            annotation = NOTATION["int32"][Tensor, "_"]
            return Field(path, "computed", annotation, "int32", options={option: dim.name}, of=of)
        flat = [d for d in dims if d.sure and d.option("min_length") and not d.outer]
        flat = [d for d in flat if d.owner == record.path and not d.option("pack")]
        if option == "mask_of" and len(flat) > 1:
            of = flat[:2]
        shape = of if len(of) > 1 else dim.chain[:-1] if option == "lengths_of" else dim.chain
        beside = [
            each for each in dims if dim.outer and each.outer is dim.outer and each is not dim
        ]
        if option == "mask_of" and beside and len(of) == 1:
            shape = of = [*dim.chain, beside[0]]
        dtype = self.pick("int64", "int32", *["bool", "bfloat16"] * (option == "mask_of"))
        return Field(
            path,
            "computed",
            NOTATION[dtype][Tensor, " ".join(each.name for each in shape)],
            dtype,
            [*map(plain, shape)],
            {option: " ".join(each.name for each in of)},
            of=of,
        )


@st.composite
def schemas(draw):
    return Drawing(draw).record((), [], False)


def declare(record):
    """The class that a user would write."""
    body = {"__annotations__": {}, "__module__": __name__}
    for each in record.fields:
        annotation = each.annotation or declare(each)
        if each.along:
            annotation = list[annotation]
        body["__annotations__"][each.key] = annotation | None if each.optional else annotation
        options = {key: value for key, value in each.options.items() if key != "family"}
        maker = typedata.computed if each.kind == "computed" else typedata.field
        body[each.key] = maker(**options)
    ragged = [typedata.Ragged(dim.name, **dim.options) for dim in record.dims]
    bounded = [dim for dim in record.dims if dim.option("max_length") and not dim.outer]
    require = [f"2*{dim.name} < {2 * dim.option('max_length') + 1}" for dim in bounded[:1]]
    keywords = {"ragged": ragged, "require": require}  # which holds only after truncation
    return types.new_class("Drawn", (typedata.Schema,), keywords, lambda n: n.update(body))
