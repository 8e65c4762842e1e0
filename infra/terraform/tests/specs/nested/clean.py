def clean(event: dict) -> dict:
    return event
