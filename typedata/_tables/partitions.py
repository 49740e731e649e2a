"""The columns that the names of folders hold, as in `year=2024/part-0.parquet`."""

from typedata._tables.extra import require_tables_extra
from typedata._tables.file_kinds import refusal
from typedata._tables.paths import DataFiles

Partition = dict[str, int | str | None]


def partitions_of(files: DataFiles) -> list[Partition]:
    """For each file, as `pyarrow.dataset` reads them. No file is opened."""
    folders = [path.relative_to(files.base).parent.as_posix() for path in files.paths]
    if not any("=" in folder for folder in folders):
        return [{} for _ in folders]
    require_tables_extra(f"Reading the partitions of {files.base}")
    import pyarrow as pa
    from pyarrow import dataset, fs

    names = [f"/{folder}/{number}" for number, folder in enumerate(folders)]
    options = dataset.FileSystemFactoryOptions("/", dataset.HivePartitioning.discover())
    try:
        finder = dataset.FileSystemDatasetFactory(
            fs.LocalFileSystem(), names, dataset.IpcFileFormat(), options
        )
        schema = finder.inspect(fragments=0)
        fragments = finder.finish(schema).get_fragments()
    except pa.ArrowException as error:
        raise refusal(files.base, f"has partitions that pyarrow cannot read: {error}") from None
    found = {each.path: dataset.get_partition_keys(each.partition_expression) for each in fragments}
    return [{key: found[name][key] for key in schema.names if key in found[name]} for name in names]
