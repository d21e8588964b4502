# Federated training on a real SuperLink and SuperNodes: its tests, and the evidence of docs/federation.md.

FLOWER_VENV = $(BUILD)/flower-venv
FLOWER_PYTHON = $(TASK_ENV) PATH='$(abspath $(BUILD))':"$$PATH" PYTHONDONTWRITEBYTECODE=1 \
	PYTHONPATH='$(CURDIR):$(CURDIR)/client/python/src:$(CURDIR)/examples/federated' \
	FLWR_TELEMETRY_ENABLED=0 FLWR_DISABLE_UPDATE_CHECK=1 $(abspath $(FLOWER_VENV))/bin/python

.PHONY: flower-needs test-flower flower-evidence

$(FLOWER_VENV)/installed.txt: tests/flower/requirements.txt
	@echo "Installing Flower into $(@D)"
	@$(PACKAGES) install python python-test
	@rm -rf $(@D) && python3 -m venv $(@D)
	@$(@D)/bin/pip install -q --disable-pip-version-check -r $< && cp $< $@

flower-needs: $(FLOWER_VENV)/installed.txt
	@$(PACKAGES) install build demo flower
	@$(MAKE) $(BUILD_FLAGS) -s $(DAEMON)

test-flower: flower-needs
	@$(FLOWER_PYTHON) -m pytest -q -p no:cacheprovider -W ignore::DeprecationWarning:typer tests/flower

flower-evidence: flower-needs
	@$(FLOWER_PYTHON) -m bench.flower $(ONLY)
