"""The exceptions, and the wording that they share."""

import difflib
import pickle
import reprlib
import traceback
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

Origin = tuple[str, Any, str]
"""Where a sample came from: the dataset's name, the index, and a remark such as a worker's id."""

PACKAGE_FOLDER = str(Path(__file__).parent)
QUOTED_FRAMES = 4

_brief = reprlib.Repr()
_brief.maxstring = _brief.maxother = 60


class TypedataError(ValueError):
    """The base of typedata's own errors."""

    __module__ = "typedata"


class SchemaError(TypedataError):
    """A bad declaration. The message begins with its file and line."""

    __module__ = "typedata"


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


@dataclass(frozen=True)
class Problem:
    """One thing that is wrong with a sample. `kind` is a short tag, alike for like problems."""

    field: str | None
    kind: str
    message: str
    hint: str = ""

    def __str__(self) -> str:
        subject = "" if self.field is None else f"{printable(self.field)}: "
        hints = [f"\n  {printable(line)}" for line in self.hint.splitlines()]
        return subject + printable(self.message) + "".join(hints)


class SampleError(TypedataError):
    """Bad data: `.index` in its dataset, the first bad `.field`, and all its `.problems`."""

    __module__ = "typedata"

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

    def __reduce__(self) -> tuple[Any, ...]:
        cause = None if self.__cause__ is None else portable(self.__cause__)
        return type(self), self.args, {**vars(self), "__cause__": cause}


def portable(error: BaseException) -> BaseException:
    """A copy that another process can unpickle, with the traceback as a note."""
    try:
        copy: BaseException = pickle.loads(pickle.dumps(error))
    except Exception:
        copy = RuntimeError(describe_exception(error))
    if error.__traceback__ is not None and not isinstance(error, SampleError):
        frames = "".join(traceback.format_tb(error.__traceback__))
        copy.add_note(f"Traceback in the worker:\n{frames.rstrip()}")
    return copy


def sample_name(origin: Origin | None) -> str:
    if origin is None:
        return "The sample"
    dataset, index, remark = origin
    return f"{dataset}{'' if index is None else f'[{index!r}]'}{remark}"


def sample_error(origin: Origin | None, verdict: str, problems: Sequence[Problem]) -> SampleError:
    lines = [f"\n  {line}" for problem in problems for line in str(problem).splitlines()]
    return SampleError(
        printable(f"{sample_name(origin)} {verdict}") + "".join(lines),
        index=origin[1] if origin else None,
        problems=problems,
    )


def read_error(origin: Origin, error: Exception) -> SampleError:
    """Name the sample whose reading raised `error`."""
    if isinstance(error, SampleError) and error.problems:
        # The user's own `Scene(...)`, or an inner dataset, already said what is wrong.
        inner = str(error).splitlines()[0]
        verdict = inner.removeprefix(f"{sample_name(None)} ")
        named = sample_error(origin, verdict if verdict != inner else f"<- {inner}", error.problems)
    else:
        hint = quote_frames(error)
        if isinstance(error, KeyError) and error.args and isinstance(origin[1], int):
            key = error.args[0]
            if hasattr(key, "__index__") and key.__index__() == origin[1]:
                hint += (
                    "\npandas looks up series[i] by label, and a filter leaves gaps. Use .iloc[i]."
                )
        problem = Problem(None, type(error).__name__, describe_exception(error), hint)
        named = sample_error(origin, "could not be read", [problem])
    named.__cause__ = error
    return named


def describe_exception(error: BaseException) -> str:
    return f"{type(error).__name__}: {' '.join(str(error).splitlines())}"


def quote_frames(error: BaseException) -> str:
    """The user's part of a traceback, so that a message is enough without the traceback."""
    frames = [
        f"at {frame.filename}:{frame.lineno} in {frame.name}: {frame.line}".rstrip(": ")
        for frame in traceback.extract_tb(error.__traceback__)
        if not frame.filename.startswith((PACKAGE_FOLDER, "<@beartype"))
    ]
    if len(frames) > QUOTED_FRAMES:
        frames[QUOTED_FRAMES // 2 : -QUOTED_FRAMES // 2] = ["..."]
    return "\n".join(frames)


def brief(value: Any) -> str:
    return _brief.repr(value)


def printable(text: str) -> str:
    """Escape control characters, so that text from data cannot steer a terminal."""
    if text.isprintable():
        return text
    return "".join(c if c.isprintable() else repr(c)[1:-1] for c in text)


def nearest(name: Any, known: Iterable[Any]) -> str | None:
    by_lower = {str(each).lower(): str(each) for each in known}
    found = difflib.get_close_matches(str(name).lower(), by_lower, n=1)
    return by_lower[found[0]] if found else None


def suggest(name: Any, known: Iterable[Any]) -> str:
    """A sentence that offers the nearest name, or else lists the choices."""
    known = list(known)
    if (match := nearest(name, known)) is not None:
        return f"Did you mean {match!r}?"
    listed = ", ".join(map(str, known[:12])) + (", ..." if len(known) > 12 else "")
    return f"Known: {listed}." if known else "There are none."
