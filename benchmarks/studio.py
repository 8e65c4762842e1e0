"""How long an edit takes to show in the studio's grid: from the click in Chromium to the frame with the new cells."""

import statistics
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path

import duckdb

from benchmarks.rig import verify

EDITS = 6
#: The rows of the file, and the columns of the spec.
CASES = (5_000, 12), (10_000_000, 12), (5_000, 500)
_TIME_A_CLICK = """async ([label, wanted]) => {
    const until = (holds) => new Promise((done) => {
        const look = () => holds() ? done(performance.now()) : requestAnimationFrame(look);
        look();
    });
    const began = performance.now();
    [...document.querySelectorAll("[role=menuitem]")].find((item) => item.textContent.includes(label)).click();
    const shown = await until(() => document.querySelector(".grid tbody tr").cells[3].textContent === wanted);
    const counted = await until(() => document.querySelector(".last-edit")?.textContent.includes("cells changed"));
    return [shown - began, counted - began];
}"""


def studio() -> Iterator[str]:
    from tests.studio.browser.driver import Tab, chromium  # The other benchmarks need no browser.

    with chromium() as browser:
        for rows, columns in CASES:
            with tempfile.TemporaryDirectory(prefix="headrace-bench-") as folder:
                _write(Path(folder), rows, columns)
                command = [sys.executable, "-m", "headrace", "studio", "events.csv", "--no-browser"]
                with subprocess.Popen(
                    command, cwd=folder, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL, text=True
                ) as server:
                    try:
                        tab = Tab(browser.new_context(), server.stdout.readline().strip())
                        tab.counts(kept=5_000)
                        times = [_edit(tab, number) for number in range(EDITS + 1)][1:]
                        verify("the studio's faults", tab.faults, [])
                        tab.page.close()
                    finally:
                        server.terminate()
            shown, counted = map(statistics.median, zip(*times, strict=True))
            yield (
                f"an edit in the studio, {rows:,} rows of {columns} columns: in the grid after {shown:.0f} ms, "
                f"and counted after {counted:.0f} ms"
            )


def _edit(tab, number: int) -> list[float]:
    tab.open_menu("c0")
    tab.page.get_by_role("menuitem").first.wait_for()
    return tab.page.evaluate(_TIME_A_CLICK, [("Upper case", "NAME 0"), ("Lower case", "name 0")][number % 2])


def _write(folder: Path, rows: int, columns: int) -> None:
    kinds = [("STRING", "'Name ' || range % 50"), ("INT64", "range % 977"), ("NUMERIC", "range % 4001 / 4")]
    others = {f"c{number}": kinds[number % len(kinds)] for number in range(columns - 2)}
    values = ", ".join(f"{sql} AS {name}" for name, (_, sql) in others.items())
    duckdb.sql(
        f"SELECT range AS id, TIMESTAMP '2024-03-05' + INTERVAL (range % 86400) SECOND AS sent_at, {values} "
        f"FROM range({rows})"
    ).write_csv(str(folder / "events.csv"))
    lines = ["name: events", "key: [id]", "time: sent_at", "columns:", "  id: INT64", "  sent_at: TIMESTAMP"]
    lines += [f"  {name}: {{type: {kind}, required: true}}" for name, (kind, _) in others.items()]
    (folder / "pipeline.yaml").write_text("\n".join(lines) + "\n")
