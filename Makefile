PYTHON ?= python3
BIN := .venv/bin
# `accelerate launch`, without its traceback after an error or its kill 5 s after Ctrl-C.
LAUNCH := .venv/bin/python launcher.py
DEMO := runs/vits_quick-demo

.PHONY: install voice train test lint

install: .venv/.installed

voice: .venv/.installed
	$(LAUNCH) train_vits -p Configs/vits_quick.yml
	$(BIN)/python synthesize.py $(DEMO) --speaker low --text "This is the first time that I speak." -o $(DEMO)/hello.wav

train: .venv/.installed
	$(LAUNCH) train_vits -p Configs/vits.yml $(ARGS)

test: .venv/.installed-dev
	$(BIN)/pytest -n 2 --dist worksteal $(ARGS)

lint: .venv/.installed-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy

$(BIN)/python:
	@$(PYTHON) -c 'import sys; sys.exit(0 if sys.version_info >= (3, 11) else "voxloop needs Python 3.11 or 3.12. Name one, as in: make voice PYTHON=python3.12")'
	$(PYTHON) -m venv .venv

.venv/.installed: requirements.txt | $(BIN)/python
	$(BIN)/python -m pip install -r requirements.txt
	touch $@

.venv/.installed-dev: requirements.txt requirements-dev.txt | $(BIN)/python
	$(BIN)/python -m pip install -r requirements-dev.txt
# Piper's trainer needs it on Python 3.12 too, where only a newer Cython than it asks for builds it.
	$(BIN)/python -m pip install --no-build-isolation monotonic-align
	$(BIN)/python -m pip install --no-deps style-bert-vits2==2.5.0
# Apart from the rest, since Accelerate and transformers would spend seconds on it in every test.
	$(BIN)/python -m pip install --no-deps --upgrade --target .venv/deepspeed "deepspeed>=0.20.3,<0.21" hjson msgpack py-cpuinfo
# Exports must speak in both major versions, and only the first has espeak-ng.
	$(BIN)/python -m pip install --no-deps --upgrade --target .venv/sherpa-onnx-1 sherpa-onnx==1.13.8 sherpa-onnx-core==1.13.8
	touch $@ .venv/.installed
