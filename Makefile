# Each target makes the virtual environment that it needs.
PYTHON ?= python3
TORCHREC_NEEDS = cloudpickle iopath lightning-utilities pyre-extensions 'pyvers<0.3' tensordict torchmetrics tqdm
TENSORFLOW_MINOR = from importlib.metadata import version; print(version("tensorflow-cpu").rpartition(".")[0])

.PHONY: demo test lint bench fuzz

demo: .venv-demo/ready
	.venv-demo/bin/python examples/demo.py $(if $(FILE),"$(FILE)") $(if $(LABEL),--label "$(LABEL)")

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

# TorchRec and tf_keras ask for the GPU builds of FBGEMM and TensorFlow, so they go in last, with their
# dependencies named here.
.venv/ready: pyproject.toml Makefile
	$(PYTHON) -m venv .venv
	.venv/bin/pip install -q torch==2.13.0
	.venv/bin/pip install -q -e ".[test]" $(TORCHREC_NEEDS)
	.venv/bin/pip install -q --no-deps torchrec==1.8.0 fbgemm-gpu-cpu==1.8.0
	.venv/bin/pip install -q --no-deps "tf_keras~=$$(.venv/bin/python -c '$(TENSORFLOW_MINOR)').0"
	touch $@
