"""Telling a hold that has a cause from one that healthy data has met, and reading the steps that a hold names."""

import re

from tests.stateful.spec import LARGEST_QUANTITY, MOST_REJECTED


def failed_checks(model, date, result, verdicts):
    """Those of the spec's own checks that the day fails."""
    fails = {
        "max_rejected": result.rejected > MOST_REJECTED * result.raw,
        "nothing_huge": any(row["qty"] > LARGEST_QUANTITY for row in model.rows(date, verdicts).values()),
    }
    return {model.spec.check} if fails.get(model.spec.check) else set()


def troubles(model, date, result, verdicts):
    """The name of each hold for which the day gives some cause. Whether it then holds the day is up to Headrace."""
    day, is_empty = model.days[date], not model.rows(date, verdicts)
    causes = {
        "moves_events": model.strays(date),
        "archive_shrank": day.lost | day.redriven,
        "empty_archive": not day.records - day.lost,
        "rows_lost": day.replaced & day.published_files,
        "all_rows_lost": is_empty,
        "nothing_kept": is_empty,
    }
    return failed_checks(model, date, result, verdicts) | {name for name, cause in causes.items() if cause}


def named_replays(finding):
    """The arguments of `Pipeline.replay` for each such command in a finding's text."""
    commands = re.findall(r"\breplay((?: --[a-z-]+(?: \d{4}-\d\d-\d\d)?)+)", finding)
    flags = (re.findall(r"--([a-z-]+)(?: (\d\S+))?", command) for command in commands)
    return [{flag.replace("-", "_"): value or True for flag, value in command} for command in flags]
