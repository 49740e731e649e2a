"""From a command's TARGET to a dataset, and the setting that users' code runs in."""

import contextlib
import importlib
import importlib.util
import os
import sys
import traceback
from collections.abc import Callable, Iterator, Mapping
from pathlib import Path
from typing import Any

import click
import torch.distributed as dist

from typedata._audit.reader import is_dataset, is_untyped_table
from typedata._batch.memory import libc
from typedata._datasets import layouts
from typedata._datasets.mistaken import refuse_mistaken
from typedata._datasets.saved.manifest import location_of
from typedata._schema.errors import PACKAGE_FOLDER, QUOTED_FRAMES, TypedataError, describe_exception
from typedata._schema.schema import Schema
from typedata._schema.text import brief, suggest

_MACHINERY = (PACKAGE_FOLDER, "<", contextlib.__file__, *importlib.__path__, *click.__path__)
_FORMS = "TARGET is file.py:name or module:name"
_OR_DATA = "It may also be a data file, or a folder or glob of them."
_NO_ARGUMENTS = "Name a variable that holds the dataset, or a function that takes no arguments."

_BY_PATH = "_target_"
"""What a module's name begins with if its file's own name would import another module."""


def load_splits(target: str, split: str | None, root: Path | None) -> dict[str, Any]:
    """Every split of a path, by name, unless one is chosen. Any other target is one dataset."""
    if split is None and _is_data_path(target):
        return layouts.splits_of(target, root)
    return {"": load_target(target, split, root)}


def load_target(target: str, split: str | None = None, root: Path | None = None) -> Any:
    """The dataset that `file.py:name` or `module:name` names, or the path of data files."""
    if _is_data_path(target):
        return layouts.chosen(target, split, root)
    if split is not None or root is not None:
        raise TypedataError(f"--split and --root are for a path, and {target} is none.")
    where, name = _parts_of(target)
    with _users_code(f"Importing {where}"):
        module = _import(where)
    value = _look_up(module, where, name)
    if isinstance(value, type) and issubclass(value, Schema):
        raise TypedataError(f"{name} is a schema. TARGET names a dataset.")
    if callable(value) and not is_dataset(value):
        return _call(value, name)
    refuse_mistaken(value)
    has_names = isinstance(value, Mapping) and value and all(isinstance(k, str) for k in value)
    if has_names and not is_untyped_table(value):
        raise TypedataError(
            f"Expected a dataset, got a mapping with the keys {brief(list(value))}. "
            f"Choose one: {target}.{next(iter(value))}"
        )
    return value


def load_schema_class(target: str) -> tuple[type[Schema], tuple[str, str]]:
    """The schema that `file.py:Name` or `module:Name` names, and the module and name to import."""
    where, _, name = target.rpartition(":")
    if not where or not name.isidentifier():
        raise TypedataError(f"A schema class is file.py:Name or module:Name, not {target!r}.")
    with _users_code(f"Importing {where}"):
        module = _import(where)
    schema = _look_up(module, where, name)
    if not (isinstance(schema, type) and issubclass(schema, Schema)):
        raise TypedataError(f"{name} is no subclass of Schema: it is {brief(schema)}.")
    steps = module.__name__.split(".")
    if steps[0].startswith(_BY_PATH) or not all(map(str.isidentifier, steps)):
        raise TypedataError(f"No import statement finds {where} by its name. Rename the file.")
    return schema, (module.__name__, name)


def _parts_of(target: str) -> tuple[str, str]:
    """The file or module, and the dotted name in it."""
    where, _, name = target.rpartition(":")
    if target.isidentifier():
        raise TypedataError(f"{target} does not exist. {_FORMS}. {_OR_DATA}")
    if not where or not name:
        raise TypedataError(f"{_FORMS}, not {target!r}. {_OR_DATA}")
    if "(" in name:
        raise TypedataError(f"TARGET is a name, not a call such as {name}. {_NO_ARGUMENTS}")
    if "[" in name:
        raise TypedataError(f"TARGET is a name, not {name}. A key follows a dot: splits.train.")
    return where, name


