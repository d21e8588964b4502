# Installing, which docs/install.md describes.

PREFIX ?= /usr/local
LIBDIR ?= $(PREFIX)/lib

.PHONY: install

# sealnetd finds its two helpers in ../libexec/sealnet, from wherever it stands.
install: all
	install -D -t '$(DESTDIR)$(PREFIX)/bin' $(BUILD)/sealnet $(DAEMON)
	install -D -t '$(DESTDIR)$(PREFIX)/libexec/sealnet' $(FRONT) $(WORKER)
	install -D -m 644 -t '$(DESTDIR)$(PREFIX)/include' client/lib/sealnet.h
	install -D -m 644 $(BUILD)/$(SONAME) '$(DESTDIR)$(LIBDIR)/libsealnet.so.$(VERSION)'
	ln -sf libsealnet.so.$(VERSION) '$(DESTDIR)$(LIBDIR)/$(SONAME)'
	ln -sf $(SONAME) '$(DESTDIR)$(LIBDIR)/libsealnet.so'
