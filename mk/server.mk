# Three programs, so that each links only what it needs. sealnetd, the keeper, starts the other two.

SERVER_COMMON = $(BUILD)/internal/libserver.a
$(SERVER_COMMON): $(call objects,$(call sources,server/common))

SERVER_LIBS = -lseccomp $(PROTO_LIBS)
KEEPER_LIBS = -lsqlite3 -lcrypto -lm $(SERVER_LIBS)

FRONT = $(BUILD)/libexec/sealnet-front
WORKER = $(BUILD)/libexec/sealnet-worker
DAEMON = $(BUILD)/sealnetd

$(FRONT): $(call objects,$(call sources,server/front)) $(SERVER_COMMON) $(PROTO)
	@$(LINK) -lmicrohttpd -lgnutls $(SERVER_LIBS)

$(WORKER): $(call objects,$(call sources,server/worker)) $(SERVER_COMMON) $(PROTO) $(ENGINE)
	@$(LINK) $(SERVER_LIBS)

$(DAEMON): $(call objects,$(call sources,server/keeper)) $(SERVER_COMMON) $(PROTO) $(FRONT) $(WORKER)
	@$(LINK) $(KEEPER_LIBS)

all: $(DAEMON)
