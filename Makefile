# Each target makes the virtual environment that it needs.
PYTHON ?= python3

.PHONY: demo test lint bench fuzz

demo: .venv-demo/ready
	.venv-demo/bin/python examples/demo.py $(if $(FILE),"$(FILE)")

test: .venv/ready
	.venv/bin/python -m pytest -q -n auto --maxprocesses 4 $(ARGS)

lint: .venv/ready
	.venv/bin/ruff check .
	.venv/bin/ruff format --check .
	.venv/bin/mypy

bench: .venv/ready
	.venv/bin/python -m benchmarks $(GROUPS)

fuzz: .venv/ready
	NUMBA_BOUNDSCHECK=1 .venv/bin/python tests/fuzzing.py $(or $(MINUTES),30) $(CHECKS)

.venv-demo/ready: pyproject.toml
	$(PYTHON) -m venv .venv-demo
	.venv-demo/bin/pip install -q -e ".[demo]"
	touch $@

.venv/ready: pyproject.toml
	$(PYTHON) -m venv .venv
	.venv/bin/pip install -q -e ".[test]"
	touch $@
