"""The `typedata` command and its subcommands."""

import io
import json
import os
import sys
from dataclasses import replace
from pathlib import Path
from typing import Any, Literal

import click

from typedata._audit.check import check as check_dataset
from typedata._audit.compare.compare import compare as compare_splits
from typedata._audit.compare.comparison import Comparison
from typedata._audit.compare.every_split import check_splits
from typedata._audit.exclude import ExcludeWriter
from typedata._audit.infer.infer import DEFAULT_LIMIT, Inference
from typedata._audit.reader import Reader, reader_of
from typedata._audit.report.outcome import Outcome
from typedata._audit.report.report import Report
from typedata._batch.memory import libc
from typedata._cli import terminal
from typedata._cli.target import (
    failure,
    joined_ranks,
    load_schema_class,
    load_splits,
    load_target,
    prints_to_stderr,
)
from typedata._cli.tools.codegen import generate
from typedata._cli.tools.describe import describe
from typedata._cli.tools.diff import diff as diff_schemas
from typedata._collate import kernel
from typedata._datasets.excluding.exclusion import require_extendable
from typedata._datasets.layouts.splits import SplitPath
from typedata._datasets.sources.composed import typed_parts
from typedata._datasets.typed import typed
from typedata._loader.save import save_dataset
from typedata._schema.errors import SampleError, SchemaError, TypedataError
from typedata._schema.files.dump import as_data, styled, yaml_text
from typedata._schema.files.load import load_schema
from typedata._schema.schema import Schema
from typedata._schema.text import counted, printable

# Exit statuses, beside 0.
ERRORS = 1
COULD_NOT_RUN = 2
INTERRUPTED = 130

_FILE = click.Path(dir_okay=False, path_type=Path)
_POSITIVE = click.IntRange(min=1)
_SCHEMA_HELP = "A schema file. Without it, the dataset's own is used, or else one is inferred."
_STRICT = click.option("--strict", is_flag=True, help="End with status 1 for warnings too.")
_SPLIT = click.option("--split", metavar="NAME", help="The split to read, of a path with several.")
_ROOT = click.option(
    "--root",
    type=click.Path(exists=True, file_okay=False, path_type=Path),
    help="The folder from which a data file's paths of images and audio are sought.",
)


class _Commands(click.Group):
    """The group of commands, which turns an exception into a message and an exit status."""

    def invoke(self, context: click.Context) -> Any:
        try:
            return super().invoke(context)
        except TypedataError as error:
            _complain(str(error))
        except (click.ClickException, click.exceptions.Exit, BrokenPipeError):
            raise  # click's own to handle
        except Exception as error:  # a traceback would end with status 1, which means bad data
            _complain(failure(f"typedata {context.invoked_subcommand}", error))
        except KeyboardInterrupt:
            context.exit(INTERRUPTED)
        context.exit(COULD_NOT_RUN)


def _complain(message: str) -> None:
    click.echo("\n".join(map(printable, message.splitlines())), err=True)


def _require_writable(page: Path | None) -> None:
    """Raise if the page cannot be written: better now than after the scan."""
    if page is not None and not os.access(page.parent, os.W_OK):
        raise TypedataError(f"{page}: its folder does not exist, or cannot be written to")


def _require_exclude_writable(path: Path | None, source: Reader, schema: type | None) -> None:
    """Raise if an exclude file cannot be written or added to: better now than after the scan."""
    if path is not None:
        _require_writable(path)
        require_extendable(path, ExcludeWriter(source).require_possible().whole(), schema)


def _write_exclude(outcome: Any, path: Path | None, rank: int) -> None:
    if path is not None and rank == 0 and not outcome.interrupted:
        with prints_to_stderr():
            count = outcome.write_exclude(path)
        _complain(f"{path} now lists {counted(count, 'sample')}.")


def _exit_with_verdict(context: click.Context, outcome: Outcome, rank: int, strict: bool) -> None:
    if rank == 0 and (not outcome.ok or (strict and outcome.warnings)):
        context.exit(ERRORS)


