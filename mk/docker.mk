# make test-docker builds the image with buildah and runs it, as root. docs/docker.md says what that shows.
#
# IMAGE_FOLDER=dir keeps the base and the layers there for the next run.

.PHONY: test-docker

test-docker:
	@$(PACKAGES) install python docker
	@tests/docker/run.sh
