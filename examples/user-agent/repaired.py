def add_browser(event):
    agent = event["user_agent"]
    if "bot" in agent.lower():
        return None
    browser = next((name for name in ("Chrome", "Safari", "Firefox") if name in agent), "other")
    return event | {"browser": browser}
