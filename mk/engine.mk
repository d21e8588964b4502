ENGINE = $(BUILD)/internal/libengine.a
$(ENGINE): $(call objects,$(call sources,engine))

# No errno from sqrt lets it be one instruction, and -O3 takes unchanging tests out of the kernels' loops.
$(BUILD)/obj/engine/%.o: FILE_CFLAGS = -fno-math-errno $(if $(SANITIZE),,-O3)
