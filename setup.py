"""Builds the optional C kernel. All else about the package is in pyproject.toml."""

import sys
from glob import glob

from setuptools import Extension, setup

FOLDER = "typedata/_collate/kernel"

kernel = Extension(
    f"{FOLDER}/_native".replace("/", "."),
    sources=sorted(glob(f"{FOLDER}/*.c")),
    depends=sorted(glob(f"{FOLDER}/*.h")),
    # Some Pythons are built with -O2, at which GCC does not vectorise the kernel's loops.
    extra_compile_args=[] if sys.platform == "win32" else ["-O3", "-fvisibility=hidden"],
    py_limited_api=True,  # one build serves every Python from 3.11
    optional=True,  # without a compiler, the package installs without it
)

setup(ext_modules=[kernel], options={"bdist_wheel": {"py_limited_api": "cp311"}})
