"""The plainest collate: one sample and one element at a time."""

from collections import defaultdict

import numpy as np

from tests.generated.samples import STATIC_SIZE, tensor


def adjusted(truth):
    """A sample's values after repairs and truncation."""
    values = {**truth.values, **truth.clipped}
    lost = defaultdict(set)
    for field, rows in truth.faulty.items():
        lost[field.axes[0].dim].update(rows)

    def kept(axis, size):
        places = [i for i in range(size) if i not in lost[axis.dim]]
        if side := axis.dim and axis.dim.option("truncate"):
            count = (axis.formula or int)(axis.dim.option("max_length"))
            return places[:count] if side == "right" else places[-count:]
        return places

    def cut(value, axes):
        if isinstance(value, list):
            return [cut(value[i], axes[1:]) for i in kept(axes[0], len(value))]
        for place, axis in enumerate(axes):
            value = value.take(kept(axis, value.shape[place]), place)
        return value

    return {f: cut(v, each_axis(f)) if f.axes else v for f, v in values.items()}


def each_axis(field):
    return [axis for axis in field.axes for _ in (axis.sizes if axis.dim is None else [1])]


def sample(record, values):
    """What `validate` should return."""

    def final(field, value):
        if isinstance(value, list):
            return [final(field, item) for item in value]
        return (
            tensor(value, field.dtype).item()
            if field.kind == "scalar"
            else tensor(value, field.dtype)
        )

    result = {field.key: None for field in record.fields if field.kind != "computed"}
    for field in filter(values.__contains__, record.fields):
        if field.views:
            result[field.key] = list(sample(field, values).values())
        elif field.along:
            columns = sample(field, values)
            count = len(columns[field.fields[0].key])
            result[field.key] = [
                {each.key: of_item(each, columns[each.key][number]) for each in field.fields}
                for number in range(count)
            ]
        elif field.kind == "record":
            result[field.key] = sample(field, values)
        else:
            result[field.key] = (
                values[field] if field.kind == "object" else final(field, values[field])
            )
    return result


def of_item(field, value):
    if field.sparse:
        return value.item() or None
    return value.item() if field.annotation is int else value


def sizes_in(values):
    """The size of each dim, at each place among its outer dims."""
    sizes = defaultdict(int)

    def visit(value, axes, place):
        if isinstance(value, list):
            sizes[axes[0].dim, place] = len(value)
            for number, item in enumerate(value):
                visit(item, axes[1:], (*place, number))
            return
        for axis, size in zip(axes, value.shape, strict=True):
            if axis.dim and not axis.formula:
                sizes[axis.dim, place if axis.dim.outer else ()] = size

    for field, value in values.items():
        if field.kind == "tensor":
            visit(value, each_axis(field), ())
        elif field.axes:
            sizes[field.axes[0].dim, ()] = len(value)
    return sizes


def gives_lengths(field, dim):
    inside = field.path[: len(dim.owner)] == dim.owner
    gives = "lengths_of" in field.options or ("mask_of" in field.options and not dim.fixed)
    hides_sizes = field.depth and len(field.axes) > field.depth + 1
    return gives and dim in field.of and inside and not hides_sizes


def rounded(dim, size):
    if dim.option("pad_to"):
        return min(each for each in np.ravel(dim.option("pad_to")) if each >= size)
    while size % (dim.option("pad_to_multiple_of") or 1):
        size += 1
    return size


