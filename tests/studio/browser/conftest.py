import pytest

from tests.studio.browser.driver import Tab, chromium


@pytest.fixture(scope="session")
def browser():
    with chromium() as launched:
        yield launched


@pytest.fixture
def studio(browser):
    """Opens a tab on a project's studio, which is started the first time. No tab or studio may have had a fault."""
    context, servers, tabs = browser.new_context(viewport={"width": 1440, "height": 900}), {}, []

    def open_tab(made, *arguments):
        if made not in servers:
            made.studio = made.start("studio", "--no-browser", *arguments)
            servers[made] = made.studio.stdout.readline().strip()
        tabs.append(Tab(context, servers[made]))
        return tabs[-1]

    yield open_tab
    faults = [fault for tab in tabs for fault in tab.faults]
    context.close()
    for made in servers:
        made.studio.terminate()
        errors = made.studio.stderr.read()
        assert made.studio.wait() == 0 and "Traceback" not in errors, errors
    assert faults == []
