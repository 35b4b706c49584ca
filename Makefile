PYTHON ?= python3

.PHONY: demo test lint docs

demo test lint docs:
	$(PYTHON) run.py $@
