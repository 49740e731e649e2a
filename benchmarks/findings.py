"""How many planted faults `check` names with no schema, beside pandera and cleanvision.

    python -m benchmarks.findings DATA_FOLDER [DATASET ...]

A fault is named if the findings that the clean data lacks hold nine in ten of its samples, and
hold no more sound samples than faulty ones, apart from the originals of copies.
"""

import contextlib
import importlib.util
import io
import sys
import tempfile
import warnings
from collections import Counter
from collections.abc import Callable, Iterator
from pathlib import Path

import numpy as np
import pandas as pd
from PIL import Image

from benchmarks.planted import DATASETS, Data, Fault, Sample
from typedata import check

SHARES = {"one": 0.0, "5%": 0.05, "20%": 0.2}
RECALL = 0.9

Tool = Callable[[Data, list[Sample]], set[int] | None]
"""Gives the samples that it names, or `None` for data that it does not take."""


def dataset_of(data: Data, samples: list[Sample]) -> object:
    return pd.DataFrame(samples) if data.is_table else samples


def by_typedata(data: Data, samples: list[Sample]) -> set[int]:
    report = check(dataset_of(data, samples))
    named = {error.index for error in report.errors}
    return named.union(*(warning.indices for warning in report.warnings))


def by_pandera(data: Data, samples: list[Sample], *, from_clean: bool = False) -> set[int] | None:
    """pandera infers from the table that it is to check, as we do, or else from the clean one."""
    if not data.is_table:
        return None
    import pandera.pandas as pandera

    frame = pd.DataFrame(samples)
    schema = pandera.infer_schema(pd.DataFrame(data.samples) if from_clean else frame)
    try:
        schema.validate(frame, lazy=True)
    except pandera.errors.SchemaErrors as errors:
        return set(errors.failure_cases["index"].dropna().astype(int))
    return set()


def by_cleanvision(data: Data, samples: list[Sample]) -> set[int] | None:
    """cleanvision reads image files, so it takes only the faults that a PNG can hold."""
    if set(samples[0]) != {"image", "label"} or not all(map(_fits_a_file, samples)):
        return None
    if all(
        np.array_equal(a["image"], b["image"]) for a, b in zip(samples, data.samples, strict=True)
    ):
        return None if samples is not data.samples else _cleanvision_issues(samples)
    return _cleanvision_issues(samples)


def _fits_a_file(sample: Sample) -> bool:
    image = sample["image"]
    return (
        image.dtype == np.float32 and len(image) <= 3 and bool(((image >= 0) & (image <= 1)).all())
    )


def _cleanvision_issues(samples: list[Sample]) -> set[int]:
    from cleanvision import Imagelab

    with tempfile.TemporaryDirectory() as folder:
        for number, sample in enumerate(samples):
            pixels = (sample["image"].transpose(1, 2, 0) * 255).round().astype(np.uint8)
            Image.fromarray(pixels.squeeze()).save(f"{folder}/{number}.png", compress_level=0)
        with contextlib.redirect_stdout(io.StringIO()), contextlib.redirect_stderr(io.StringIO()):
            lab = Imagelab(data_path=folder, verbose=False)
            lab.find_issues(n_jobs=1, verbose=False)
    has_issue = lab.issues.filter(regex="^is_").any(axis=1)
    return {int(Path(path).stem) for path in lab.issues.index[has_issue]}


def tools() -> dict[str, Tool]:
    found: dict[str, Tool] = {"typedata": by_typedata}
    if importlib.util.find_spec("pandera"):
        found["pandera"] = by_pandera
        found["pandera, given the clean table"] = lambda *both: by_pandera(*both, from_clean=True)
    if importlib.util.find_spec("cleanvision"):
        found["cleanvision"] = by_cleanvision
    return found


def planted(
    data: Data, fault: Fault, share: float, sound: list[int], seed: int
) -> tuple[list[Sample], set[int], set[int]]:
    """The samples with a fault in some of the `sound` ones, those, and the others that it used."""
    count = max(1, round(share * len(data.samples)))
    chosen, others = np.random.default_rng(seed).choice(sound, (2, count), replace=False).tolist()
    samples = list(data.samples)
    for index, other in zip(chosen, others, strict=True):
        samples[index] = samples[index] | fault(samples[index], samples[other])
    return samples, set(chosen), set(others)


def verdicts(data: Data, tool: Tool, sound: list[int]) -> Iterator[tuple[str, list[bool]]]:
    """For each fault that the tool takes, whether it is named at each share."""
    known = tool(data, data.samples)
    for seed, (name, fault) in enumerate(data.faults.items() if known is not None else ()):
        row = []
        for share in SHARES.values():
            samples, faulty, originals = planted(data, fault, share, sound, seed)
            if (named := tool(data, samples)) is not None:
                is_found = len(named & faulty) >= RECALL * len(faulty)
                row.append(is_found and len(named - known - faulty - originals) <= len(faulty))
        if len(row) == len(SHARES):
            yield name, row


def main(folder: Path, only: list[str]) -> None:
    named, tried = Counter[str](), Counter[str]()
    for make in DATASETS:
        if only and make.__name__ not in only:
            continue
        data = make(folder)
        clean = check(dataset_of(data, data.samples))
        print(f"\n{make.__name__}, clean: {clean!r}")
        for finding in [*clean.errors, *clean.warnings]:
            print(f"  {str(finding).splitlines()[0]}")
        # Faults go where there is no finding yet, so that none is named for another reason.
        sound = sorted(set(range(len(data.samples))) - by_typedata(data, data.samples))
        ours = dict(verdicts(data, by_typedata, sound))
        for title, tool in tools().items():
            rows = ours if tool is by_typedata else dict(verdicts(data, tool, sound))
            for name, row in rows.items():
                marks = ", ".join(
                    s for s, is_named in zip(SHARES, row, strict=True) if not is_named
                )
                if marks:
                    print(f"  {title} misses {name}: {marks}")
                named[title] += sum(row)
                named[f"ours beside {title}"] += sum(ours[name])
                tried[title] += len(row)
    print()
    for title, count in tried.items():
        kinds, same = count // len(SHARES), named[f"ours beside {title}"]
        score = f"{named[title]} of {count} ({named[title] / count:.0%}), of {kinds} kinds"
        print(f"{title}: {score}" + (f"; typedata names {same} of these" * (title != "typedata")))


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    if len(sys.argv) > 1:
        main(Path(sys.argv[1]), sys.argv[2:])
    else:
        print("The faults are planted in the public data sets, whose folder was not given.")
