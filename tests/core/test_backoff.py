import pytest

from headrace.errors import ServiceError
from headrace.services import backoff


@pytest.fixture
def clock(monkeypatch):
    """A list that holds the time, which only sleeping and the test move on."""
    now = [0.0]
    monkeypatch.setattr("time.monotonic", lambda: now[0])
    monkeypatch.setattr("time.sleep", lambda seconds: now.__setitem__(0, now[0] + seconds))
    return now


def test_patience_counts_from_the_first_failure(clock):
    starts = []

    def fail_late_and_then_at_once():
        starts.append(clock[0])
        clock[0] = max(clock[0], 1_000)
        raise ServiceError("busy", transient=True)

    with pytest.raises(ServiceError):
        backoff.retry("a job", fail_late_and_then_at_once, 60)
    assert starts[-2] < 1_060 <= starts[-1]


def test_polling_gives_the_first_answer_even_an_empty_one(clock):
    assert backoff.poll(iter([None, False, [], "later"]).__next__, 10) == []


def test_polling_looks_a_last_time_at_its_deadline(clock):
    looks = []
    assert backoff.poll(lambda: looks.append(clock[0]), 100, longest_wait_seconds=7) is None
    assert looks[-1] == pytest.approx(100) and looks[-2] - looks[-3] == pytest.approx(7)