class Collate:
    def __init__(self, root, samples):
        self.root, self.samples = root, samples
        self.sizes = [sizes_in(values) for values in samples]

    def padded(self, dim):
        longest = max([0, *(n for sizes in self.sizes for (d, _), n in sizes.items() if d is dim)])
        return rounded(dim, longest)

    def record(self, record):
        batch = {}
        for field in record.fields:
            batch[field.key] = self.field(field)
            if "missing" in field.options and not field.views:
                gaps = self.tensor(field, np.nan)
                gaps = np.isnan(gaps) | (gaps == field.options["missing"])
                batch[f"{field.key}_observed"] = tensor(~gaps, "bool")
                filled = np.where(gaps, fill(field), self.tensor(field))
                batch[field.key] = tensor(filled, field.dtype)
            if field.optional:
                batch[f"{field.key}_present"] = tensor([field in s for s in self.samples], "bool")
            if field.sparse:
                batch[f"{field.key}_present"] = batch[field.key] != 0
        for dim in record.dims:
            given = any(gives_lengths(field, dim) for field in self.root.walk())
            if dim.option("lengths") is not False and not given:
                batch[f"{dim.name}_lengths"] = tensor(self.lengths(dim), "int64")
        return batch

    def field(self, field):
        if field.listed:
            return [self.listed(field, values) for values in self.samples]
        if field.views:
            return [self.field(view) for view in field.fields if self.present(view)]
        if field.kind == "record":
            return self.record(field)
        if "lengths_of" in field.options and field.formula:
            return tensor(field.formula.formula(self.lengths(field.formula.dim)), field.dtype)
        if "lengths_of" in field.options:
            return tensor(self.lengths(field.of[0]), field.dtype)
        if "max_length_of" in field.options:
            return max(self.documents(field.of[0]), default=0)
        if "offsets_of" in field.options:
            return tensor(np.cumsum([0, *self.documents(field.of[0])]), field.dtype)
        if "segments_of" in field.options:
            return tensor(self.segments(field.of[0]), field.dtype)
        if "positions_of" in field.options:
            return tensor(self.positions(field.of[0]), field.dtype)
        if field.kind == "computed":
            axes = [(axis.dim, axis.formula or int) for axis in field.axes]
            return tensor(self.lay_out(axes, 0, lambda row, at: 1), field.dtype)
        if field.options.get("none_if_empty") and not any(
            has_elements(v.get(field)) for v in self.samples
        ):
            return None
        # Within a family, a batch in which no sample gives an array has the family's first dtype.
        given = any("array" in repr(values.get(field)) for values in self.samples)
        dtype = field.dtype if given else field.options.get("family", field.dtype)
        return tensor(self.tensor(field), dtype)

    def present(self, field):
        return any(field in values for values in self.samples)

    def listed(self, field, values, around=None):
        if field not in values:
            return None
        if field.kind == "record" and not (field.views or field.along):
            around = field.path if around is None else around
            return {each.key: self.listed(each, values, around) for each in field.fields}
        if field.options.get("collate") != "pad":
            value = sample(type(field)((), "record", fields=[field]), values)[field.key]
            return [of_item(field, item) for item in value] if field.in_list else value
        widths = []
        for axis, size in zip(each_axis(field), values[field].shape, strict=True):
            outside = (
                axis.dim and axis.dim.options is not None and len(axis.dim.owner) < len(around)
            )
            spare = (axis.formula or int)(self.padded(axis.dim)) - size if outside else 0
            widths.append((spare, 0) if spare and axis.dim.option("padding_side") else (0, spare))
        array = (
            np.pad(values[field], widths, constant_values=fill(field)) if widths else values[field]
        )
        return tensor(array, field.dtype)

    def lengths(self, dim):
        axes = [(outer, int) for outer in dim.chain[:-1]]
        return self.lay_out(axes, 0, lambda row, at: self.sizes[row].get((dim, at), 0))

    def segments(self, dim):
        return self.lay_out([(dim, int)], -1, lambda row, at: row)

    def positions(self, dim):
        positions = self.lay_out([(each, int) for each in dim.chain], 0, lambda row, at: at[-1])
        if dim.fixed:
            rows = zip(np.atleast_2d(positions), np.atleast_2d(self.segments(dim)), strict=True)
            for row, segments in rows:
                row[segments < 0] = range((segments < 0).sum())
        return positions

    def documents(self, dim):
        lengths = self.lengths(dim).astype(int).ravel().tolist()
        if not dim.fixed:
            return lengths
        documents = []
        for number, length in enumerate(lengths):
            documents += filter(None, [self.start(dim, int, number, ()) - sum(documents)])
            documents.append(length)
        return [*documents, *filter(None, [self.segments(dim).size - sum(documents)])]

    def tensor(self, field, pad=None):
        pad, axes = fill(field) if pad is None else pad, []
        for axis in field.axes:
            if axis.dim is None:
                unknown = axis.text in ("_", "...") and not self.present(field)
                axes += [0] * (axis.text == "_") if unknown else axis.sizes
            elif axis.dim.options is None:
                axes.append(STATIC_SIZE * any((axis.dim, ()) in sizes for sizes in self.sizes))
            else:
                axes.append((axis.dim, axis.formula or int))

        def element(row, at):
            if field not in self.samples[row]:
                return pad
            value = self.samples[row][field]
            for index in at:
                value = value[index]
            packed = [
                i for i, a in zip(at, axes, strict=True) if type(a) is tuple and a[0].option("pack")
            ]
            if field.options.get("ignore_first") and packed == [0]:
                return field.options["ignore_index"]
            if "index_into" in field.options and value >= 0:
                return value + self.start(
                    field.of[at[0] if len(field.of) == 2 else 0], int, row, ()
                )
            return value

        return self.lay_out(axes, pad, element)

    def length(self, dim, formula, row, at):
        return formula(self.sizes[row].get((dim, at[: len(dim.chain) - 1]), 0))

    def start(self, dim, formula, row, at):
        if dim.in_rows:
            size, end = dim.option("pad_to"), 0
            for each in range(row + 1):
                length = self.length(dim, formula, each, ()) if each < len(self.samples) else 0
                start = end
                if length and end // size != (end + length - 1) // size:
                    start += -end % size
                end = start + length
            return start
        if dim.option("pack"):
            return sum(self.length(dim, formula, earlier, ()) for earlier in range(row))
        if dim.option("padding_side"):
            return formula(self.padded(dim)) - self.length(dim, formula, row, at)
        return 0

    def lay_out(self, axes, pad, element):
        """`axes` has numbers and `(dim, formula)` pairs; `element(row, at)` gives each value."""
        count, shape, pack, in_rows = len(self.samples), [], False, None
        for axis in axes:
            if type(axis) is not tuple:
                shape.append(axis)
            elif axis[0].option("pack"):
                pack = axis[0].option("pack")
                total = self.start(*axis, count, ())
                if axis[0].in_rows:
                    in_rows, size = len(shape), axis[0].option("pad_to")
                    shape.append(max(1, -(-total // size)) * size)
                else:
                    shape.append(rounded(axis[0], total))
            else:
                shape.append(axis[1](self.padded(axis[0])))
        out = np.full([1 if pack else count, *shape], pad, float)

        def visit(row, at, to):
            if len(at) == len(axes):
                out[(0 if pack else row, *to)] = element(row, at)
                return
            axis = axes[len(at)]
            varies = type(axis) is tuple
            for i in range(self.length(*axis, row, at) if varies else axis):
                visit(row, (*at, i), (*to, i + (self.start(*axis, row, at) if varies else 0)))

        for row in range(count):
            visit(row, (), ())
        if in_rows is not None:
            return np.stack(np.split(out[0], shape[in_rows] // size, in_rows))
        return out[0] if pack is True else out


def has_elements(value):
    if isinstance(value, list):
        return any(map(has_elements, value))
    return value is not None and value.size > 0


def fill(field):
    return field.options.get("pad", field.options.get("ignore_index", 0))