def _present(
    context: click.Context, outcome: Outcome, rank: int, page: Path | None, as_json: bool
) -> None:
    if rank == 0:
        if page is not None:
            outcome.write_html(page)
        if as_json:
            for line in outcome._json_lines():
                click.echo(line)
        else:
            terminal.print_report(outcome)
    if outcome.interrupted:
        context.exit(INTERRUPTED)


def _schema_file(path: Path | None) -> type[Schema] | None:
    if path is None:
        return None
    if path.name.partition(":")[0].endswith(".py"):
        raise TypedataError(
            f"--schema takes a YAML or JSON file, not {path}. For a schema class, "
            "let TARGET name typed(dataset, MySchema), and leave --schema out."
        )
    return load_schema(path)


@click.group(cls=_Commands, context_settings={"help_option_names": ["-h", "--help"]})
@click.version_option(package_name="typedata", message=f"%(prog)s %(version)s, {kernel.describe()}")
def main() -> None:
    """Check datasets against schemas, and work with schema files.

    TARGET is file.py:name or module:name: a dataset, or something that returns one when called.
    It may also be a Parquet, Arrow or JSON Lines file, a folder or glob of them, a folder that
    was saved, a folder of images or audio, or a COCO, YOLO or Pascal VOC dataset.

    The exit status is 0 if all is fine, 1 for errors, and 2 if the command could not run.
    """
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")  # as stderr has it


@main.command()
@click.argument("target")
@click.option("--schema", type=_FILE, help=_SCHEMA_HELP)
@click.option(
    "--workers",
    type=click.IntRange(min=0),
    default=0,
    metavar="N",
    help="Read in N processes. A sample that crashes one is then named too.",
)
@click.option("--json", "as_json", is_flag=True, help="Print JSON, with every bad sample.")
@click.option("--report", "page", type=_FILE, help="Write an HTML page too.")
@click.option("--limit", type=_POSITIVE, metavar="N", help="Stop after N samples.")
@click.option(
    "--batch-size",
    type=_POSITIVE,
    default=32,
    show_default=True,
    metavar="N",
    help="Estimate padding for batches of N.",
)
@click.option("--exclude", type=_FILE, help="Leave out the samples in this exclude file.")
@click.option("--write-exclude", type=_FILE, help="Add the bad samples to this exclude file.")
@_SPLIT
@_ROOT
@_STRICT
@click.pass_context
def check(
    context: click.Context,
    /,
    target: str,
    schema: Path | None,
    as_json: bool,
    page: Path | None,
    workers: int,
    limit: int | None,
    batch_size: int,
    exclude: Path | None,
    write_exclude: Path | None,
    split: str | None,
    root: Path | None,
    strict: bool,
) -> None:
    """Read every sample of TARGET, and report what is wrong.

    Of a path with several splits, each is checked, and compared with the training split.
    """
    _require_writable(page)
    libc.keep_freed_memory()
    declared = _schema_file(schema)
    with prints_to_stderr():
        splits = load_splits(target, split, root)
        if len(splits) > 1 and (exclude or write_exclude):
            names = ", ".join(splits)
            raise TypedataError(f"An exclude file is for one split. Choose with --split: {names}.")
        readers = {name: reader_of(each) for name, each in splits.items()}
        first = next(iter(readers.values()))
        _require_exclude_writable(write_exclude, first, declared)
    with joined_ranks() as rank:

        def checked(dataset: Reader) -> Report:
            total = dataset.known_count(limit) or limit
            with prints_to_stderr(), terminal.progress_bar(total, shown=rank == 0) as advance:
                return check_dataset(
                    dataset,
                    workers,
                    schema=declared,
                    exclude=exclude,
                    limit=limit,
                    batch_size=batch_size,
                    distributed=True,
                    progress=advance,
                )

        def compared(a: str, b: str) -> Comparison:
            pair = [reader_of(splits[a]), reader_of(splits[b])]
            return _compared(pair, rank, schema=declared, workers=workers)

        outcome: Outcome
        if len(splits) == 1:
            outcome = checked(first)
        else:
            outcome = check_splits(target, readers, checked, None if limit else compared)
        _present(context, outcome, rank, page, as_json)
        _write_exclude(outcome, write_exclude, rank)
    _exit_with_verdict(context, outcome, rank, strict)


