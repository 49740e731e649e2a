PYTHON ?= python3
# The interpreters of `make test-3.14` and `make test-oldest`.
PYTHON_3_14 ?= python3.14
PYTHON_OLDEST ?= python3.11
BIN := .venv/bin
PARALLEL := -n 2 --dist loadfile
# Tests that lean on torch's private names and behaviour, which each release may change.
NEAR_TORCH := tests/batch tests/collate/kernel tests/loader/test_like_dataloader.py \
	tests/integrations/test_default_collate.py $(wildcard tests/integrations/test_torch_*.py)

KERNEL := typedata/_collate/kernel
KERNEL_SOURCES := setup.py $(wildcard $(KERNEL)/*.[ch])
WARNINGS := -Wall -Wextra -Wshadow -Wconversion -Werror
SANITIZERS := -fsanitize=address,undefined -fno-sanitize-recover=all -fno-wrapv -g

.PHONY: setup demo test test-all test-3.14 test-oldest test-vision test-sanitized lint docs bench cuda

setup: .venv/dev .venv/kernel

demo: .venv/core
	$(BIN)/python examples/demo.py

test: setup
	$(BIN)/pytest $(PARALLEL) -m "not (long or slow)"

# The property tests run again here, with ten times the examples.
test-all: test
	TYPEDATA_EXAMPLES=60 $(BIN)/pytest $(PARALLEL) -m "long or slow or hypothesis"

# All but the slow tests on Python 3.14, and with each dependency at its lower bound in pyproject.toml.
# Compiling modules as they are imported, and not all when they are installed, saves minutes.
test-3.14 test-oldest: test-%: .venv-%/installed
	PYTHONDONTWRITEBYTECODE= .venv-$*/bin/pytest $(PARALLEL) -m "not slow"

# With torchvision, MONAI, albumentations and LitData, in an environment that has the newest torch.
test-vision: .venv-vision/installed
	PYTHONDONTWRITEBYTECODE= .venv-vision/bin/pytest $(PARALLEL) -m "not slow" \
		tests/vision $(NEAR_TORCH)

# The kernel's tests, on a copy of the package whose kernel checks every access and every sum.
test-sanitized: setup
	rm -rf build/sanitized
	CFLAGS="$(WARNINGS) $(SANITIZERS)" LDFLAGS="$(SANITIZERS)" $(BIN)/python setup.py --quiet \
		build --build-lib build/sanitized --build-temp build/sanitized/objects
	LD_PRELOAD="$$($(CC) -print-file-name=libasan.so) $$($(CC) -print-file-name=libstdc++.so)" \
	ASAN_OPTIONS=detect_leaks=0:allocator_may_return_null=1 PYTHONMALLOC=malloc \
	TYPEDATA_SANITIZED=1 TYPEDATA_EXAMPLES=60 \
		$(BIN)/pytest -o pythonpath="build/sanitized ." --import-mode=importlib --capture=sys -n 2 \
		tests/collate/kernel

lint: .venv/dev
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/mypy
	$(BIN)/lint-imports

docs: .venv-docs/ready
	.venv-docs/bin/mkdocs build

bench: setup
	$(BIN)/python -m benchmarks

# The CUDA tests, which fail here rather than skip, and then the device benchmark.
cuda: setup
	TYPEDATA_REQUIRE_CUDA=1 $(BIN)/pytest -m cuda
	$(BIN)/python -m benchmarks.device

.venv/core: requirements.txt pyproject.toml
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet -r requirements.txt -e .
	touch $@

.venv/dev: .venv/core requirements-dev.txt requirements-test.txt
	$(BIN)/pip install --quiet -r requirements-dev.txt
	touch $@

# An install goes on without the kernel if that does not compile. Here any warning stops us.
.venv/kernel: .venv/core $(KERNEL_SOURCES)
	rm -f $(KERNEL)/_native*.so
	CFLAGS="$(WARNINGS)" $(BIN)/python setup.py --quiet build_ext --inplace --force
	ls $(KERNEL)/_native*.so
	touch $@

# Apart from the requirements, since two builds of the kernel must not run at once.
.venv-%/installed: .venv-%/ready $(KERNEL_SOURCES)
	$(@D)/bin/pip install --quiet --no-deps -e .
	touch $@

.venv-3.14/ready: requirements.txt requirements-test.txt pyproject.toml
	$(PYTHON_3_14) -m venv $(@D)
	$(@D)/bin/pip install --quiet --no-compile -r requirements.txt -r requirements-test.txt
	touch $@

.venv-oldest/ready: .ci/oldest_requirements.py requirements-test.txt pyproject.toml
	$(PYTHON_OLDEST) -m venv $(@D)
	$(@D)/bin/python .ci/oldest_requirements.py > $(@D)/requirements.txt
	$(@D)/bin/pip install --quiet --no-compile -r $(@D)/requirements.txt
	touch $@

.venv-vision/ready: requirements-vision.txt pyproject.toml
	$(PYTHON) -m venv $(@D)
	$(@D)/bin/pip install --quiet --no-compile -r requirements-vision.txt
	touch $@

.venv-docs/ready: requirements-docs.txt
	$(PYTHON) -m venv $(@D)
	$(@D)/bin/pip install --quiet --no-compile -r requirements-docs.txt
	touch $@
