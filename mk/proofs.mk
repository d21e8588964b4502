# The fuzz targets and the proofs, which docs/testing.md describes.

.PHONY: fuzz fuzz-run

# ---- Fuzzing: tests/fuzz/fuzz_NAME.c is a target ----

FUZZ_CC ?= clang
FUZZ_TARGET ?= $(patsubst tests/fuzz/fuzz_%.c,%,$(wildcard tests/fuzz/fuzz_*.c))
FUZZERS = $(FUZZ_TARGET:%=$(BUILD)/fuzz_%)

# The engine is slow to build with clang's sanitizers, so only a target that includes the worker's code gets it.
FUZZERS_OF_WORKER = $(patsubst tests/fuzz/%.c,$(BUILD)/%,$(shell grep -l '"server/worker/' tests/fuzz/fuzz_*.c))
$(FUZZERS_OF_WORKER): $(BUILD)/internal/libsession.a $(ENGINE)

# One that includes the command line's code gets all of it but main, and its libraries.
FUZZERS_OF_CLI = $(patsubst tests/fuzz/%.c,$(BUILD)/%,$(shell grep -l '"client/cli/' tests/fuzz/fuzz_*.c))
$(FUZZERS_OF_CLI): $(CLI) $(CLIENT)
$(FUZZERS_OF_CLI): FUZZ_LIBS = $(CLI_LIBS)

# Its seeds come from the tests' own writers of pictures.
$(BUILD)/fuzz_image: $(call objects,tests/client/pictures.c)
$(BUILD)/fuzz_image: FUZZ_LIBS = $(CLI_LIBS) $(TEST_LIBS)

$(BUILD)/fuzz_%: $(BUILD)/obj/tests/fuzz/fuzz_%.o $(BUILD)/obj/tests/fuzz/fuzz.o $(SERVER_COMMON) $(PROTO)
	@$(LINK) $(filter %.a,$^) -fsanitize=fuzzer $(FUZZ_LIBS) $(SERVER_LIBS)

fuzz:
	@$(PACKAGES) install build test fuzz
	@$(MAKE) $(BUILD_FLAGS) -s fuzz-run BUILD=$(BUILD)/fuzz CC=$(FUZZ_CC) SANITIZE=address,undefined \
		CFLAGS='-O1 -g -fsanitize=fuzzer-no-link'

fuzz-run: $(FUZZERS)
	@$(TASK_ENV) scripts/fuzz.sh $^

# ---- Proofs: tests/proofs/proof_NAME.c is `make proof-NAME`. SHORT=1 picks the short forms ----

PROOF_SOURCES = $(wildcard tests/proofs/proof_*.c)
PROOF_TASKS = $(patsubst tests/proofs/proof_%.c,proof-%,$(PROOF_SOURCES))
PROOF_HELPERS = $(BUILD)/internal/libtests_proofs.a

.PHONY: $(PROOF_TASKS) proof-threads proof-allocations

$(PROOF_HELPERS): $(call objects,$(filter-out $(PROOF_SOURCES),$(call sources,tests/proofs tests/support)))
$(BUILD)/tests/proofs/proof_%: $(BUILD)/obj/tests/proofs/proof_%.o $(PROOF_HELPERS) $(CLIENT) $(DAEMON)
	@$(LINK) $(CLIENT_LIBS) $(TEST_LIBS)

$(PROOF_TASKS): proof-%:
	@$(PACKAGES) install build test
	@$(MAKE) $(BUILD_FLAGS) -s $(BUILD)/tests/proofs/proof_$*
	@$(BUILD)/tests/proofs/proof_$*

THREADS_BUILD = $(BUILD)/threads
THREADED_TESTS = $(addprefix $(THREADS_BUILD)/tests/,daemon/test_jobs proofs/proof_soak engine/test_planning engine/test_gemm engine/test_networks \
	engine/test_streams engine/test_privacy)

proof-threads:
	@$(PACKAGES) install build test
	@$(MAKE) $(BUILD_FLAGS) -s BUILD=$(THREADS_BUILD) SANITIZE=thread CFLAGS='-O1 -g' $(THREADED_TESTS)
	@$(TASK_ENV) SHORT=1 scripts/run-tests.sh $(THREADED_TESTS)

proof-allocations:
	@$(PACKAGES) install build test
	@$(MAKE) $(BUILD_FLAGS) -s $(BUILD)/tests/worker/test_allocation
	@$(BUILD)/tests/worker/test_allocation
