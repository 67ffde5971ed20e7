# Every target sets up what it needs. PYTHON=... uses an environment that you already have, and installs nothing.
ifdef PYTHON
INSTALLED :=
else
PYTHON := .venv/bin/python
INSTALLED := .venv/installed
endif

.PHONY: install run test test-gpu test-cluster lint types imports docs

install: $(INSTALLED)

.venv/installed: pyproject.toml requirements-dev.txt
	python3 -m venv .venv
	.venv/bin/pip install --quiet -r requirements-dev.txt -e .
	touch $@

run: $(INSTALLED)
	$(PYTHON) -m nccl_sweep.pipelines.cli run --out results

test: $(INSTALLED)
	$(PYTHON) -m pytest -m "not cluster and not gpu and not netns" -n 2 --dist loadfile $(ARGS)
	$(PYTHON) -m pytest -m netns $(ARGS)  # alone, because they time real links

test-gpu: $(INSTALLED)
	$(PYTHON) -m pytest -m gpu tests/e2e/gpu $(ARGS)

test-cluster: $(INSTALLED)
	tests/support/lab/lab test $(ARGS)

lint: $(INSTALLED)
	$(PYTHON) -m ruff check .
	$(PYTHON) -m ruff format --check .

# mypy and import-linter do not follow setuptools' package-dir, so they are shown the installed layout through links.
LAYOUT := .cache/layout
$(LAYOUT):
	mkdir -p $@/nccl_sweep
	for p in components configs pipelines; do ln -sfn ../../../$$p $@/nccl_sweep/$$p; done

types: $(INSTALLED) | $(LAYOUT)
	MYPYPATH=$(LAYOUT) $(PYTHON) -m mypy -p nccl_sweep

imports: $(INSTALLED) | $(LAYOUT)
	PYTHONPATH=$(LAYOUT) $(dir $(shell command -v $(PYTHON)))lint-imports --no-cache

docs: $(INSTALLED)
	$(PYTHON) -m mkdocs build --strict --site-dir .cache/site
