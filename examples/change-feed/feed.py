"""Changes a table at random over three days, and publishes the changes as Debezium would, shuffled and repeated.

The table as it ends up is written to source.csv.
"""

import csv
import json
import random

from headrace import Publisher

FIRST_MS, STEP_MS = 1_709_251_200_000, 1_200_000


def changes(seed, count=200):
    """The table's rows by id, and the messages."""
    chance, table, messages = random.Random(seed), {}, []
    for lsn in range(count):
        customer = chance.randrange(30)
        before = table.pop(customer, None)
        op = chance.choice("uud") if before else "c"
        if op != "d":
            table[customer] = {"id": customer, "email": f"user{lsn}@example.com"}
        source = {"lsn": lsn, "ts_ms": FIRST_MS + lsn * STEP_MS}
        messages.append(json.dumps({"before": before, "after": table.get(customer), "op": op, "source": source}))
        if op == "d":
            messages.append("")  # A tombstone follows each delete.
    messages += chance.choices(messages, k=count // 4)
    chance.shuffle(messages)
    return table, messages


if __name__ == "__main__":
    table, messages = changes(seed=7)
    with Publisher("pipeline.yaml") as feed:
        for message in messages:
            feed.publish(message, {"table": "customers"})
    with open("source.csv", "w", newline="") as file:
        csv.writer(file).writerows([("id", "email"), *((id, table[id]["email"]) for id in sorted(table))])
