"""The full check of one sample. It alone decides that a sample is bad."""

from collections.abc import Callable, Iterator
from functools import cached_property
from typing import Any

from torch import Tensor

from typedata._check.diagnosis.diagnosis import Diagnosis
from typedata._check.generated import generate_check, generate_measure
from typedata._check.ids import id_in, with_files
from typedata._check.plan import CheckPlan
from typedata._schema.adjustments import Adjustments, summed
from typedata._schema.errors import (
    UNKNOWN_SAMPLE,
    UNREADABLE,
    Problem,
    SampleError,
    SampleId,
    describe_exception,
    exception_text,
    quote_frames,
    read_error,
    sample_error,
)
from typedata._schema.sample import Sample, id_of, same
from typedata._schema.spec.layout import Layout, Record
from typedata._schema.tensor_classes.subclasses import plain
from typedata._schema.torch_registries import leaves_of


class Checker:
    """Checks the samples of one layout."""

    def __init__(self, layout: Layout) -> None:
        self.layout = layout
        self.plan = CheckPlan(layout)
        self.has_post_init = any(hasattr(r.factory, "__post_init__") for r in layout.all_records)
        self.runs_user_code = self.has_post_init or any(f.spec.checks for f in layout.all_fields)
        truncates = any(dim.ragged and dim.ragged.truncate for dim in layout.batched.ragged)
        self.adjusts = truncates or any(field.spec.repair for field in layout.all_fields)
        self.is_flat = len(layout.batched.records) == 1

    @cached_property
    def check(self) -> Callable[[object], Any]:
        """The fast check, which returns the checked sample, or `None` unless it is good as is."""
        self.plan.import_array_types()
        return generate_check(self.plan)

    @cached_property
    def measure(self) -> Callable[[object], list[Any] | None]:
        """A function that gives a sample's size on each of `layout.ragged`.

        It returns `None` unless the sample's structure is valid as it is.
        """
        return generate_measure(self.plan)

    def diagnose(self, raw: object) -> Diagnosis:
        return Diagnosis(self.plan, raw)

    def validate(self, raw: object, sample_id: SampleId | None = None) -> Any:
        """Check `raw` in full. Returns a new sample, or raises a `SampleError`."""
        sample = self.check(raw)
        if sample is None or self.has_post_init or type(raw) is not dict:
            return self._validate_further(raw, sample, sample_id)
        if sample_id is not None:
            sample.__dict__["_origin"] = sample_id
        return sample

    def _validate_further(
        self, raw: object, sample: Sample | None, sample_id: SampleId | None
    ) -> Sample:
        adjusted: Adjustments = frozenset()
        if isinstance(raw, Sample):
            sample_id, adjusted = sample_id or id_of(raw), raw._adjusted
        if sample is None:
            sample = self._diagnosed(raw, sample_id)
        if self.has_post_init:
            self._post_init(self.layout.root, sample, sample_id, "")
            if not self.is_checked(sample):  # it set a key
                adjusted |= sample._adjusted
                sample = self._diagnosed(sample, sample_id)
                if type(raw) is type(sample):  # it has run on this sample before
                    self._require_idempotent(sample, sample_id)
        vars(sample).update(_origin=sample_id, _adjusted=adjusted | sample._adjusted)
        return sample

    def _require_idempotent(self, sample: Sample, sample_id: SampleId | None) -> None:
        before, again = _copy_of_values(sample), self._diagnosed(sample, sample_id)
        self._post_init(self.layout.root, again, sample_id, "")
        if not same(before, _copy_of_values(self._diagnosed(again, sample_id))):
            message = "__post_init__ changes a sample each time, and this one is checked twice"
            hint = "Make that change in the dataset, or as typed's transform."
            raise self.refusal(sample_id, [Problem(None, "rule", message, hint)], sample)

    def _diagnosed(self, raw: object, sample_id: SampleId | None) -> Sample:
        try:
            diagnosis = self.diagnose(raw)
        except Exception as error:  # from a container's own code
            raise read_error(sample_id or UNKNOWN_SAMPLE, error) from error
        if diagnosis.cause is not None:
            named = id_in(self.plan, raw)
            raise sample_error(
                sample_id, UNREADABLE, diagnosis.problems, named
            ) from diagnosis.cause
        if diagnosis.problems:
            raise self.refusal(sample_id, diagnosis.problems, raw)
        vars(diagnosis.sample)["_adjusted"] = frozenset(
            [*diagnosis.adjusted, *summed(diagnosis.dropped)]
        )
        return diagnosis.sample

    def refusal(
        self, sample_id: SampleId | None, problems: list[Problem], raw: object = None
    ) -> SampleError:
        """The error for a sample that does not match. It has the id of `raw`, if that is given."""
        verdict = f"does not match {self.layout.name}"
        problems = with_files(self.plan, raw, problems)
        return sample_error(sample_id, verdict, problems, id_in(self.plan, raw))

    def _post_init(
        self,
        record: Record,
        sample: Sample,
        sample_id: SampleId | None,
        name: str,
        whole: Sample | None = None,
    ) -> None:
        whole = sample if whole is None else whole
        for step, inner, nested in _records_in(record, sample):
            self._post_init(inner, nested, sample_id, f"{name}.{step}" if name else step, whole)
        if not hasattr(record.factory, "__post_init__"):
            return
        try:
            sample.__post_init__()  # type: ignore[attr-defined]
        except Exception as error:
            message = describe_exception(error)
            if isinstance(error, ValueError):  # which is how a rule says no
                message = exception_text(error)
            problem = Problem(name or None, "rule", message, quote_frames(error))
            raise self.refusal(sample_id, [problem], whole) from error

    def is_checked(self, sample: Any, record: Record | None = None) -> bool:
        """Whether `sample` passed this check, and no key of it or its records was set since."""
        record = record or self.layout.root
        if type(sample) is not record.factory or not sample._checked:
            return False
        return self.is_flat or all(
            self.is_checked(nested, inner) for _, inner, nested in _records_in(record, sample)
        )


def _copy_of_values(sample: Sample) -> list[object]:
    """A copy of a sample's tensors, numbers and text.

    Other objects may be equal without saying so.
    """
    leaves = [leaf for leaf in leaves_of(sample) if isinstance(leaf, Tensor | int | float | str)]
    return [plain(leaf).clone() if isinstance(leaf, Tensor) else leaf for leaf in leaves]


def _records_in(record: Record, sample: Sample) -> Iterator[tuple[str, Record, Any]]:
    """The samples that are nested in `sample`, each behind its name and its record."""
    for field in record.fields:
        if field.spec.record is None or (value := sample[field.key]) is None:
            continue
        if field.record is not None:
            yield field.key, field.record, value
        elif field.items is not None:
            for number, item in enumerate(value):
                yield f"{field.key}[{number}]", field.items.root, item
