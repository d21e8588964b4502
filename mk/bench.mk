# The benchmarks, which docs/performance.md describes.

BENCH = $(BUILD)/bench
BENCH_SHARED = $(call objects,bench/native/measure.c bench/native/subject.c)

$(BENCH)/%: $(BUILD)/obj/bench/native/%.o $(BENCH_SHARED) $(BUILD)/internal/libsession.a $(SERVER_COMMON) $(PROTO) $(ENGINE)
	@$(LINK) $(SERVER_LIBS)
