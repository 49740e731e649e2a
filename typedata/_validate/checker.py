"""The two checks, put together."""

from typing import Any

from typedata._errors import (
    DeclarationError,
    Origin,
    Problem,
    SampleError,
    describe_exception,
    quote_frames,
    read_error,
    sample_error,
)
from typedata._mapping import Sample
from typedata._spec.layout import Field, Layout, Record, declared_at
from typedata._validate.fast import generate
from typedata._validate.fields import FieldCheck, RecordCheck
from typedata._validate.mismatch import Mismatch
from typedata._validate.slow import Inspection


class Checker:
    """Checks the samples of one layout."""

    def __init__(self, layout: Layout) -> None:
        self.layout = layout
        self.checks = list(map(_field_check, layout.fields))
        self.records = {record: RecordCheck(record) for record in layout.records}
        self.scan, self.screen, self.check = generate(layout, self.checks, self.records)
        self.has_post_init = any(hasattr(r.factory, "__post_init__") for r in layout.records)
        self.runs_user_code = self.has_post_init or any(f.spec.checks for f in layout.fields)
        truncates = any(dim.ragged and dim.ragged.truncate for dim in layout.ragged)
        self.amends = truncates or any(field.spec.repair for field in layout.fields)
        for check in self.checks:
            _check_default(check)

    def validate(self, raw: Any, origin: Origin | None = None) -> Any:
        """Check `raw` in full. Returns a new sample, or raises a `SampleError`."""
        sample = self.check(raw)
        if sample is None or self.has_post_init or type(raw) is not dict:
            return self._validate_further(raw, sample, origin)
        if origin is not None:
            sample.__dict__["_origin"] = origin
        return sample

    def _validate_further(self, raw: Any, sample: Any, origin: Origin | None) -> Any:
        amended: frozenset[str] = frozenset()
        if isinstance(raw, Sample):
            origin, amended = origin or raw._origin, raw._amended
        if sample is None:
            sample = self._inspect(raw, origin)
        if self.has_post_init:
            self._post_init(self.layout.root, sample, origin)
            if not self.is_checked(sample):  # it set a key
                amended |= sample._amended
                sample = self._inspect(sample, origin)
        vars(sample).update(_origin=origin, _amended=amended | sample._amended)
        return sample

    def inspect(self, raw: Any) -> Inspection:
        return Inspection(self.layout, self.checks, self.records, raw)

    def _inspect(self, raw: Any, origin: Origin | None) -> Any:
        try:
            inspection = self.inspect(raw)
        except Exception as error:  # a lazy value, such as a truncated JPEG, is read only now
            raise read_error(origin or ("The sample", None, ""), error) from error
        if inspection.problems:
            raise self.refusal(origin, inspection.problems)
        vars(inspection.sample)["_amended"] = frozenset(inspection.amended)
        return inspection.sample

    def refusal(self, origin: Origin | None, problems: list[Problem]) -> SampleError:
        return sample_error(origin, f"does not match {self.layout.name}", problems)

    def _post_init(self, record: Record, sample: Any, origin: Origin | None) -> None:
        for field in record.fields:
            if field.record is not None and sample[field.key] is not None:
                self._post_init(field.record, sample[field.key], origin)
        if not hasattr(record.factory, "__post_init__"):
            return
        try:
            sample.__post_init__()
        except Exception as error:
            meant = isinstance(error, ValueError)
            message = " ".join(str(error).splitlines()) if meant else describe_exception(error)
            problem = Problem(".".join(record.path) or None, "rule", message, quote_frames(error))
            raise self.refusal(origin, [problem]) from error

    def is_checked(self, sample: Any, record: Record | None = None) -> bool:
        """Whether `sample` passed this check, and no key of it or its records was set since."""
        record = record or self.layout.root
        if type(sample) is not record.factory or not sample._checked:
            return False
        return len(self.records) == 1 or all(
            self.is_checked(sample[field.key], field.record)
            for field in record.fields
            if field.record is not None and sample[field.key] is not None
        )


def _field_check(field: Field) -> FieldCheck:
    try:
        return FieldCheck(field)
    except DeclarationError as error:
        raise error.inside(*declared_at(field.path)) from None


def _check_default(check: FieldCheck) -> None:
    field, spec = check.field, check.spec
    if spec.default is None or field.record is not None:
        return
    try:
        value = check.convert(check.default())
        if field.kind == "tensor" and not field.depth and value.shape != (0,):
            due = [axis.size for axis in field.axes]
            fits = len(due) == value.ndim and all(
                size in (None, got) for size, got in zip(due, value.shape, strict=True)
            )
            if not fits and not any(axis.variadic for axis in field.axes):
                raise Mismatch(
                    "shape", f"expected {spec.notation}, got the shape {list(value.shape)}"
                )
            for mismatch in check.rule.explain(value):
                raise mismatch
    except Mismatch as mismatch:
        message = f"the default does not fit: {mismatch.args[1]}"
        raise DeclarationError(message, *declared_at(field.path, "default")) from None
