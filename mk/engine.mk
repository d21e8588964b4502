ENGINE = $(BUILD)/internal/libengine.a
$(ENGINE): $(call objects,$(call sources,engine))
