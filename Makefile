# Each target sets up what it needs, in .venv and build. Only a C++20 compiler and Python 3.10 or later are assumed.
PYTHON ?= python3
BUILD_OPTIONS ?=
PYTEST_OPTIONS ?=
# As in: make fuzz FUZZ_OPTIONS="--seed 0 --count 20000"
FUZZ_OPTIONS ?=
# The files and folders that `make lint` checks, as in: make lint FILES="src/opt python/tegula/errors.py"
FILES ?= .

# With its default shell, make may run a command itself and overlook the PATH below.
SHELL := /usr/bin/env bash
.SHELLFLAGS := -o pipefail -c
CORES := $(shell getconf _NPROCESSORS_ONLN)
VENV := $(CURDIR)/.venv
PIP := "$(VENV)/bin/python" -m pip install --quiet --disable-pip-version-check
export PATH := $(VENV)/bin:$(PATH)
CMAKE := cmake -S . -G Ninja --log-level=WARNING -DPython_EXECUTABLE="$(VENV)/bin/python"
CONFIGURE := $(CMAKE) -B build -DTEGULA_PRECOMPILE=ON $(BUILD_OPTIONS)

.PHONY: build demo test test-newest test-targets fuzz check-package test-sanitized fuzz-readers lint lint-format lint-python lint-cpp clean

# The package is installed in place: python/tegula is what `import tegula` finds, and the build puts the extension there.
.venv/base: pyproject.toml
	$(PYTHON) -m venv .venv
	$(PIP) 'nanobind>=3.1,<4' 'apache-tvm-ffi>=0.1.10,<0.2' nlohmann-json==3.12.0 numpy
	cmake --version 2>/dev/null | grep -qE 'version (3\.(2[2-9]|[3-9][0-9])|[4-9])' || $(PIP) cmake
	command -v ninja >/dev/null || $(PIP) ninja
	$(PIP) --editable . --config-settings wheel.cmake=false
	touch $@

# Root on Debian or Ubuntu gets GoogleTest as a system package. For anyone else who lacks it, CMake fetches it.
.venv/test: .venv/base
	if [ ! -e /usr/include/gtest ] && [ $$(id -u) = 0 ] && command -v apt-get >/dev/null; then \
	  apt-get update -qq && apt-get install -y -qq libgtest-dev; fi
	$(PIP) 'pytest>=9' hypothesis ml_dtypes
	touch $@

# These are pinned, since each version has its own opinions.
.venv/lint: .venv/base
	$(PIP) clang-format==14.0.6 clang-tidy==23.1.7 ruff==0.17.8 mypy==2.5.0
	touch $@

# A second environment, with whichever PyTorch is the newest and the Triton that it brings.
build/newest/ready: pyproject.toml
	$(PYTHON) -m venv build/newest
	build/newest/bin/pip install --quiet --disable-pip-version-check --no-compile --upgrade \
	  torch 'pytest>=9' numpy ml_dtypes --editable . --config-settings wheel.cmake=false
	touch $@

# It also writes the extension's stub, which is committed so that mypy and editors need no build.
build: .venv/base
	$(CONFIGURE)
	cmake --build build --parallel $(CORES) --target _core
	"$(VENV)/bin/python" -m nanobind.stubgen --quiet -m tegula._core -p src/bindings/stub_patterns.txt -o python/tegula/_core.pyi

demo: build
	"$(VENV)/bin/python" examples/demo.py

test: .venv/test
	$(CONFIGURE) -DTEGULA_TESTS=ON
	cmake --build build --parallel $(CORES)
	ctest --test-dir build --output-on-failure --parallel $(CORES)
	"$(VENV)/bin/python" -m pytest -q $(PYTEST_OPTIONS)

test-newest: build/newest/ready build
	build/newest/bin/python -m pytest -q tests/compat tests/runtime/test_alias.py $(PYTEST_OPTIONS)

# Builds twice more, so it is not part of `test`.
check-package:
	PYTHON="$(PYTHON)" CMAKE_ARGS="$(BUILD_OPTIONS)" tools/check_package.sh

# `test` takes a sample of these.
test-targets: .venv/test build
	"$(VENV)/bin/python" -m pytest -q --all-targets -k sm_ $(PYTEST_OPTIONS)

fuzz: .venv/test build
	"$(VENV)/bin/python" -m tests.fuzz $(FUZZ_OPTIONS)

# These two take Clang with its sanitizers' libraries: Debian's clang and libclang-rt-dev. The C++ library is left out,
# since it needs Clang 16.
SANITIZED := $(CMAKE) -B build/sanitized -DCMAKE_CXX_COMPILER=clang++ -DTEGULA_SANITIZE=ON -DTEGULA_TESTS=ON \
  -DTEGULA_PRECOMPILE=ON -DTEGULA_PYTHON=OFF -DTEGULA_LIBRARY=OFF
FUZZ_SECONDS ?= 300

test-sanitized: .venv/test
	$(SANITIZED)
	cmake --build build/sanitized --parallel $(CORES)
	ctest --test-dir build/sanitized --output-on-failure --parallel $(CORES)

fuzz-readers: .venv/test build
	$(SANITIZED)
	cmake --build build/sanitized --parallel $(CORES) --target fuzz_ir fuzz_lowering fuzz_emitting fuzz_ptx
	tests/readers/run.sh build/sanitized/tests/readers $(FUZZ_SECONDS)

# Runs a tool on those of FILES whose names end as the pattern says, if there are any.
on = git ls-files --cached --others --exclude-standard -- $(FILES) | sed -nE '/\.($(1))$$/p' | xargs -r

lint: lint-format lint-python lint-cpp

lint-format: .venv/lint
	$(call on,cpp|h) clang-format --dry-run --Werror
	$(call on,pyi?) ruff format --check

# mypy always reads the whole package.
lint-python: .venv/lint
	$(call on,pyi?) ruff check
	$(call on,pyi?) sh -c mypy

# clang-tidy cannot read GCC's precompiled headers, so it has compile commands of its own. That way it also finds the
# missing includes that they hide. A file that is not built here, like the mock driver without CUDA, is passed over.
lint-cpp: .venv/lint .venv/test
	$(CMAKE) -B build/lint -DTEGULA_TESTS=ON
	$(call on,cpp) -I{} -P $(CORES) sh -c '! grep -qF {} build/lint/compile_commands.json || clang-tidy -p build/lint --quiet {}'

clean:
	rm -rf build python/tegula/_core.*.so
