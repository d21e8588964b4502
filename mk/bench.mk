# The benchmarks, which docs/performance.md describes. ONLY=name runs one part.

BENCH = $(BUILD)/bench
BENCH_PROGRAMS = $(addprefix $(BENCH)/,nodes products overhead tensor_text)
BENCH_SHARED = $(call objects,bench/native/measure.c bench/native/subject.c) $(BUILD)/internal/libsession.a

.PHONY: bench bench-docs

$(BENCH)/overhead: $(CLIENT)
$(BENCH_PROGRAMS): $(BENCH)/%: $(BUILD)/obj/bench/native/%.o $(BENCH_SHARED) $(SERVER_COMMON) $(PROTO) $(ENGINE)
	@$(LINK) $(SERVER_LIBS) $(CLIENT_LIBS)

bench:
	@$(PACKAGES) install build python
	@$(MAKE) $(BUILD_FLAGS) -s $(DAEMON) $(BENCH_PROGRAMS)
	@$(TASK_ENV) python3 -B -m bench $(ONLY)

bench-docs:
	@$(PACKAGES) install python
	@$(TASK_ENV) python3 -B -m bench --publish
