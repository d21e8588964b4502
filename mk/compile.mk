# Flags, and the rules that every component shares.

CFLAGS ?= -O2 -g
PROJECT_CPPFLAGS = -I. -D_GNU_SOURCE -DSN_VERSION='"$(VERSION)"'
PROJECT_CFLAGS = -std=c11 -pthread -fPIC -fvisibility=hidden -ffunction-sections -fdata-sections \
	-Wall -Wextra -Wshadow -Wstrict-prototypes -Wmissing-prototypes -Wvla $(if $(WERROR),-Werror) \
	$(HARDENING_CFLAGS) $(SANITIZE_FLAGS)
PROJECT_LDFLAGS = -pthread -Wl,--gc-sections -Wl,--as-needed $(HARDENING_LDFLAGS) $(SANITIZE_FLAGS)
ifdef SANITIZE
SANITIZE_FLAGS = -fsanitize=$(SANITIZE) -fno-sanitize-recover=all -fno-omit-frame-pointer
endif

# Hardening comes before CFLAGS and LDFLAGS, which may so overrule it. The C library's checked functions need an
# optimiser, and hide accesses from a sanitizer; a packager's own level stands.
TARGET := $(shell $(CC) -dumpmachine 2>/dev/null)
OPTIMISED = $(filter-out -O0,$(lastword $(filter -O%,$(CFLAGS))))
FORTIFY = $(if $(SANITIZE)$(findstring _FORTIFY_SOURCE,$(CPPFLAGS) $(CFLAGS)),,-U_FORTIFY_SOURCE -D_FORTIFY_SOURCE=2)
HARDENING_CFLAGS = -fstack-protector-strong $(if $(OPTIMISED),$(FORTIFY)) -Wformat-security \
	$(if $(filter x86_64-%,$(TARGET)),-fstack-clash-protection -fcf-protection) \
	$(if $(filter aarch64-%,$(TARGET)),-mbranch-protection=standard $(if $(IS_CLANG),,-fstack-clash-protection))
HARDENING_LDFLAGS = -Wl,-z,relro,-z,now,-z,noexecstack $(PIE)
IS_CLANG := $(findstring clang,$(shell $(CC) --version 2>/dev/null))
PIE = -pie
# It can check nothing in the kernels, and its memcpy changes how the compiler lays out their loops.
$(BUILD)/obj/engine/kernels/%.o: FORTIFY =

.DELETE_ON_ERROR:
.SECONDARY:

sources = $(sort $(shell find $(1) -name '*.c' 2>/dev/null))
objects = $(patsubst %.c,$(BUILD)/obj/%.o,$(1))
LINK = mkdir -p $(@D) && $(CC) $(PROJECT_LDFLAGS) $(LDFLAGS) -o $@ $(filter %.o,$^) $(filter %.a,$^)

# Includes point one way. Each folder names those it may not reach, directly or through a header.
$(BUILD)/obj/engine/%.o: FORBIDDEN = proto/|server/|client/
$(BUILD)/obj/proto/%.o: FORBIDDEN = engine/|server/|client/
$(BUILD)/obj/client/%.o: FORBIDDEN = engine/|server/
$(BUILD)/obj/server/%.o: FORBIDDEN = client/|engine/|server/(keeper|front|worker)/
$(BUILD)/obj/server/keeper/%.o: FORBIDDEN = client/|engine/|server/(front|worker)/
$(BUILD)/obj/server/front/%.o: FORBIDDEN = client/|engine/|server/(keeper|worker)/
$(BUILD)/obj/server/worker/%.o: FORBIDDEN = client/|engine/[a-z]+/|server/(keeper|front)/

$(BUILD)/obj/%.o: %.c VERSION
	@mkdir -p $(@D)
	@echo "  CC  $<"
	@$(CC) $(PROJECT_CPPFLAGS) $(CPPFLAGS) $(PROJECT_CFLAGS) $(CFLAGS) $(FILE_CFLAGS) -MMD -MP -c -o $@ $<
	@$(if $(FORBIDDEN),! grep -E '^($(FORBIDDEN)).*:$$' $(@:.o=.d) || { echo "$< may not include the above"; false; })

$(BUILD)/%.a:
	@mkdir -p $(@D)
	@rm -f $@ && $(AR) qcs $@ $^

-include $(shell find $(BUILD)/obj -name '*.d' 2>/dev/null)
