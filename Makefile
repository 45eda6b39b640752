# The front door. CMake does the work: see CMakePresets.json. PRESET may be debug or sanitize.
PRESET ?= release
JOBS ?= $(shell getconf _NPROCESSORS_ONLN)
BUILD := build/$(PRESET)

.PHONY: build demo test test-slow lint format configure clean

build: configure
	cmake --build $(BUILD) --parallel $(JOBS) --target gradine_cli

demo: build
	@scripts/setup data
	$(BUILD)/bin/gradine train

test: configure
	@scripts/setup data
	cmake --build $(BUILD) --parallel $(JOBS)
	ctest --preset $(PRESET) --parallel $(JOBS)

# Tests that need minutes, or many gigabytes.
test-slow: configure
	@scripts/setup data
	cmake --build $(BUILD) --parallel $(JOBS)
	ctest --test-dir $(BUILD) --label-regex slow --output-on-failure

lint: configure
	@scripts/setup lint
	JOBS=$(JOBS) scripts/lint $(BUILD)

format:
	@scripts/setup lint
	scripts/lint --format

configure:
	@scripts/setup build
	@test -f $(BUILD)/build.ninja || cmake --preset $(PRESET)

clean:
	rm -rf build
