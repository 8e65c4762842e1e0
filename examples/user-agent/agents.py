def add_browser(event):
    agent = event["user_agent"]
    if "bot" in agent.lower():
        return None
    browser = next((name for name in ("Safari", "Chrome", "Firefox") if name in agent), "other")
    return event | {"browser": browser}
