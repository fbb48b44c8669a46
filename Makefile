PYTHON ?= python3
BIN := .venv/bin
READY := .venv/.ready

.PHONY: demo test test-fast test-newest lint setup schema versions

demo: setup
	$(BIN)/edgegauge run zoo:mobilenet_v2

# Many tests mostly wait for a budget or a daemon, so three suit two cores.
test: lint setup
	$(BIN)/pytest --numprocesses 3 --dist loadgroup

# These need no system package, no daemon and no corpus.
FAST_TESTS := $(addprefix tests/, check/test_parts.py check/test_tasks.py cli/test_until_option.py \
	commands/test_gates.py commands/test_import.py commands/tune/test_report.py \
	commands/tune/test_search.py data lab/test_deletion.py lab/test_queue.py \
	programs/test_pasted_logs.py released report/test_answers.py stats/test_statistics.py \
	targets/test_sensors.py timing worker/test_protocol.py)

test-fast: $(READY)
	$(BIN)/pytest --numprocesses 2 -m "not slow" -k "not postgres" $(FAST_TESTS)

# The one target that an outside release can break: the wheel, with no list of versions.
test-newest: $(READY)
	EDGEGAUGE_TEST_NEWEST=1 $(BIN)/pytest --numprocesses 2 tests/project/test_installation.py -k wheel

lint: $(READY)
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/clang-format --dry-run --Werror $$(find src -name '*.[ch]')
	$(BIN)/mypy
	$(BIN)/lint-imports --no-logo

setup: $(READY)
	-$(BIN)/edgegauge install pnnx

# The package's version is in __init__.py.
$(READY): pyproject.toml versions/development.txt scripts/setup_venv.py src/edgegauge/__init__.py
	@$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 11) and "edgegauge needs Python 3.11 or later: make PYTHON=python3.12 ...")'
	test -x $(BIN)/pip || $(PYTHON) -m venv .venv
	PYTHONPATH=src $(BIN)/python scripts/setup_venv.py
	$(BIN)/python -m compileall -q src
	touch $@

# It must work when a changed range no longer admits the list, so it uses .venv as it is.
versions:
	test -e $(READY) || $(MAKE) $(READY)
	$(BIN)/python scripts/renew_versions.py $(ARGS)

schema: $(READY)
	$(BIN)/python -c 'import json; from edgegauge.record.files import json_schema; \
		print(json.dumps(json_schema(), indent=1))' > docs/record.schema.json
