"""The exceptions. What is wrong travels as data, and becomes text when an error is made."""

import pickle
import traceback
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

from typedata._schema.files_in_frames import files_being_read
from typedata._schema.text import brief, printable

PACKAGE_FOLDER = str(Path(__file__).parent.parent)
QUOTED_FRAMES = 4
KEPT_FRAMES = 20
LONGEST_KEY, LONGEST_TEXT = 200, 2000
UNREADABLE = "could not be read"
_ILOC = "pandas looks up series[i] by label, and a filter leaves gaps. Use .iloc[i]."


class TypedataError(ValueError):
    """The base of typedata's own errors, and what a misused method or option raises."""

    __module__ = "typedata"


class SchemaError(TypedataError):
    """A bad declaration. The message begins with its file and line."""

    __module__ = "typedata"


class UnreadableFileError(TypedataError):
    """An error for which a table's file is at fault, and no one sample. No `on_error` skips it."""


class DeclarationError(Exception):
    """A bad declaration whose file and line are not known yet.

    `path` is the place as a schema file would spell it, such as `("fields", "image", "pad")`.
    """

    def __init__(self, message: str, *path: str) -> None:
        super().__init__(message)
        self.message = message
        self.path = path

    def inside(self, *path: str) -> "DeclarationError":
        return type(self)(self.message, *path, *self.path)

    def at(self, location: str) -> SchemaError:
        steps = iter(self.path)
        names = [next(steps, "") for step in steps if step in ("fields", "ragged")]
        subject = ".".join(filter(None, names))
        return SchemaError(printable(": ".join(filter(None, [location, subject, self.message]))))


class UnresolvedError(DeclarationError):
    """A reference to a dim that only an enclosing record could supply."""


class SampleId(NamedTuple):
    """The name of a sample in messages: its dataset, and its index there."""

    dataset: str
    index: Any
    remark: str = ""
    """Text that follows the index, such as whose part of a stream the index counts in."""

    def __str__(self) -> str:
        if self.index is None:
            return f"{self.dataset}{self.remark}"
        return f"{self.dataset}[{key_text(self.index)}]{self.remark}"


def key_text(key: object) -> str:
    """A sample's key as one short line. A sampler may give thousands of indices as one key."""
    text = repr(key)
    if len(text) > LONGEST_KEY or "\n" in text:
        return " ".join(brief(key).split())
    return text


UNKNOWN_SAMPLE = SampleId("The sample", None)


class IdValue(NamedTuple):
    """What a sample holds in its field with `id=True`."""

    field: str
    value: str | int

    def __str__(self) -> str:
        return f"{self.field}={key_text(self.value)}"


@dataclass(frozen=True)
class Problem:
    """One thing that is wrong with a sample.

    Attributes:
        field: The field's dotted name, or `None` if the sample is bad as a whole.
        kind: A short tag, alike for like problems.
        message: What was due, and what came.
        hint: The likely cause and its fix.
    """

    field: str | None
    kind: str
    message: str
    hint: str = ""

    @property
    def headline(self) -> str:
        if self.field is None:
            return self.message
        return f"{self.field}: {self.message}"

    def __str__(self) -> str:
        return "\n  ".join(map(printable, [self.headline, *self.hint.splitlines()]))


class SampleError(TypedataError):
    """A bad sample, or an exception while it was read.

    ```python
    try:
        dataset[3]
    except SampleError as error:
        print(error.index, error.field, error.problems[0].hint)
    ```

    Args:
        message: The whole text.
        index: The sample's index in its typed dataset, or `None` where there is no dataset.
        problems: All that is wrong. Each has `field`, `kind`, `message` and `hint`.

    Attributes:
        field: The first bad field, or `None` if the sample is bad as a whole.
        id: The value of the field with `id=True`, or `None` if there is none or it was not read.
    """

    __module__ = "typedata"

    id: str | int | None = None
    _id: IdValue | None = None
    _sample: SampleId = UNKNOWN_SAMPLE
    _verdict: str = "is bad"
    """What the first line says of the sample, such as "does not match Scene"."""
    _root: str = ""
    """The first line of the innermost error, where one sample failed because another did."""

    # A stock DataLoader rebuilds a worker's exception from its class and one string.
    def __init__(
        self,
        message: str,
        *,
        index: Any = None,
        problems: Sequence[Problem] = (),
    ) -> None:
        super().__init__(message)
        self.index = index
        self.problems = list(problems)
        self.field = problems[0].field if problems else None

    def __reduce__(self) -> tuple[object, ...]:
        # Only the innermost cause travels: a dataset that tries the next index nests one for each.
        cause = self.__cause__
        while isinstance(cause, SampleError) and cause.__cause__ is not None:
            cause = cause.__cause__
        if cause is not None:
            cause = portable(cause)
        return type(self), self.args, {**vars(self), "__cause__": cause}


