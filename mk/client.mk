# libsealnet, static and shared, and the command line.

OBJCOPY ?= objcopy
SONAME = libsealnet.so.0
CLIENT = $(BUILD)/libsealnet.a
CLIENT_LIBS = -lcurl $(PROTO_LIBS)
CLIENT_OBJECTS = $(call objects,$(call sources,client/lib))

all: $(CLIENT) $(BUILD)/libsealnet.so $(BUILD)/sealnet

# One object with the parts of proto/ that it needs, whose names are made local so that they clash with no one's.
$(BUILD)/internal/libsealnet.o: $(CLIENT_OBJECTS) $(PROTO)
	@$(CC) -r -nostdlib -o $@ $^
	@$(OBJCOPY) --wildcard --keep-global-symbol='sealnet_*' $@

$(CLIENT): $(BUILD)/internal/libsealnet.o

$(BUILD)/$(SONAME): private PIE =
$(BUILD)/$(SONAME): $(CLIENT_OBJECTS) $(PROTO) client/lib/libsealnet.map
	@$(LINK) -shared -Wl,-soname,$(SONAME) -Wl,--version-script=client/lib/libsealnet.map $(CLIENT_LIBS)

$(BUILD)/libsealnet.so: $(BUILD)/$(SONAME)
	@ln -sf $(SONAME) $@

# The command line without its main(), which tests and fuzz targets link too.
CLI = $(BUILD)/internal/libcli.a
CLI_LIBS = -lpng -ljpeg -lexif -lz $(CLIENT_LIBS) -lm

$(CLI): $(call objects,$(filter-out %/main.c,$(call sources,client/cli)))

$(BUILD)/sealnet: $(call objects,client/cli/main.c) $(CLI) $(CLIENT) $(PROTO)
	@$(LINK) $(CLI_LIBS)

# Tests that call the readers and charts directly.
CLI_UNIT_TESTS = $(addprefix $(BUILD)/tests/client/test_,images charts)
$(CLI_UNIT_TESTS): $(CLI) $(PROTO)
$(CLI_UNIT_TESTS): TEST_LIBS += $(CLI_LIBS)
