# Each target makes its own virtual environment. Choose the interpreter with PYTHON=...
PYTHON ?= python3
VERSION := $(shell $(PYTHON) -c 'import sys; print("%d.%d" % sys.version_info[:2])')
VENV = .venv-$(1)-$(VERSION)
INSTALL_demo = -e .
INSTALL_test = -e '.[dask,sklearn]' --group test --group lint --group docs
INSTALL_bench = -e '.[dask,sklearn]' --group bench
TEST := $(call VENV,test)
# Whoever can write to JAX's cache can run code, so it lives beside the environment's own code.
PYTEST = JAX_COMPILATION_CACHE_DIR="$(CURDIR)/$(TEST)/jax-cache" \
	JAX_PERSISTENT_CACHE_MIN_COMPILE_TIME_SECS=0 $(TEST)/bin/pytest -n auto

.PHONY: demo test slow long lint manual docs bench calibration
.PRECIOUS: .venv-%-$(VERSION)/ready

demo: $(call VENV,demo)/ready
	$(<D)/bin/bayeslin demo --out demo-output

# Each core has a worker already, so BLAS's own threads would only wait.
test: $(TEST)/ready
	OPENBLAS_NUM_THREADS=1 $(PYTEST) --dist loadfile

# Bulk property tests, most of the samplers' models and the Dask cluster.
slow: $(TEST)/ready
	OPENBLAS_NUM_THREADS=1 $(PYTEST) --dist loadgroup -m 'slow and not long' tests

# Calibration of the Gaussian models, and every answer of every model by NUTS.
long: $(TEST)/ready
	OPENBLAS_NUM_THREADS=1 $(PYTEST) --dist loadgroup -m long tests

lint: $(TEST)/ready
	$(TEST)/bin/ruff check .
	$(TEST)/bin/ruff format --check .
	$(TEST)/bin/mypy
	$(TEST)/bin/lint-imports --no-cache

# Runs the notebooks, and the code blocks of the README and the docs.
manual: $(TEST)/ready
	$(PYTEST) -m manual tests

docs: $(TEST)/ready
	$(TEST)/bin/mkdocs build --strict

calibration: $(TEST)/ready
	$(TEST)/bin/python -m tests.calibration

bench: $(call VENV,bench)/ready
	$(<D)/bin/python -m benchmarks

.venv-%-$(VERSION)/ready: pyproject.toml
	$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 11) and "Python 3.11 or later is needed: set PYTHON.")'
	$(PYTHON) -m venv $(@D)
	$(@D)/bin/python -m pip install --quiet 'pip>=25.1'
	$(@D)/bin/python -m pip install --quiet $(INSTALL_$*)
	touch $@
