# Each target sets up what it needs under .venv, .demo and .cache. docs/testing.md describes them.
PYTHON ?= python3
BIN := .venv/bin
SUITES := ansible operations install browser db deploy host openstack

.PHONY: demo test check format bench constraints $(SUITES:%=test-%)

demo: .demo/venv/.built
	@examples/demo .demo

test: .venv/.built
	$(BIN)/pytest -q -n 3 --dist worksteal tests

check: .venv/.built
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

format: .venv/.built
	$(BIN)/ruff check --fix-only -q .
	$(BIN)/ruff format -q .

# Suites on real components. FULL=1 runs all of a suite, and not the subset that CI runs.
$(SUITES:%=test-%): test-%: .venv/.built
	for setup in $(wildcard suites/$*/setup*); do $$setup || exit; done
	$(BIN)/pytest -q --durations=5 suites/$*

# BENCH="claims scale" runs only those.
BENCH ?= $(sort $(basename $(notdir $(filter-out bench/_%,$(wildcard bench/*.py)))))
bench: .venv/.built
	failed=; for name in $(BENCH); do $(BIN)/python -m bench.$$name || failed="$$failed $$name"; done; \
	test -z "$$failed" || { echo "Missed:$$failed"; exit 1; }

constraints: .venv/.built
	$(BIN)/uv pip compile -q --no-header --no-annotate pyproject.toml --extra dev -o constraints.txt
	$(BIN)/uv pip compile -q --no-header --no-annotate suites/openstack/requirements.in \
		-o suites/openstack/constraints.txt

.venv/.built: pyproject.toml constraints.txt
	test -x $(BIN)/uv || { $(PYTHON) -m venv .venv && $(BIN)/pip install -q --disable-pip-version-check -c constraints.txt uv; }
	$(BIN)/uv pip install -q -p $(BIN)/python --compile-bytecode -c constraints.txt -e '.[dev]'
	touch $@

.demo/venv/.built: pyproject.toml constraints.txt
	$(PYTHON) -m venv .demo/venv
	.demo/venv/bin/pip install -q --disable-pip-version-check -c constraints.txt -e .
	touch $@
