# `make test-cluster`: Dataflow's transforms on Beam's Prism runner, with separate workers. It needs Linux.

PRISM_VERSION := v$(shell sed -n 's/^apache-beam==\([0-9.]*\).*/\1/p' requirements.lock)

.PHONY: test-cluster

# Prism and Beam's worker pool listen on every interface, so they get a network namespace that has only loopback.
test-cluster: .venv/.installed-dev .venv-prism/prism
	unshare --map-root-user --net .venv/bin/pytest tests/cluster

.venv-prism/prism: requirements.lock | .venv-tools/installed
	env -u GOROOT GOBIN="$(CURDIR)/$(@D)" CGO_ENABLED=0 \
		nice .venv-tools/bin/go install github.com/apache/beam/sdks/v2/go/cmd/prism@$(PRISM_VERSION)
