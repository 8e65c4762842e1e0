# `make test-studio`: use the studio in Chromium. As root on Debian, it installs Chromium if there is none.

.PHONY: test-studio chromium

test-studio: .venv/.installed-browser
	.venv/bin/pytest -n 2 tests/studio/browser

.venv/.installed-browser: .venv/.installed-dev tests/studio/requirements.lock | chromium
	.venv/bin/python -m pip install --quiet --no-deps -r tests/studio/requirements.lock
	@touch $@

chromium:
	@which chromium chromium-browser google-chrome | grep -q . || [ "$$(id -u)" != 0 ] || { \
	  apt-get update -qq && \
	  DEBIAN_FRONTEND=noninteractive apt-get install -y -qq --no-install-recommends chromium >/dev/null; }
