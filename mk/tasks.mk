# The tasks that people run. Each installs the Debian packages that it lacks; building alone only names them.

JOBS ?= 2
PACKAGES = CC='$(CC)' CPPFLAGS='$(CPPFLAGS)' scripts/packages.sh
TASK_ENV = BUILD='$(abspath $(BUILD))' JOBS=$(JOBS)
# A task builds in a second make, once its packages are there. A -j of the caller's own wins.
BUILD_FLAGS = --no-print-directory $(if $(filter -j%,$(MAKEFLAGS)),,-j$(JOBS))

.PHONY: test demo format lint

test:
	@$(PACKAGES) install build test
	@$(MAKE) $(BUILD_FLAGS) -s all $(TESTS) $(BUILD)/promtool
	@$(TASK_ENV) scripts/run-tests.sh $(TESTS)
	@$(if $(SANITIZE),,$(TASK_ENV) scripts/test-python.sh client)

# Installing Debian's package would start a Prometheus server, so promtool is only unpacked from it.
$(BUILD)/promtool:
	@mkdir -p $(@D)
	@if command -v promtool >/dev/null; then ln -sf "$$(command -v promtool)" $@; \
	elif command -v apt-get >/dev/null; then \
		scripts/unpack-packages.sh "$$(dpkg --print-architecture)" $@.root prometheus && \
		mv $@.root/usr/bin/promtool $@ && rm -r $@.root; \
	else echo "The tests need promtool, which comes with Prometheus." >&2; false; fi

demo:
	@$(PACKAGES) install build demo
	@$(MAKE) $(BUILD_FLAGS) -s all
	@$(TASK_ENV) bash examples/demo.sh

format:
	@$(PACKAGES) install format
	@$(TASK_ENV) scripts/style.sh format

lint:
	@$(PACKAGES) install build test lint
	@$(TASK_ENV) scripts/style.sh lint -std=c11 -Iclient/lib $(PROJECT_CPPFLAGS) $(CPPFLAGS)

$(BUILD)/backends: $(BUILD)/obj/scripts/backends.o $(ENGINE)
	@$(LINK) -lm

include mk/cross.mk

# Names every missing library at once, before the compiler trips over the first.
LIBRARY_CHECK = $(PACKAGES) check build
$(call objects,$(call sources,engine proto server client)): | $(BUILD)/obj/libraries-found
$(BUILD)/obj/libraries-found: scripts/packages.txt
	@$(LIBRARY_CHECK)
	@mkdir -p $(@D) && touch $@