def _look_up(value: Any, where: str, name: str) -> Any:
    for step in name.split("."):
        keys = _text_keys(value)
        if step in keys:
            value = value[step]
        elif hasattr(value, step):
            value = getattr(value, step)
        else:
            known = keys or [key for key in dir(value) if not key.startswith("_")]
            raise TypedataError(f"{where} has no {name!r}. {suggest(step, known)}")
    return value


def _is_data_path(target: str) -> bool:
    if "://" in target:
        return True
    path = Path(target)
    if path.suffix == ".py" or (":" in target.removeprefix(path.drive) and not path.exists()):
        return False
    return location_of(path).exists() or not target.isidentifier()


def _text_keys(value: object) -> list[str]:
    if not isinstance(value, Mapping):
        return []
    return [key for key in value if isinstance(key, str)]


def _call(maker: Callable[..., object], name: str) -> object:
    with _users_code(f"Calling {name}()"):
        try:
            return maker()
        except TypeError as error:
            if error.__traceback__ and error.__traceback__.tb_next:  # not from the call itself
                raise
            raise TypedataError(f"{failure(f'Calling {name}()', error)}\n{_NO_ARGUMENTS}") from None


def _import(where: str) -> Any:
    sys.path.insert(0, os.getcwd())  # as `python -m` would have it
    if not where.endswith(".py"):
        return importlib.import_module(where)
    path = Path(where).resolve()
    if not path.is_file():
        raise TypedataError(f"{where}: no such file")
    # By its real name, so that relative imports work and a spawned worker can import it too.
    folder = path.parent
    names = [path.stem]
    while (folder / "__init__.py").is_file():
        names.insert(0, folder.name)
        folder = folder.parent
    sys.path[:0] = [str(folder), str(path.parent)]
    name = ".".join(names)
    if "." not in path.stem and _is_free_for(name, path):
        return importlib.import_module(name)
    spec: Any = importlib.util.spec_from_file_location(
        f"{_BY_PATH}{path.stem.replace('.', '_')}", path
    )
    module = sys.modules[spec.name] = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    return module


def _is_free_for(name: str, path: Path) -> bool:
    """Whether `name` imports the file at `path`.

    It does not if another module has the name, as for a user's `random.py` or `tokenize.py`.
    """
    try:
        spec = importlib.util.find_spec(name)
    except (ModuleNotFoundError, ValueError):
        return False
    return spec is not None and spec.origin == str(path)


@contextlib.contextmanager
def _users_code(doing: str) -> Iterator[None]:
    # A script that parses its arguments when it is imported must not be given ours.
    arguments = sys.argv
    sys.argv = arguments[:1]
    try:
        yield
    except TypedataError:
        raise
    except (Exception, SystemExit) as error:
        raise TypedataError(failure(doing, error)) from error
    finally:
        sys.argv = arguments


def failure(doing: str, error: BaseException) -> str:
    """An exception in a few lines, with the user's frames and none of ours."""
    frames = [
        f"\n  at {frame.filename}:{frame.lineno}: {frame.line}"
        for frame in traceback.extract_tb(error.__traceback__)
        if not frame.filename.startswith(_MACHINERY)
    ]
    return f"{doing} failed with {describe_exception(error)}{''.join(frames[-QUOTED_FRAMES:])}"


@contextlib.contextmanager
def prints_to_stderr() -> Iterator[None]:
    """Send all prints to stderr, those of C libraries and workers too. Stdout is for our result."""
    sys.stdout.flush()
    saved = os.dup(1)
    os.dup2(2, 1)
    try:
        with contextlib.redirect_stdout(sys.stderr):
            yield
    finally:
        sys.stdout.flush()
        if (c_library := libc.glibc()) is not None:
            c_library.fflush(None)
        os.dup2(saved, 1)
        os.close(saved)


@contextlib.contextmanager
def joined_ranks() -> Iterator[int]:
    """This process's rank. Under `torchrun` it joins the others, unless the user's code has."""
    launched = "RANK" in os.environ and int(os.environ.get("WORLD_SIZE", 1)) > 1
    if not launched:
        yield 0
        return
    if not dist.is_initialized():
        dist.init_process_group("gloo")
    try:
        yield dist.get_rank()
        dist.barrier()  # torchrun ends all ranks when one exits with an error status
    finally:
        dist.destroy_process_group()
