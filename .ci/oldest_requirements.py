"""Print the requirements of `make test-oldest`: each dependency at exactly its lower bound."""

import tomllib
from pathlib import Path

ROOT = Path(__file__).parent.parent

project = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
for group in (project["dependencies"], *project["optional-dependencies"].values()):
    for requirement in group:
        print(requirement.replace(">=", "=="))

# The tests' own packages may be older than their pins, where those would refuse a lower bound.
print((ROOT / "requirements-test.txt").read_text().replace("==", "<="))
