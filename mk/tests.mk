# tests/X/test_Y.c becomes the cmocka program $(BUILD)/tests/X/test_Y. Every other C file in tests/X/ and
# tests/support/ is a helper that it may call.

TEST_SOURCES := $(sort $(shell find tests -name 'test_*.c'))
TESTS = $(patsubst %.c,$(BUILD)/%,$(TEST_SOURCES))
TEST_LIBS = -lcmocka -lm

# $(call test_folder,folder,archives that it tests,system libraries)
define test_folder
$(BUILD)/internal/libtests_$(1).a: \
	$$(call objects,$$(filter-out $$(TEST_SOURCES),$$(call sources,tests/$(1) tests/support)))
$(BUILD)/tests/$(1)/test_%: $(BUILD)/obj/tests/$(1)/test_%.o $(BUILD)/internal/libtests_$(1).a $(2)
	@$$(LINK) $(3) $$(TEST_LIBS)
endef

$(eval $(call test_folder,engine,$(ENGINE),))
# It emulates vectors that are wider than the build's, and no other file sees them.
$(BUILD)/obj/tests/engine/test_mixed_precision.o: FILE_CFLAGS = -Wno-psabi
$(eval $(call test_folder,proto,$(PROTO),$(PROTO_LIBS)))

SESSION_SOURCES = $(filter-out %/main.c,$(call sources,server/worker))
$(BUILD)/internal/libsession.a: $(call objects,$(SESSION_SOURCES))
$(eval $(call test_folder,worker,$(BUILD)/internal/libsession.a $(SERVER_COMMON) $(PROTO) $(ENGINE),$(SERVER_LIBS)))
$(eval $(call test_folder,api,$(CLIENT) $(DAEMON),$(CLIENT_LIBS)))
$(eval $(call test_folder,darknet,$(CLIENT) $(DAEMON),$(CLIENT_LIBS)))
$(BUILD)/internal/libtests_darknet.a: $(call objects,tests/api/calls.c)

$(eval $(call test_folder,client,$(CLIENT),$(CLIENT_LIBS)))
$(filter $(BUILD)/tests/client/%,$(TESTS)): | $(BUILD)/sealnetd $(BUILD)/sealnet $(BUILD)/libsealnet.so
$(BUILD)/obj/tests/client/test_docs.o: FILE_CFLAGS = -DTEST_CC='"$(CC) $(SANITIZE_FLAGS)"'
$(BUILD)/tests/client/test_examples: TEST_LIBS += -lpng -ljpeg

$(BUILD)/internal/libkeeper.a: $(call objects,$(filter-out %/main.c,$(call sources,server/keeper)))
$(eval $(call test_folder,daemon,$(BUILD)/internal/libkeeper.a $(SERVER_COMMON) $(PROTO) $(DAEMON),$(KEEPER_LIBS) -lssl))
$(eval $(call test_folder,sandbox,$(SERVER_COMMON) $(PROTO) $(DAEMON),$(SERVER_LIBS)))
