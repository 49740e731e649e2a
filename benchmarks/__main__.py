"""python -m benchmarks [NAME ...] [--data FOLDER]"""

import argparse
import os
import subprocess
import sys
from pathlib import Path

NAMES = (
    "checks",
    "collators",
    "small_samples",
    "loaders",
    "files",
    "tables",
    "table_memory",
    "layouts",
    "parquet_memory",
    "verifying",
    "scaling",
    "packing",
    "growth",
    "long_runs",
    "audit",
    "near_duplicates",
    "findings",
)


def main() -> None:
    parser = argparse.ArgumentParser(description="Run the benchmarks, each in a fresh process.")
    parser.add_argument("names", nargs="*", metavar="NAME", help=f"of {', '.join(NAMES)}")
    parser.add_argument(
        "--data",
        type=Path,
        default=os.environ.get("TYPEDATA_DATA"),
        help="the folder of public data sets; without it, like data is made",
    )
    arguments = parser.parse_args()
    if unknown := set(arguments.names) - set(NAMES):
        parser.error(f"no such benchmark: {', '.join(unknown)}")
    for name in arguments.names or NAMES:
        command = [sys.executable, "-m", f"benchmarks.{name}", *filter(None, [arguments.data])]
        subprocess.run(command, check=True, env={**os.environ, "OMP_NUM_THREADS": "1"})


main()
