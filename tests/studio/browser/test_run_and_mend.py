from playwright.sync_api import expect

#: If a page took this for HTML, for a Vue template or for a script's text, it would show otherwise or fail.
MARKUP = '<img src=x onerror="window.hacked=1">{{ 7*7 }}</script>`${1}`'
SPEC = """\
name: sales
key: [id]
time: at
columns:
  id: STRING
  at: TIMESTAMP
  note: STRING
  total: NUMERIC
rules:
  <b>too large</b>: total < 100
checks:
  volume_band: 0.5
reports:
  takings: SELECT note, SUM(total) AS total FROM sales_daily WHERE event_date = @run_date GROUP BY note
"""


def sale(name, day, total, note="shop"):
    return {"id": name, "at": f"2024-03-0{day}T10:00:00Z", "note": note, "total": total}


def ends(tab, title):
    card = tab.page.locator(".task").first
    expect(card.locator(".title")).to_have_text(title)
    expect(card.locator(".tag").first).to_have_text("done")
    return card


def as_text(tab, within):
    expect(within).to_contain_text(MARKUP)
    assert tab.page.evaluate("[window.hacked, document.querySelectorAll('img').length]") == [None, 0]


def test_a_pipeline_is_run_and_then_mended_and_its_data_stays_text(project, studio):
    made = project(SPEC, up=False)
    monday = [sale("a", 4, 1, MARKUP) | {MARKUP: 1}, sale("b", 4, 2), sale("c", 4, 3), sale("d", 4, 500)]
    made.write("sales.jsonl", [*monday, sale("e", 5, 5)])
    tab = studio(made, "sales.jsonl")
    page = tab.page
    tab.shows("note", [MARKUP, "shop", "shop", "shop", "shop"])
    as_text(tab, page.locator(".notices"))
    tab.open_menu("note")
    as_text(tab, page.locator(".profile"))

    tab.go("/run")
    expect(page.locator(".edge")).to_have_text(["5", "5", "4", "4"])
    expect(page.locator(".node", has_text="volume_band")).to_contain_text("holds 1 day")
    page.locator(".node", has_text="takings").click()
    as_text(tab, tab.dialog.locator(".table"))
    tab.choose("Cancel")
    tab.press("Apply")
    tab.choose("Apply")
    ends(tab, "Apply")
    tab.press("Load a file")
    tab.choose("Next")
    expect(tab.dialog).to_contain_text("<b>too large</b>")
    expect(tab.dialog.locator(".command")).to_contain_text("headrace load sales.jsonl")
    assert made.query("SELECT id FROM sales") == []
    tab.choose("Load")
    expect(ends(tab, "Load").locator("tbody td:nth-child(2)")).to_have_text(["published", "held"])

    made.publish([sale("f", 4, 150), sale("g", 4, MARKUP)])
    tab.press("Start the consumer")
    tab.choose("Start the consumer")
    expect(page.get_by_role("log").first).to_contain_text("rejected 2")
    tab.press("Stop the consumer")
    expect(ends(tab, "Start the consumer").get_by_role("log")).to_contain_text("Done")

    tab.go("/mend")
    tab.press("See why")
    expect(tab.dialog).to_contain_text("volume_band")
    tab.choose("The candidate")
    expect(page.locator(".table tbody td:first-child")).to_have_text(["e"])
    page.get_by_label("Query").fill("SELECT note, SUM(total) AS total FROM sales GROUP BY note ORDER BY total")
    page.keyboard.press("Control+Enter")
    as_text(tab, page.locator(".table"))
    expect(page.locator(".chart canvas")).to_be_visible()
    with page.expect_download() as download:
        tab.press("CSV")
    assert download.value.path().read_text().splitlines()[::2] == ["note,total", "shop,5"]
    page.get_by_label("Query").fill("DELETE FROM sales_daily WHERE TRUE")
    page.keyboard.press("Control+Enter")
    expect(tab.dialog).to_contain_text("may change or delete published data")

    tab.go("/mend/trace")
    page.get_by_label("Day").fill("2024-03-04")
    page.get_by_label("Events where").fill("id = 'd'")
    tab.press("Trace")
    expect(page.locator(".card")).to_contain_text("<b>too large</b>")
    tab.go("/mend/letters")
    tab.sees("2 waiting, for 2 reasons")
    tab.press("Shape the spec on them")
    tab.counts(all=2, rejected=2)
    page.get_by_role("button", name="Edit <b>too large</b>").click()
    tab.fill(Condition="total < 1000")
    tab.counts(kept=1, rejected=1)

    tab.go("/mend/edit")
    expect(page.get_by_label("From")).to_have_value("2024-03-04")
    page.get_by_label("To", exact=True).fill("2024-03-04")
    tab.press("Compare")
    expect(page.locator(".figures .value")).to_have_text(["2", "0", "0"])
    tab.sees("rescues 1 of 2 waiting dead letters")
    tab.press("4. Backfill")
    tab.choose("Save and go on")
    expect(tab.dialog.locator("tbody td")).to_have_text(["2024-03-04", "would be published", "5", "2", "0", "0"])
    assert len(made.query("SELECT id FROM sales")) == 3
    tab.choose("Replay")
    ends(tab, "Replay")
    assert [row["id"] for row in made.query("SELECT id FROM sales_daily ORDER BY id")] == list("abcdf")
    tab.press("3. Redrive")
    tab.choose("Redrive")
    expect(ends(tab, "Redrive")).to_contain_text("Sent 2 messages again")


def test_an_edit_is_tried_on_the_latest_days_unless_others_were_chosen(project, studio):
    made = project(SPEC, up=False)

    def load(day):
        made.write(f"{day}.jsonl", [sale(f"on {day}", day, 1)])
        made.call("load", f"{day}.jsonl")

    load(4)
    tab = studio(made, "4.jsonl")
    first, last = (tab.page.get_by_label(name, exact=True) for name in ("From", "To"))
    tab.go("/mend/edit")
    expect(last).to_have_value("2024-03-04")

    load(5)
    tab.go("/mend/edit")
    expect(last).to_have_value("2024-03-05")

    first.fill("2024-03-05")
    tab.press("Compare")
    expect(tab.page.locator(".table tbody td:first-child")).to_have_text(["2024-03-05"])
    load(6)
    tab.go("/mend/edit")
    expect(first).to_have_value("2024-03-05")
    expect(last).to_have_value("2024-03-05")
