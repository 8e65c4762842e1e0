from playwright.sync_api import expect

SPEC = """\
# Orders from the shop.
name: orders
columns:
  id: STRING
  at: TIMESTAMP
  who: STRING  # as typed
  total: NUMERIC
"""
ORDERS = """\
id,at,who,total,store
a,2024-03-05 10:00, Ann Lee ,12.5,1
b,2024-03-05 11:00,Bo Ek,n/a,2
a,2024-03-05 12:00,Cy Wu,7,1
d,2024-03-06 09:00,Di Oz,-3,9
"""


def orders(project):
    made = project(SPEC, up=False)
    made.write("orders.csv", ORDERS)
    return made


def test_a_dropped_file_becomes_a_spec_and_a_bad_one_a_message(project, studio, tmp_path):
    made = project("", up=False)
    (made.folder / "pipeline.yaml").unlink()
    (tmp_path / "broken.parquet").write_bytes(b"PAR1 cut short")
    (tmp_path / "orders.csv").write_text(ORDERS)
    tab = studio(made)

    with tab.page.expect_file_chooser() as chooser:
        tab.press("Choose a file")
    chooser.value.set_files(tmp_path / "broken.parquet")
    expect(tab.page.get_by_role("alert")).to_contain_text("broken.parquet")
    assert not (made.folder / "pipeline.yaml").exists()

    tab.page.locator("input[type=file]").set_input_files(tmp_path / "orders.csv")
    tab.shows("store", ["1", "2", "1", "9"])
    assert list(made.spec.columns) == ["id", "at", "who", "total", "store"]


def test_the_menus_shape_a_spec_that_keeps_its_comments(project, studio):
    made = orders(project)
    made.write("stores.csv", "Store,Town\n1,Oslo\n2,Turku\n")
    tab = studio(made, "orders.csv")
    tab.counts(all=4, kept=3, rejected=1)
    tab.page.locator(".outcomes .rejected").click()
    tab.shows("total", ['"n/a"'])
    tab.page.locator(".grid tbody td").first.click()
    expect(tab.dialog.locator(".raw")).to_contain_text('"total":"n/a"')
    tab.choose("Close")
    tab.page.locator(".outcomes .all").click()

    tab.menu("total", "Nulls", Text="n/a")
    tab.counts(kept=4, rejected=0)
    expect(tab.page.locator(".outcomes .kept .moved")).to_have_text("+1")
    tab.menu("total", "Default", Default="0")
    tab.shows("total", ["12.5", "0", "7", "-3"])
    expect(tab.page.locator(".grid td.changed")).to_have_text(["0"])
    tab.menu("who", "Trim")
    tab.menu("who", "Split", Separator=" ")
    tab.shows("who_2", ["Lee", "Ek", "Wu", "Oz"])
    tab.menu("who", "Rename", Name="buyer")
    tab.shows("buyer", ["Ann Lee", "Bo Ek", "Cy Wu", "Di Oz"])
    tab.menu("at", "Use as time")
    tab.menu("id", "Use as key")
    tab.counts(kept=3, duplicates=1)
    tab.menu("total", "Keep or reject", Rows_where="total < 0", What_to_do="Reject", Reason="a refund")
    tab.counts(kept=2, rejected=1)
    tab.open_menu("id")
    tab.press("Filter out b")
    tab.counts(kept=1, filtered=1)
    tab.press("Undo")
    tab.counts(kept=2, filtered=0)
    tab.page.get_by_role("button", name="Remove who_1").click()
    tab.page.get_by_role("button", name="store", exact=True).click()
    tab.shows("store", ["1", "2", "1", "9"])

    tab.press("Add a step")
    tab.page.get_by_text("Join", exact=True).click()
    tab.dialog.get_by_label("File or table").fill("stores.csv")
    tab.choose("Next")
    tab.sees("Join to stores.csv")
    tab.fill()
    tab.shows("town", ["Oslo", "Turku", "Oslo", "null"])
    tab.page.get_by_role("button", name="Edit stores").click()
    tab.dialog.get_by_role("checkbox").click()
    tab.fill()
    assert (made.folder / "pipeline.yaml").read_text() == SPEC

    tab.press("Save")
    tab.choose("Save")
    tab.sees("Saved")
    assert (made.folder / "pipeline.yaml").read_text() == SHAPED


SHAPED = """\
# Orders from the shop.
name: orders
key: [id]
time: at
nulls: [n/a]
columns:
  id: STRING
  at: TIMESTAMP
  buyer: {type: STRING, expr: TRIM(buyer), from: who}  # as typed
  who_2: {type: STRING, expr: "SPLIT(buyer, ' ')[SAFE_OFFSET(1)]"}
  total: {type: NUMERIC, default: 0}
  store: INT64
rules:
  a refund: (total < 0) IS NOT TRUE
lookups:
  stores:
    file: stores.csv
    match: {store: Store}
    take: {town: Town}
    missing: keep
"""


