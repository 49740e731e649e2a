PYTHON ?= python3
# The interpreters of `make test-3.14` and `make test-oldest`.
PYTHON_3_14 ?= python3.14
PYTHON_OLDEST ?= python3.11
BIN := .venv/bin
QUICK := -m "not slow" -n 2 --dist loadfile
# Quick tests that lean on torch's private names and behaviour, which each release may change.
NEAR_TORCH := tests/batch tests/memory tests/loader/test_like_dataloader.py \
	tests/integrations/test_default_collate.py $(wildcard tests/integrations/test_torch_*.py)

.PHONY: setup demo test test-all test-3.14 test-oldest test-vision lint docs bench cuda

setup: .venv/dev

demo: .venv/core
	$(BIN)/python examples/demo.py

test: .venv/dev
	$(BIN)/pytest $(QUICK)

test-all: test
	$(BIN)/pytest -m slow -n 2 --dist loadfile

# The quick tests on Python 3.14, and with each dependency at its lower bound in pyproject.toml.
# Compiling modules as they are imported, and not all when they are installed, saves minutes.
test-3.14 test-oldest: test-%: .venv-%/ready
	PYTHONDONTWRITEBYTECODE= .venv-$*/bin/pytest $(QUICK)

# With torchvision, MONAI and albumentations, in an environment that has the newest torch.
test-vision: .venv-vision/ready
	PYTHONDONTWRITEBYTECODE= .venv-vision/bin/pytest $(QUICK) tests/vision $(NEAR_TORCH)

lint: .venv/dev
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/mypy
	$(BIN)/lint-imports

docs: .venv-docs/ready
	.venv-docs/bin/mkdocs build

bench: .venv/dev
	$(BIN)/python -m benchmarks

# The CUDA tests, which fail here rather than skip, and then the device benchmark.
cuda: .venv/dev
	TYPEDATA_REQUIRE_CUDA=1 $(BIN)/pytest -m cuda
	$(BIN)/python -m benchmarks.device

.venv/core: requirements.txt pyproject.toml
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet -r requirements.txt -e .
	touch $@

.venv/dev: .venv/core requirements-dev.txt requirements-test.txt
	$(BIN)/pip install --quiet -r requirements-dev.txt
	touch $@

.venv-3.14/ready: requirements.txt requirements-test.txt pyproject.toml
	$(PYTHON_3_14) -m venv $(@D)
	$(@D)/bin/pip install --quiet --no-compile -r requirements.txt -r requirements-test.txt -e .
	touch $@

.venv-oldest/ready: .ci/oldest_requirements.py requirements-test.txt pyproject.toml
	$(PYTHON_OLDEST) -m venv $(@D)
	$(@D)/bin/python .ci/oldest_requirements.py > $(@D)/requirements.txt
	$(@D)/bin/pip install --quiet --no-compile -r $(@D)/requirements.txt -e .
	touch $@

.venv-vision/ready: requirements-vision.txt pyproject.toml
	$(PYTHON) -m venv $(@D)
	$(@D)/bin/pip install --quiet --no-compile -r requirements-vision.txt -e .
	touch $@

.venv-docs/ready: requirements-docs.txt
	$(PYTHON) -m venv $(@D)
	$(@D)/bin/pip install --quiet --no-compile -r requirements-docs.txt
	touch $@
