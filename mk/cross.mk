# The engine and its tests on aarch64, under qemu-user.

ARM = aarch64-linux-gnu
ARM_BUILD = $(BUILD)/arm
ARM_ROOT = $(abspath $(ARM_BUILD))/root
ARM_CMOCKA = $(ARM_ROOT)/usr/lib/$(ARM)
ARM_RUN = qemu-aarch64 -L /usr/$(ARM) -E LD_LIBRARY_PATH=$(ARM_CMOCKA):/usr/$(ARM)/lib
ARM_TESTS = $(patsubst $(BUILD)/%,$(ARM_BUILD)/%,$(filter $(BUILD)/tests/engine/%,$(TESTS)))
# Emulated arithmetic is slow, so the sweeps are thinned.
ARM_THIN ?= 7

.PHONY: test-arm

$(ARM_CMOCKA)/libcmocka.so:
	@scripts/unpack-packages.sh arm64 $(ARM_ROOT) libcmocka0 libcmocka-dev

test-arm: $(ARM_CMOCKA)/libcmocka.so
	@$(PACKAGES) install arm
	@$(MAKE) $(BUILD_FLAGS) -s BUILD=$(ARM_BUILD) CC=$(ARM)-gcc AR=$(ARM)-ar CFLAGS=-O2 LIBRARY_CHECK=true \
		CPPFLAGS=-I$(ARM_ROOT)/usr/include LDFLAGS=-L$(ARM_CMOCKA) $(ARM_BUILD)/backends $(ARM_TESTS)
	@$(ARM_RUN) $(ARM_BUILD)/backends | grep -qx neon || { echo "The aarch64 build has no neon back end."; false; }
	@$(TASK_ENV) TEST_RUNNER='$(ARM_RUN)' TEST_BACKEND=neon TEST_THIN=$(ARM_THIN) scripts/run-tests.sh $(ARM_TESTS)