def _compared(splits: list[Reader], rank: int, **options: Any) -> Comparison:
    sizes = [split.known_count() for split in splits]
    total = None if None in sizes else sum(filter(None, sizes))
    with prints_to_stderr(), terminal.progress_bar(total, shown=rank == 0) as advance:
        return compare_splits(*splits, distributed=True, progress=advance, **options)


@main.command()
@click.argument("a")
@click.argument("b")
@click.option("--schema", type=_FILE, help=_SCHEMA_HELP)
@click.option(
    "--key",
    multiple=True,
    metavar="FIELD",
    help="A field, such as a patient's id, of which no value may be in both.",
)
@click.option(
    "--on",
    multiple=True,
    metavar="FIELD",
    help="Samples are the same if these fields are. Default: all.",
)
@click.option(
    "--workers", type=click.IntRange(min=0), default=0, metavar="N", help="Read in N processes."
)
@click.option("--json", "as_json", is_flag=True, help="Print JSON, with every leak.")
@click.option("--report", "page", type=_FILE, help="Write an HTML page too.")
@click.option("--exclude", type=_FILE, help="Leave out of B the samples in this exclude file.")
@click.option("--write-exclude", type=_FILE, help="Add B's leaked samples to this exclude file.")
@_ROOT
@_STRICT
@click.pass_context
def compare(
    context: click.Context,
    /,
    a: str,
    b: str,
    schema: Path | None,
    key: tuple[str, ...],
    on: tuple[str, ...],
    workers: int,
    as_json: bool,
    page: Path | None,
    exclude: Path | None,
    write_exclude: Path | None,
    root: Path | None,
    strict: bool,
) -> None:
    """Find what the splits A and B share, and how they differ. Status 1 if they leak.

    Each is a TARGET. --key and --on may be given several times.
    """
    _require_writable(page)
    libc.keep_freed_memory()
    declared = _schema_file(schema)
    with prints_to_stderr():
        splits = [reader_of(load_target(target, root=root)) for target in (a, b)]
        _require_exclude_writable(write_exclude, splits[1], declared)
        if exclude is not None:
            splits[1].exclude(exclude, declared)
    with joined_ranks() as rank:
        comparison = _compared(
            splits, rank, schema=declared, key=key, on=on or None, workers=workers
        )
        _present(context, replace(comparison, a=a, b=b), rank, page, as_json)
        _write_exclude(comparison, write_exclude, rank)
    _exit_with_verdict(context, comparison, rank, strict)


@main.command()
@click.argument("target")
@click.option("--name", help="The schema's name.")
@click.option(
    "--limit",
    type=_POSITIVE,
    default=DEFAULT_LIMIT,
    show_default=True,
    metavar="N",
    help="Read at most N samples, drawn from all over the dataset.",
)
@click.option("--adopt", is_flag=True, help="Declare the guesses, instead of suggesting them.")
@_SPLIT
@_ROOT
def infer(
    target: str, name: str | None, limit: int, adopt: bool, split: str | None, root: Path | None
) -> None:
    """Print the schema file that most samples of TARGET follow, or that its layout implies."""
    with prints_to_stderr():
        loaded = load_target(target, split, root)
    if isinstance(loaded, SplitPath) and loaded.table is not None:
        data = as_data(loaded.table.schema)
        click.echo(yaml_text(styled({**data, "name": name or data["name"]})).encode(), nl=False)
        return
    with prints_to_stderr():
        dataset = reader_of(loaded)
        with terminal.progress_bar(dataset.known_count(limit) or limit) as advance:
            inference = Inference(dataset, name, limit, advance)
    click.echo(inference.yaml(adopt).encode(), nl=False)
    for line in inference.outliers():
        click.echo(f"outlier: {line}", err=True)


