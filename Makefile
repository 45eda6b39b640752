# The front door. CMake does the work: see CMakePresets.json. PRESET may be debug or sanitize.
PRESET ?= release
JOBS ?= $(shell getconf _NPROCESSORS_ONLN)
BUILD := build/$(PRESET)
FILTER ?= -Slow*

.PHONY: build demo tutorial test test-slow test-python test-cpus test-toolchain fuzz wheel cuda \
  test-windows test-libcxx test-musl test-macos test-opencl opencl gpu-bundle gpu-rehearsal bench lint format symbols configure clean

build: configure
	cmake --build $(BUILD) --parallel $(JOBS) --target gradine_cli

demo: build
	@scripts/setup data
	$(BUILD)/bin/gradine train

# The pictures of the tutorials, in build/tutorial.
tutorial: build
	@scripts/setup data
	cmake --build $(BUILD) --parallel $(JOBS) --target make_pictures
	$(BUILD)/bin/make_pictures build/tutorial

test: configure
	@scripts/setup data
	cmake --build $(BUILD) --parallel $(JOBS)
	ctest --preset $(PRESET) --parallel $(JOBS)

# Tests that need minutes, or many gigabytes.
test-slow: configure
	@scripts/setup data
	cmake --build $(BUILD) --parallel $(JOBS)
	ctest --test-dir $(BUILD) --label-regex slow --output-on-failure
	scripts/test-python $(BUILD) -m slow

test-python: build
	scripts/test-python $(BUILD)

# The kernel tests under QEMU, on AArch64 and on x86-64 without AVX2. FILTER is GoogleTest's.
test-cpus:
	JOBS=$(JOBS) scripts/test-cpus '$(FILTER)'

# The kernel tests with Clang, with conda-forge's newest Highway, and without OpenMP.
test-toolchain: build/highway
	$(MAKE) configure PRESET=toolchain
	cmake --build build/toolchain --parallel $(JOBS) --target gradine_kernel_tests
	JOBS=$(JOBS) scripts/shards build/toolchain/bin/gradine_kernel_tests '--gtest_filter=$(FILTER)'

# The core on other systems and with other standard libraries.
test-windows test-libcxx test-musl test-macos: test-%:
	JOBS=$(JOBS) scripts/test-platform $* '$(FILTER)'

# Every suite that runs on a device, and every operator's examples, on OpenCL.
test-opencl: configure
	cmake --build $(BUILD) --parallel $(JOBS)
	JOBS=$(JOBS) scripts/check-opencl $(BUILD) all

build/highway:
	@command -v micromamba >/dev/null || { echo "This needs micromamba on the PATH" >&2; exit 1; }
	micromamba create --quiet --yes --prefix $(CURDIR)/$@ --override-channels -c conda-forge libhwy

# Fuzzes each of TARGETS, or all, for SECONDS. See tests/fuzz/driver/run.
fuzz:
	$(MAKE) configure PRESET=fuzz
	cmake --build build/fuzz --parallel $(JOBS) --target gradine_fuzz
	tests/fuzz/driver/run build/fuzz $(or $(SECONDS),600) $(TARGETS)

# CUDA=1 puts the CUDA back end in the wheel.
wheel:
	scripts/wheel $(if $(filter 1,$(CUDA)),--cuda)

cuda:
	$(MAKE) build PRESET=cuda

opencl:
	$(MAKE) build PRESET=opencl

gpu-bundle: configure
	scripts/gpu-bundle

# Runs a moved copy of the bundle without a GPU. PARTS names some of its parts.
gpu-rehearsal: configure
	scripts/gpu-bundle --rehearse $(PARTS)

bench: build
	bench/run $(BUILD)

lint: configure
	@scripts/setup lint
	JOBS=$(JOBS) scripts/lint $(BUILD)

# Rewrites abi/, the lists of what the libraries export.
symbols: configure
	cmake --build $(BUILD) --parallel $(JOBS) --target symbols

format:
	@scripts/setup lint
	scripts/lint --format

configure:
	@scripts/setup build
	@$(if $(filter sanitize fuzz toolchain,$(PRESET)),scripts/setup clang)
	@$(if $(filter opencl,$(PRESET)),scripts/opencl-toolchain)
	@test -f $(BUILD)/build.ninja || cmake --preset $(PRESET)

clean:
	rm -rf build