def test_the_keyboard_is_enough_and_no_mistake_loses_an_edit(project, studio):
    made = orders(project)
    tab = studio(made, "orders.csv")
    keys = tab.page.keyboard
    tab.counts(all=4)
    tab.page.get_by_label("Find a column").focus()
    for key in ("Tab", "Tab", "ArrowRight", "ArrowRight", "Enter"):
        keys.press(key)
    expect(tab.page.get_by_role("menuitem", name="Type and format")).to_be_focused()
    for key in ["ArrowDown"] * 8 + ["Enter"]:
        keys.press(key)
    tab.shows("who", [" ANN LEE ", "BO EK", "CY WU", "DI OZ"])
    expect(tab.page.get_by_role("button", name="Column who")).to_be_focused()
    keys.press("Control+z")
    tab.shows("who", [" Ann Lee ", "Bo Ek", "Cy Wu", "Di Oz"])
    keys.press("Control+Shift+z")

    tab.type_at_end("")
    keys.type("timezone: Mars/Olympus_Mons_and_a_long_way_on", delay=25)
    expect(tab.page.locator(".cm-line.mistake")).to_contain_text("got 'Mars/Olympus_Mons_and_a_long_way_on'")
    keys.press("Control+s")
    tab.choose("Save")
    expect(tab.dialog.get_by_role("alert")).to_contain_text("timezone: expected a time zone")
    tab.choose("Cancel")
    expect(tab.dialog).to_have_count(0)

    tab.page.get_by_role("button", name="Remove timezone").click()
    made.write("clean.py", "while True:\n    pass\n")
    tab.type_at_end("transform: clean.py:clean\n")
    tab.press("Stop the preview")
    tab.sees("The preview was stopped")
    made.write("clean.py", "def clean(event):\n    return event['id'] +\n")
    expect(tab.page.locator(".cm-line.mistake")).to_contain_text("SyntaxError")
    made.write("clean.py", "def clean(event):\n    return event | {'who': event['id']}\n")
    tab.shows("who", ["A", "B", "A", "D"])


def test_two_tabs_and_the_file_on_disk_never_overwrite_one_another(project, studio):
    made = orders(project)
    path, first, second = made.folder / "pipeline.yaml", studio(made, "orders.csv"), studio(made)
    made.write_spec(on_disk := SPEC + "  store: INT64\n")
    for tab in first, second:
        tab.shows("store", ["1", "2", "1", "9"])

    first.menu("id", "Upper case")
    second.shows("id", ["A", "B", "A", "D"])
    second.type_at_end("where: store < 5\n")
    first.counts(filtered=1)
    first.page.reload()
    expect(first.yaml).to_contain_text("UPPER(id)")
    first.connected()

    made.write_spec(on_disk := on_disk + "# Edited elsewhere.\n")
    second.sees("has changed on disk")
    first.page.keyboard.press("Control+s")
    first.choose("Save")
    expect(first.dialog.get_by_role("alert")).to_contain_text("was not overwritten")
    assert path.read_text() == on_disk

    second.press("Load the file")
    second.shows("id", ["a", "b", "a", "d"])
    second.press("Undo")
    second.shows("id", ["A", "B", "A", "D"])
    made.studio.terminate()
    made.studio.wait()
    assert path.read_text() == on_disk
    assert "where: store < 5" in (made.folder / "pipeline.unsaved-1.yaml").read_text()
    for tab in first, second:
        tab.faults[:] = [fault for fault in tab.faults if "WebSocket" not in fault and "ERR_CONNECTION" not in fault]
        tab.page.close()


def test_a_browser_without_the_token_sees_nothing(project, studio, browser):
    tab = studio(orders(project), "orders.csv")
    assert tab.page.url == f"{tab.origin}/"
    assert tab.page.evaluate("document.cookie") == ""
    stranger = browser.new_page()
    for path in ("/", "/?token=guess", "/mend/sql"):
        assert stranger.goto(tab.origin + path).status == 403
        assert "including its token" in stranger.content()
    opened = """(address) => new Promise((say) => {
        const socket = new WebSocket(address);
        socket.onopen = () => say(true);
        socket.onerror = () => say(false);
    })"""
    socket = f"{tab.origin.replace('http', 'ws')}/_nicegui_ws/socket.io/?EIO=4&transport=websocket"
    assert (tab.page.evaluate(opened, socket), stranger.evaluate(opened, socket)) == (True, False)
    stranger.close()


def test_a_dialog_does_not_undo_what_changed_while_it_was_open(project, studio):
    made = orders(project)
    made.write_spec(before := SPEC + "  store: INT64\nrules:\n  small: store < 4\n")
    tab = studio(made, "orders.csv")
    tab.page.get_by_role("button").filter(has_text="store < 4").first.click()
    made.write_spec(before.replace("store < 4", "store < 9"))
    expect(tab.yaml).to_contain_text("store < 9")

    tab.dialog.get_by_role("textbox", name="Reason").fill("renamed")
    tab.choose("Make the edit")

    expect(tab.dialog.get_by_role("alert")).to_contain_text("has changed since the dialog opened")
    expect(tab.yaml).to_contain_text("small: store < 9")


def test_an_erased_person_leaves_the_sample(project, studio):
    made = project("name: visits\nsubject: user\ncolumns: {user: STRING}\n")
    made.run("load", made.write("visits.csv", "user\nann@example.com\nbob@example.com\n"))
    tab = studio(made)
    tab.shows("user", ["ann@example.com", "bob@example.com"])

    made.run("erase", "ann@example.com", "--yes")

    tab.sees("Someone has been erased")
    assert "ann@example.com" not in tab.page.content()