@main.command()
@click.argument("target")
@click.argument("folder", type=click.Path(path_type=Path))
@click.option("--schema", type=_FILE, help="A schema file. An untyped dataset needs one.")
@click.option(
    "--workers", type=click.IntRange(min=0), default=0, metavar="N", help="Read in N processes."
)
@click.option(
    "--on-error",
    type=click.Choice(["raise", "skip"]),
    default="raise",
    show_default=True,
    help="With skip, bad samples are left out, and listed in the manifest.",
)
@click.option("--overwrite", is_flag=True, help="Replace a dataset that was saved in FOLDER.")
@_SPLIT
@_ROOT
@click.pass_context
def save(
    context: click.Context,
    /,
    target: str,
    folder: Path,
    schema: Path | None,
    workers: int,
    on_error: Literal["raise", "skip"],
    overwrite: bool,
    split: str | None,
    root: Path | None,
) -> None:
    """Check every sample of TARGET, and save them in FOLDER as Arrow files."""
    declared = _schema_file(schema)
    with prints_to_stderr():
        dataset = load_target(target, split, root)
    if declared is not None:
        dataset = typed(dataset, declared)
    elif isinstance(dataset, SplitPath):
        dataset = reader_of(dataset).given
    if not any(True for _ in typed_parts(dataset)):
        raise TypedataError(
            f"{target} has no schema. Name a schema file with --schema. "
            "`typedata infer --adopt` prints one to start from."
        )
    with joined_ranks() as rank:
        try:
            with prints_to_stderr():
                saved = save_dataset(
                    dataset,
                    folder,
                    workers=workers,
                    on_error=on_error,
                    overwrite=overwrite,
                    distributed=True,
                )
        except SampleError as error:
            _complain(
                f"{error}\nNothing was saved. To leave such samples out, say --on-error skip."
            )
            context.exit(ERRORS)
    if rank == 0:
        click.echo(printable(f"Saved {counted(len(saved), 'sample')} in {folder}"))


@main.command()
@click.argument("old", type=click.Path(path_type=Path))
@click.argument("new", type=click.Path(path_type=Path))
@click.pass_context
def diff(context: click.Context, old: Path, new: Path) -> None:
    """List the changes between two schema files. Status 1 if one is breaking."""
    changes = diff_schemas(load_schema(old), load_schema(new))
    terminal.print_changes(changes)
    if any(change.breaks for change in changes):
        context.exit(ERRORS)


@main.command()
@click.argument("files", metavar="FILE...", nargs=-1, required=True)
@click.option("--json", "as_json", is_flag=True, help="Print JSON, keyed by file.")
@click.option("--quiet", "-q", is_flag=True, help="Print errors only.")
@click.pass_context
def show(context: click.Context, files: tuple[str, ...], as_json: bool, quiet: bool) -> None:
    """Check schema files, and print what their samples and batches hold."""
    layouts = {}
    for file in files:
        try:
            layouts[file] = describe(load_schema(file))
        except SchemaError as error:
            _complain(str(error))
    if as_json and not quiet:
        click.echo(json.dumps(layouts, indent=2))
    elif not quiet:
        for file, layout in layouts.items():
            terminal.print_layout(file, layout)
    if layouts.keys() != set(files):
        context.exit(COULD_NOT_RUN)


@main.command()
@click.argument("schema")
def codegen(schema: str) -> None:
    """Print a typed Python module for SCHEMA: a schema file, or a class as file.py:Name."""
    file = Path(schema)
    if file.suffix == ".py" or (":" in file.name and not file.exists()):
        with prints_to_stderr():
            found, defined = load_schema_class(schema)
        module = generate(found, file.name, defined)
    else:
        module = generate(load_schema(file), file.name)
    click.echo(module.encode(), nl=False)
