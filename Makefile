# make         the daemon, the command line and libsealnet, into $(BUILD); installs nothing
# make demo    trains, seals, reloads and scores a network on Fashion-MNIST
# make test    every test that needs no PyTorch; make test-python runs those that do
# make bench   measures speed and memory against PyTorch and darknet; ONLY=name runs one part
# make privacy-evidence    the accuracy and audits of docs/privacy.md
#
# BUILD=dir builds elsewhere, WERROR=1 makes warnings fatal, SANITIZE=address,undefined adds sanitizers.

BUILD ?= build
VERSION := $(shell cat VERSION)

.PHONY: all clean
all:

include mk/compile.mk mk/engine.mk mk/proto.mk mk/server.mk mk/client.mk mk/tests.mk mk/worker_tests.mk mk/proofs.mk mk/tasks.mk mk/python.mk mk/bench.mk mk/flower.mk mk/install.mk mk/openapi.mk mk/docker.mk

clean:
	rm -rf $(BUILD)
