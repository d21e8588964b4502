# The benchmarks, which docs/performance.md describes. ONLY=name runs one part.

BENCH = $(BUILD)/bench
BENCH_PROGRAMS = $(addprefix $(BENCH)/,nodes products overhead tensor_text)
BENCH_SHARED = $(call objects,bench/native/measure.c bench/native/subject.c) $(BUILD)/internal/libsession.a

.PHONY: bench bench-docs privacy-evidence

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

PRIVACY_VENV = $(BUILD)/privacy-venv

$(PRIVACY_VENV)/installed.txt: bench/privacy/requirements.txt
	@echo "Installing numpy and safetensors into $(@D)"
	@$(PACKAGES) install python python-test
	@rm -rf $(@D) && python3 -m venv $(@D)
	@$(@D)/bin/pip install -q --disable-pip-version-check -r $< && cp $< $@

# The figures of docs/privacy.md.
privacy-evidence: $(PRIVACY_VENV)/installed.txt
	@$(PACKAGES) install build demo
	@$(MAKE) $(BUILD_FLAGS) -s $(DAEMON)
	@$(TASK_ENV) PYTHONPATH=client/python/src:examples/federated $(PRIVACY_VENV)/bin/python -B -m bench.privacy $(ONLY)