def sample_error(
    sample: SampleId | None, verdict: str, problems: Sequence[Problem], named: IdValue | None = None
) -> SampleError:
    sample = sample or UNKNOWN_SAMPLE
    lines = [printable(f"{sample} ({named}) {verdict}" if named else f"{sample} {verdict}")]
    for problem in problems:
        lines += str(problem).splitlines()
    error = SampleError("\n  ".join(lines), index=sample.index, problems=problems)
    error._sample, error._verdict = sample, verdict
    if named is not None:
        error._id, error.id = named, named.value
    return error


def read_error(sample: SampleId, error: BaseException) -> SampleError:
    """Name the sample whose reading raised `error`."""
    if isinstance(error, UnreadableFileError):
        raise error
    if not isinstance(error, SampleError) or not error.problems:
        named = sample_error(sample, UNREADABLE, [_problem_of(error, sample)])
    elif error._sample == UNKNOWN_SAMPLE:  # from the user's own `Scene(...)`
        named = sample_error(sample, error._verdict, error.problems, error._id)
    else:  # from an inner dataset
        root = error._root or f"{error._sample} {error._verdict}"
        named = sample_error(sample, f"<- {root}", error.problems, error._id)
        named._root = root
    named.__cause__ = error
    return named


def _problem_of(error: BaseException, sample: SampleId) -> Problem:
    hint = quote_frames(error)
    if isinstance(error, KeyError) and error.args and isinstance(sample.index, int):
        key = error.args[0]
        if hasattr(key, "__index__") and key.__index__() == sample.index and _is_from_pandas(error):
            hint += f"\n{_ILOC}"
    message, files = describe_exception(error), files_being_read(error, PACKAGE_FOLDER)
    if files and not any(file in message for file in files):
        message += f" (in {' or '.join(files)})"
    return Problem(None, type(error).__name__, message, hint)


def _is_from_pandas(error: BaseException) -> bool:
    frames = traceback.walk_tb(error.__traceback__)
    return any(frame.f_globals.get("__name__", "").startswith("pandas.") for frame, _ in frames)


def portable(error: BaseException) -> BaseException:
    """A copy that another process can unpickle, with the traceback as a note."""
    try:
        copy: BaseException = pickle.loads(pickle.dumps(error))
    except Exception:
        copy = RuntimeError(describe_exception(error))
    _note_frames(copy, error, "Traceback in the worker:")
    return copy


def release_frames(error: BaseException) -> None:
    """Turn the tracebacks of an error that will be kept into text: frames hold their batch."""
    for each in list(_chain(error)):
        _note_frames(each, each, "Traceback:")
        each.__traceback__ = None
        if isinstance(each, AttributeError):
            each.obj = None


def _chain(error: BaseException) -> Iterator[BaseException]:
    """An exception, and all that it refers to as causes, contexts or members."""
    pending, seen = [error], set()
    while pending:
        each = pending.pop()
        if id(each) not in seen:
            seen.add(id(each))
            yield each
            pending += [other for other in (each.__cause__, each.__context__) if other is not None]
            if isinstance(each, BaseExceptionGroup):
                pending += each.exceptions


def _note_frames(target: BaseException, error: BaseException, title: str) -> None:
    if error.__traceback__ is not None and not isinstance(error, SampleError):
        frames = "".join(traceback.format_tb(error.__traceback__, -KEPT_FRAMES))
        note = f"{title}\n{frames.rstrip()}"
        if note not in getattr(target, "__notes__", ()):  # one object may be raised many times
            target.add_note(note)


def exception_text(error: BaseException) -> str:
    try:
        text = " ".join(str(error).splitlines())
    except Exception as failure:
        return f"(its __str__ raised {type(failure).__name__})"
    if len(text) > LONGEST_TEXT:
        return f"{text[:LONGEST_KEY]} ... {text[-LONGEST_KEY:]}"
    return text


def describe_exception(error: BaseException) -> str:
    return f"{type(error).__name__}: {exception_text(error)}"


def quote_frames(error: BaseException) -> str:
    """The user's part of a traceback as text, so that a message is enough without the traceback."""
    frames = [
        f"at {frame.filename}:{frame.lineno} in {frame.name}: {frame.line}".rstrip(": ")
        for frame in traceback.extract_tb(error.__traceback__)
        if not frame.filename.startswith((PACKAGE_FOLDER, "<@beartype"))
    ]
    if len(frames) > QUOTED_FRAMES:
        frames[QUOTED_FRAMES // 2 : -QUOTED_FRAMES // 2] = ["..."]
    return "\n".join(frames)
