PROTO = $(BUILD)/internal/libproto.a
PROTO_LIBS = -ljansson -lsodium -lm
$(PROTO): $(call objects,$(call sources,proto))
