PYTHON ?= python3
BIN := .venv/bin
INSTALLED := .venv/.installed

.PHONY: install run test lint bench bench-gpu

install: $(INSTALLED)

$(INSTALLED): pyproject.toml constraints.txt
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet --constraint constraints.txt --editable '.[dev]'
	touch $@

run: install
	$(BIN)/fairtune sweep fmil-adult
	$(BIN)/fairtune pareto fmil-adult --metric rd --max 0.05

# Reordered, the files of a few long tests would come last and leave a core idle.
# Each of the many processes that tests start would otherwise compile the package, and spin threads.
test: install
	$(BIN)/python -m compileall -q fairtune
	OMP_NUM_THREADS=1 $(BIN)/pytest --numprocesses 2 --dist loadfile --no-loadscope-reorder

lint: install
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

# About an hour on two cores, which must be idle. docs/performance.md lists the other benchmarks.
bench: install
	$(BIN)/python benchmarks/against_stock.py
	$(BIN)/python benchmarks/arithmetic.py
	$(BIN)/python benchmarks/against_usual.py
	$(BIN)/python benchmarks/cnn_step.py
	$(MAKE) bench-gpu PYTHON=$(BIN)/python

# With any Python that has PyTorch and the trainers' libraries; it installs nothing.
bench-gpu:
	PYTHONPATH=. $(PYTHON) benchmarks/gpu.py
