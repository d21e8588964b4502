# The Python package's tests, against the daemon and command line of $(BUILD).

.PHONY: test-python test-python-client

test-python test-python-client:
	@$(PACKAGES) install build test
	@$(MAKE) $(BUILD_FLAGS) -s all
	@$(TASK_ENV) scripts/test-python.sh $(if $(filter test-python,$@),torch,client)
