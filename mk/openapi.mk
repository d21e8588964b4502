# The OpenAPI document and its checks, which docs/openapi.md describes.

OPENAPI_SOURCES = $(sort $(wildcard proto/openapi/*.json))

# The folder is a prerequisite so that a removed file counts as a change.
$(BUILD)/generated/openapi_sources.c: $(OPENAPI_SOURCES) proto/openapi
	@mkdir -p $(@D)
	@{ echo 'const unsigned char sn_openapi_sources[] = {'; \
	   { mark='['; for file in $(OPENAPI_SOURCES); do echo "$$mark"; sed 's/^ *//' $$file; mark=,; done; echo ']'; } | \
	   od -An -v -tu1 | sed 's/[0-9][0-9]*/&,/g'; \
	   echo '0};'; } >$@

$(BUILD)/generated/openapi_sources.o: $(BUILD)/generated/openapi_sources.c
	@$(CC) $(PROJECT_CFLAGS) $(CFLAGS) -c -o $@ $<

$(PROTO): $(BUILD)/generated/openapi_sources.o

$(eval $(call test_folder,openapi,$(BUILD)/internal/libsession.a $(SERVER_COMMON) $(PROTO) $(ENGINE) $(DAEMON),$(SERVER_LIBS)))
$(BUILD)/internal/libtests_openapi.a: $(call objects,tests/daemon/http.c)

.PHONY: test-openapi check-api api-baseline

API_BASELINE ?= tests/openapi/baseline.json
OPENAPI_VENV = $(BUILD)/openapi-venv

$(BUILD)/generated/print-openapi: $(BUILD)/obj/scripts/openapi.o $(PROTO)
	@$(LINK) $(PROTO_LIBS)

$(BUILD)/openapi.json: $(BUILD)/generated/print-openapi
	@$< >$@

$(OPENAPI_VENV)/installed.txt: tests/openapi/requirements.txt
	@echo "Installing schemathesis into $(@D)"
	@$(PACKAGES) install python python-test
	@rm -rf $(@D) && python3 -m venv $(@D)
	@$(@D)/bin/pip install -q --disable-pip-version-check -r $< && cp $< $@

test-openapi: $(OPENAPI_VENV)/installed.txt
	@$(PACKAGES) install build
	@$(MAKE) $(BUILD_FLAGS) -s $(DAEMON)
	@$(TASK_ENV) $(OPENAPI_VENV)/bin/python -B -m pytest -q -p no:cacheprovider tests/openapi

check-api:
	@$(PACKAGES) install build python
	@$(MAKE) $(BUILD_FLAGS) -s $(BUILD)/openapi.json
	@python3 -B tests/openapi/breaks.py $(API_BASELINE) $(BUILD)/openapi.json

api-baseline: $(BUILD)/openapi.json
	cp $< $(API_BASELINE)
