# Where a version manager lacks the release in .python-version, `python3` fails or is too old in
# this directory. The machine's default interpreter is used then.
FIND_PYTHON := python3 -c 'import sys; assert sys.version_info >= (3, 14); print(sys.executable)'
PYTHON ?= $(shell $(FIND_PYTHON) 2>/dev/null || (cd / && $(FIND_PYTHON) 2>/dev/null))
VENV ?= .venv
KILLS ?= 200
BIN := $(VENV)/bin

.PHONY: demo test soak lint constraints

demo: $(VENV)/.installed
	$(BIN)/miptrack demo

# Three processes suit two cores, since many tests wait for a budget or a subprocess.
test: $(VENV)/.installed-dev
	$(BIN)/pytest -q -n 3 --dist loadfile

soak: $(VENV)/.installed
	$(BIN)/python benchmarks/soak.py --kills $(KILLS)

lint: $(VENV)/.installed-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

# Pin the newest versions that fit pyproject.toml.
constraints: $(BIN)/uv
	$(BIN)/uv pip compile -q pyproject.toml --extra dev --group benchmark --universal \
		--python-version 3.14 --upgrade --no-header --no-annotate -o constraints.txt

$(BIN)/uv:
	$(or $(PYTHON),$(error Python 3.14 or later is required; name it with PYTHON=...)) -m venv $(VENV)
	$(BIN)/pip install -q uv

$(VENV)/.installed: pyproject.toml constraints.txt | $(BIN)/uv
	$(BIN)/uv pip install -q --python $(BIN)/python --compile-bytecode -c constraints.txt -e .
	touch $@

$(VENV)/.installed-dev: pyproject.toml constraints.txt | $(BIN)/uv
	$(BIN)/uv pip install -q --python $(BIN)/python --compile-bytecode -c constraints.txt -e '.[dev]'
	touch $@ $(VENV)/.installed
