# Installing, packaging and the checks of both, which docs/install.md describes.

PREFIX ?= /usr/local
LIBDIR ?= $(PREFIX)/lib
PACKAGING_ENV = $(TASK_ENV) VERSION=$(VERSION) SONAME=$(SONAME) STATIC_LIBS='$(CLIENT_LIBS) -pthread'
INSTALL_FILES = $(PACKAGING_ENV) DESTDIR='$(DESTDIR)' PREFIX='$(PREFIX)' LIBDIR='$(LIBDIR)' packaging/install.sh

.PHONY: install uninstall deb dist test-install check-abi abi-baseline

install: all
	@$(INSTALL_FILES) install

uninstall:
	@$(INSTALL_FILES) uninstall

deb:
	@$(PACKAGES) install build deb
	@$(MAKE) $(BUILD_FLAGS) -s all
	@$(PACKAGING_ENV) packaging/deb/build.sh

dist:
	@test -e .git || { echo "make dist packs the last commit, so it needs a git checkout." >&2; false; }
	@git diff --quiet HEAD || echo "Changes that are not committed are left out." >&2
	@mkdir -p $(BUILD)
	@git archive --prefix=sealnet-$(VERSION)/ -o $(BUILD)/sealnet-$(VERSION).tar.gz HEAD
	@echo $(BUILD)/sealnet-$(VERSION).tar.gz

test-install:
	@$(PACKAGES) install build deb install-test python python-test
	@$(MAKE) $(BUILD_FLAGS) -s deb dist
	@$(PACKAGING_ENV) tests/packaging/run.sh $(ONLY)

check-abi:
	@$(PACKAGES) install build abi
	@$(MAKE) $(BUILD_FLAGS) -s $(BUILD)/$(SONAME)
	@packaging/abi/abi.sh check $(BUILD)/$(SONAME)
	@$(PACKAGING_ENV) tests/packaging/abi_breaks.sh

abi-baseline:
	@$(PACKAGES) install build abi
	@$(MAKE) $(BUILD_FLAGS) -s $(BUILD)/$(SONAME)
	@packaging/abi/abi.sh record $(BUILD)/$(SONAME)
