"""Ask the reference evaluator about every case: `python -m tests.sql.record [--write] [FAMILY...]`.

Without --write, it fails if an answer differs from the one in answers/.
"""

import json
import re
import sys

from tests.sql import corpus, reference
from tests.sql.columns import rows_for


def _answer(family, case):
    try:
        if family == "queries":
            tables = ", ".join(corpus.cases("tables"))
            rest = re.sub("^WITH( RECURSIVE)?", ",", case)
            kind, results = reference.query(f"WITH {'RECURSIVE' * ('RECURSIVE' in case)} {tables} {rest}")
        else:
            kind, results = reference.evaluate(case, rows_for(case))
    except reference.Refused:
        return [case, None, []]
    return [case, str(kind), [corpus.FAILS if isinstance(each, Exception) else corpus.plain(each) for each in results]]


def main(arguments):
    stale = []
    for family in [each for each in arguments if each != "--write"] or [*corpus.FAMILIES, "queries"]:
        answers = [_answer(family, case) for case in corpus.cases(family)]
        text = "".join(json.dumps(answer, ensure_ascii=False, separators=(",", ":")) + "\n" for answer in answers)
        print(f"{family}: {len(answers)} cases, {sum(len(results) for _, _, results in answers)} rows")
        if "--write" in arguments:
            corpus.answers_path(family).write_text(text)
        elif corpus.answers_path(family).read_text() != text:
            stale.append(family)
    return f"The answers for {', '.join(stale)} have changed. Run `make test-sql WRITE=--write`." if stale else 0


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
