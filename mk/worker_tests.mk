# Sends the allocations of this one test through tests/worker/faults.c.

$(BUILD)/tests/worker/test_allocation: private PROJECT_LDFLAGS += \
	-Wl,--wrap=malloc,--wrap=calloc,--wrap=realloc,--wrap=reallocarray,--wrap=posix_memalign,--wrap=free
