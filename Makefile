# Needs Python 3.11+ and make. Each target sets up what it uses, in .venv.
PYTHON ?= python3
VENV := .venv
# The environment's own Spark and Python, whatever else is installed, and on loopback.
unexport SPARK_HOME PYSPARK_DRIVER_PYTHON
BIN := $(CURDIR)/$(VENV)/bin
WITH_SPARK := PATH="$(BIN):$$PATH" PYSPARK_PYTHON="$(BIN)/python" SPARK_LOCAL_IP=127.0.0.1 scripts/with-java
SUBMIT := $(WITH_SPARK) spark-submit --properties-file conf/local.properties \
	--driver-java-options -Dlog4j2.configurationFile=conf/quiet-log4j2.properties

.PHONY: help demo test test-cluster lint dist bench

help:
	@echo "make demo          train and score a generated table through spark-submit"
	@echo "make test          run the tests (ARGS='-k name' goes to pytest)"
	@echo "make test-cluster  run the slow tests: clusters, Connect, stores, old versions and packaging"
	@echo "make lint          check style, types and the direction of imports"
	@echo "make dist          build the wheel, and the bundle for spark-submit, in dist/"
	@echo "make bench         time lrspark beside its peers (ARGS goes to benchmarks/run.py)"

$(VENV)/bin/pip:
	@$(PYTHON) -c 'import sys; sys.exit(0 if sys.version_info >= (3, 11) else "lrspark needs Python 3.11 or later. Name one: make PYTHON=python3.11 ...")'
	$(PYTHON) -m venv $(VENV)

# One stamp for each extra in pyproject.toml.
$(VENV)/extra-%: pyproject.toml | $(VENV)/bin/pip
	$(VENV)/bin/pip install --quiet --disable-pip-version-check --editable '.[$*]'
	@touch $@

demo: $(VENV)/extra-spark
	@$(VENV)/bin/python examples/make_customers.py demo
	@printf '\n== spark-submit jobs/train.py simple --config conf/simple.toml\n'
	@$(SUBMIT) jobs/train.py simple --config conf/simple.toml
	@printf '\n== spark-submit jobs/train.py logistic --config conf/logistic.toml\n'
	@$(SUBMIT) jobs/train.py logistic --config conf/logistic.toml
	@printf '\n== spark-submit jobs/score.py --config conf/score.toml\n'
	@$(SUBMIT) jobs/score.py --config conf/score.toml

test: $(VENV)/extra-test
	@$(WITH_SPARK) pytest --numprocesses 2 --dist loadfile $(ARGS)

test-cluster: $(VENV)/extra-test
	@$(WITH_SPARK) pytest -m cluster $(ARGS)

lint: $(VENV)/extra-test
	$(VENV)/bin/ruff check
	$(VENV)/bin/ruff format --check
	$(VENV)/bin/mypy
	$(VENV)/bin/lint-imports

dist: | $(VENV)/bin/pip
	$(VENV)/bin/pip install --quiet --disable-pip-version-check --editable .
	$(VENV)/bin/pip wheel --quiet --disable-pip-version-check --no-deps --wheel-dir dist .
	$(VENV)/bin/lrspark bundle dist

bench: $(VENV)/extra-bench
	@$(WITH_SPARK) python benchmarks/run.py $(ARGS)
