# Builds against the libtorch inside the installed torch: make PYTHON=../../.venv/bin/python
PYTHON ?= python3
TORCH := $(shell $(PYTHON) -c "import os, torch; print(os.path.dirname(torch.__file__))")

run_model: run_model.cpp
	$(CXX) -std=c++20 -I$(TORCH)/include $< -o $@ \
		-L$(TORCH)/lib -Wl,-rpath,$(TORCH)/lib -ltorch_cpu -lc10
