PYTHON ?= python3
BIN := .venv/bin

.PHONY: setup demo test test-all lint bench cuda

setup: .venv/dev

demo: .venv/core
	$(BIN)/python examples/demo.py

test: .venv/dev
	$(BIN)/pytest -m "not slow" -n 2 --dist loadfile

test-all: test
	$(BIN)/pytest -m slow -n 2 --dist loadfile

lint: .venv/dev
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/mypy
	$(BIN)/lint-imports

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

.venv/dev: .venv/core requirements-dev.txt
	$(BIN)/pip install --quiet -r requirements-dev.txt
	touch $@
