"""The checks that `init` writes: its sample passes them, and a day with 30% of its rows does not."""

import pytest

from headrace import Pipeline
from tests.support.project import SHARED, needs_shared_data


def days(*sizes):
    return [
        {"id": f"{day}-{n}", "at": f"2024-01-{day:02}T10:00:00Z"}
        for day, size in enumerate(sizes, 1)
        for n in range(size)
    ]


@pytest.fixture
def pipeline(tmp_path):
    return Pipeline(tmp_path / "pipeline.yaml")


@pytest.mark.parametrize("sizes", [[100], [100, 120, 90], [1, 100, 100], [100, 100, 45, 42, 100]])
def test_the_sample_passes_and_a_short_day_fails(pipeline, sizes):
    pipeline.init(days(*sizes))

    failed = pipeline.check(days(*sizes, sizes[-1] * 3 // 10)).failed_checks

    assert [(each["date"].day, each["name"]) for each in failed] == [(len(sizes) + 1, "volume_band")]


def test_a_sample_that_ends_early_in_a_day_passes_and_says_so(pipeline):
    notes = pipeline.init(days(100, 100, 4)).notes

    assert pipeline.check(days(100, 100, 4)).passes
    assert any("fall by 96% on 2024-01-03" in note for note in notes)


def test_rows_that_no_spec_can_read_widen_max_rejected(pipeline):
    sample = [{"n": n} for n in range(80)] + [b"{broken"] * 20
    pipeline.init(sample)

    assert pipeline.check(sample).failed_checks == []
    assert [each["name"] for each in pipeline.check(sample[40:]).failed_checks] == ["max_rejected"]


@needs_shared_data
@pytest.mark.parametrize(
    "name", ["taxi_trips_2019-03.csv", "retail_2010-12-01.csv", "vgsales.csv", "earthquakes_2020-07.geojson"]
)
def test_real_files_pass_their_own_checks(pipeline, name):
    options = {"records": "features"} if name.endswith("geojson") else {}
    pipeline.init(SHARED / "data" / name, **options)

    assert pipeline.check(SHARED / "data" / name, rows=0, **options).failed_checks == []
    assert pipeline.spec.checks.max_rejected == 0.05
