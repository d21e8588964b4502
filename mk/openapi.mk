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
