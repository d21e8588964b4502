# The fuzz targets and the proofs, which docs/testing.md describes.

.PHONY: fuzz fuzz-run

# ---- Fuzzing: tests/fuzz/fuzz_NAME.c is a target ----

FUZZ_CC ?= clang
FUZZ_TARGET ?= $(patsubst tests/fuzz/fuzz_%.c,%,$(wildcard tests/fuzz/fuzz_*.c))
FUZZERS = $(FUZZ_TARGET:%=$(BUILD)/fuzz_%)

# The engine is slow to build with clang's sanitizers, so only a target that includes the worker's code gets it.
FUZZERS_OF_WORKER = $(patsubst tests/fuzz/%.c,$(BUILD)/%,$(shell grep -l '"server/worker/' tests/fuzz/fuzz_*.c))
$(FUZZERS_OF_WORKER): $(BUILD)/internal/libsession.a $(ENGINE)

$(BUILD)/fuzz_%: $(BUILD)/obj/tests/fuzz/fuzz_%.o $(BUILD)/obj/tests/fuzz/fuzz.o $(SERVER_COMMON) $(PROTO)
	@$(LINK) $(filter %.a,$^) -fsanitize=fuzzer $(SERVER_LIBS)

fuzz:
	@$(PACKAGES) install build fuzz
	@$(MAKE) $(BUILD_FLAGS) -s fuzz-run BUILD=$(BUILD)/fuzz CC=$(FUZZ_CC) SANITIZE=address,undefined \
		CFLAGS='-O1 -g -fsanitize=fuzzer-no-link'

fuzz-run: $(FUZZERS)
	@$(TASK_ENV) scripts/fuzz.sh $^
