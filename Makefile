# Each target installs what it needs into a virtual environment of its own.
PYTHON ?= python3
# The newest peers need Python 3.12 or later.
BENCH_PYTHON ?= python3.12

# The CuPy extra that suits this machine's driver, if it has one.
CUDA := $(shell nvidia-smi 2>/dev/null | sed -n 's/.*CUDA Version: \(1[23]\).*/,cuda\1/p')

.PHONY: demo test test-install lint bench

demo: .venv-demo/ready
	.venv-demo/bin/python examples/flights.py

test: .venv/ready
	.venv/bin/python -m pytest -n auto -m "not install and not slow"

# The wheel, a git URL and the Dockerfile's steps, each in a clean environment. It needs PyPI.
test-install: .venv/ready
	.venv/bin/python -m pytest -n auto -m install

lint: .venv/ready
	.venv/bin/ruff check .
	.venv/bin/ruff format --check .
	.venv/bin/mypy

bench: .venv-bench/ready
	.venv-bench/bin/python -m benchmarks $(ARGS)

.venv/ready: EXTRAS = test,lint
.venv-demo/ready: EXTRAS = demo$(CUDA)
.venv-bench/ready: EXTRAS = bench$(CUDA)
.venv-bench/ready: PYTHON = $(BENCH_PYTHON)

%/ready: pyproject.toml
	$(PYTHON) -m venv $*
	$*/bin/python -m pip install --quiet --no-compile --editable ".[$(EXTRAS)]"
	touch $@
