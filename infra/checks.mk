# `make test-infra`: Terraform, Compose, the Airflow DAG, the arrival workflow, the alert rules and the bucket's contract
# on a second server, checked with no cloud account and no Docker engine.

PYTHON ?= python3

INFRA_TOOLS := $(CURDIR)/.venv-tools
INFRA_PACKAGES := terraform=1.15.5 terraform-provider-google=7.33.0 docker-compose=5.5.1 go-nocgo=1.26
FAKE_GCS_VERSION := v1.56.1
FAKE_GCS := .venv-fake-gcs/$(FAKE_GCS_VERSION)/fake-gcs-server
PROMTOOL := $(or $(shell command -v promtool),.venv-promtool/usr/bin/promtool)
# A data folder of its own leaves a real deployment's .terraform alone.
TERRAFORM := CHECKPOINT_DISABLE=1 TF_DATA_DIR="$(INFRA_TOOLS)/terraform-data" "$(INFRA_TOOLS)/bin/terraform" -chdir=infra/terraform

.PHONY: test-infra test-terraform test-compose test-airflow test-workflow test-alerts test-fake-gcs

test-infra: test-terraform test-compose test-airflow test-workflow test-alerts test-fake-gcs

test-terraform: .venv-tools/installed
	$(TERRAFORM) fmt -check -diff -recursive
	$(TERRAFORM) init -input=false -backend=false -plugin-dir="$(INFRA_TOOLS)/plugins"
	$(TERRAFORM) validate
	$(TERRAFORM) test

test-compose: .venv-tools/installed
	.venv-tools/bin/docker-compose config --quiet
	.venv-tools/bin/docker-compose --profile stack config --quiet
	.venv-tools/bin/docker-compose --profile commands config --quiet
	.venv-tools/bin/docker-compose --profile '*' config --quiet

test-airflow: .venv-airflow/installed
	.venv-airflow/bin/python -m pytest --noconftest -q tests/infra/airflow_dag.py

test-workflow: .venv-workflows/installed
	.venv-workflows/bin/python -m pytest --noconftest -q tests/infra/arrival_workflow.py

test-alerts: $(PROMTOOL)
	$(PROMTOOL) check rules infra/prometheus/alerts.yml
	$(PROMTOOL) test rules tests/infra/alerts.test.yml

test-fake-gcs: .venv/.installed-dev $(FAKE_GCS)
	HEADRACE_TEST_FAKE_GCS="$(CURDIR)/$(FAKE_GCS)" .venv/bin/pytest -q tests/cloud/test_store_contract.py -k fake_gcs

.venv-tools/installed: infra/checks.mk
	@command -v micromamba >/dev/null || { \
		echo "make test-infra installs Terraform, Compose and Go with micromamba, which is not on PATH. Install it, and run this again." >&2; \
		exit 1; }
	rm -rf .venv-tools
	nice micromamba create --quiet --yes --prefix "$(INFRA_TOOLS)" --override-channels --channel conda-forge $(INFRA_PACKAGES)
	touch $@

.venv-airflow/installed: infra/airflow/requirements.lock
	$(PYTHON) -m venv --clear .venv-airflow
	nice .venv-airflow/bin/pip install --quiet --no-compile --no-deps -r $<
	touch $@

.venv-workflows/installed: tests/infra/workflows.lock
	$(PYTHON) -m venv --clear .venv-workflows
	nice .venv-workflows/bin/pip install --quiet --no-compile --no-deps -r $<
	touch $@

$(FAKE_GCS): | .venv-tools/installed
	env -u GOROOT GOBIN="$(CURDIR)/$(@D)" CGO_ENABLED=0 \
		nice .venv-tools/bin/go install github.com/fsouza/fake-gcs-server@$(FAKE_GCS_VERSION)

# conda-forge's Prometheus has no promtool. Debian's is only unpacked, which needs no root and starts no service.
.venv-promtool/usr/bin/promtool:
	@command -v apt-get >/dev/null || { echo "Put Prometheus's promtool on PATH, and run this again." >&2; exit 1; }
	apt-cache show prometheus >/dev/null 2>&1 || apt-get update -qq
	rm -rf .venv-promtool && mkdir .venv-promtool
	cd .venv-promtool && { apt-get download -qq promtool 2>/dev/null || apt-get download -qq prometheus; } \
		&& dpkg-deb --fsys-tarfile *.deb | tar -xm ./usr/bin/promtool && rm *.deb
