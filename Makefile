PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin
# Many tests wait for servers, timers or the disk, so three keep two cores busy.
WORKERS ?= 3
# cython-lint looks for pycodestyle there.
export PATH := $(PATH):$(abspath $(BIN))
# The tests start hundreds of interpreters, each of which would otherwise compile all that it imports.
unexport PYTHONDONTWRITEBYTECODE
SOURCES := engine keyfile meta compaction tools
CYTHON := $(shell find $(SOURCES) -name '*.pyx' -o -name '*.pxd')
# Their numbers are compiled in.
NUMBERS := $(shell find $(SOURCES) -name limits.py -o -name tuning.py)
# The editable install is a tree of links, so it is made again when a file is added or removed.
LISTING := $(VENV)/.files-$(shell find $(SOURCES) -type f ! -name '*.pyc' ! -name '*.so' | sort | cksum | cut -d' ' -f1)
ASAN = PYTHONPATH=build/asan/lib PYTHONMALLOC=malloc ASAN_OPTIONS=detect_leaks=0 LD_PRELOAD=$$($(CC) -print-file-name=libasan.so)
RELEASE := 1a11aa2f503a5632d83358f6f530d897f871aa9a
# The release, compiled, so that tests can run its nodes and clients. tests/support/release.py looks for it here.
RELEASE_BUILD := build/release-$(RELEASE)

.PHONY: setup release-build test released lint soak fuzz demo cluster bench

setup: $(LISTING)

$(LISTING): pyproject.toml setup.py $(CYTHON) $(NUMBERS)
	test -x $(BIN)/pip || $(PYTHON) -m venv $(VENV)
	$(BIN)/pip install --quiet --no-compile --editable '.[dev]' --config-settings editable_mode=strict
	@# Cython is installed after the build. A later one would take its newer declarations as a reason to start over.
	find $(VENV)/lib -path '*/Cython/Includes/*.pxd' -exec touch -r setup.py {} +
	rm -f $(VENV)/.files-*
	touch $@

release-build: $(RELEASE_BUILD)

# Unoptimised, it compiles in half a minute. It gets its name last, so that half a build is never taken for one.
$(RELEASE_BUILD): | setup
	@if git cat-file -e '$(RELEASE)^{commit}' 2>/dev/null; then \
		set -ex; rm -rf $@.partial; mkdir -p $@.partial; \
		git archive $(RELEASE) | tar -x -C $@.partial; \
		(cd $@.partial && CFLAGS=-O0 '$(abspath $(BIN))/python' setup.py --quiet build --build-lib lib >/dev/null); \
		mv $@.partial/lib $@; rm -rf $@.partial; \
	else echo "The released commit is not in this clone, so the test of an upgrade will be skipped." >&2; fi

test: setup release-build
	$(BIN)/pytest -q -n $(WORKERS) --dist worksteal

# The release's own tests, unmodified, on today's code. Its pyproject.toml comes along for its pytest settings.
released: setup
	@git cat-file -e '$(RELEASE)^{commit}' 2>/dev/null || { \
		echo "The released commit $(RELEASE) is not in this clone. If it is shallow, run: git fetch --unshallow" >&2; \
		exit 1; }
	rm -rf build/released
	mkdir -p build/released
	git archive $(RELEASE) tests docs README.md pyproject.toml | tar -x -C build/released
	cd build/released && PYTHONPATH='$(CURDIR)/tests/released/rerun' \
		'$(abspath $(BIN))/pytest' -p released_plugin -q -rfEs -n $(WORKERS) --dist worksteal

lint: setup
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy -p keyrange
	$(BIN)/cython-lint $(CYTHON)
	$(BIN)/lint-imports

# The Cython modules again, with AddressSanitizer, in a tree of their own.
fuzz: setup
	CFLAGS='-fsanitize=address -fno-omit-frame-pointer -DCYTHON_USE_FREELISTS=0' \
		$(BIN)/python setup.py --quiet build --build-base build/asan --build-lib build/asan/lib
	$(ASAN) $(BIN)/pytest -q -n 2 --dist worksteal --timeout 7200 tests/safety/test_hostile_host.py
	$(ASAN) KEYRANGE_SOAK=1 $(BIN)/pytest -q -n 2 --timeout 7200 tests/safety/test_fuzz.py tests/safety/test_fuzz_collections.py

soak: setup release-build fuzz
	KEYRANGE_SOAK=1 $(BIN)/pytest -q -n 2 --timeout 7200

demo: setup
	$(BIN)/engine demo

cluster: setup $(BIN)/nats-server
	$(BIN)/engine demo --cluster demo-cluster

$(BIN)/nats-server: | setup
	command -v nats-server || .ci/fetch-nats $(BIN)

bench: setup
	$(BIN)/engine bench
