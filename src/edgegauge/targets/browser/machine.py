"""From a page's account of itself to the record's machine."""

import re

from edgegauge.record.schema import Browser, Machine
from edgegauge.targets.browser.messages import Description

# Each also claims to be those after it.
BROWSERS = {
    "Edge": "Edg(?:A|iOS)?",
    "Samsung Internet": "SamsungBrowser",
    "Opera": "OPR",
    "Firefox": "Firefox|FxiOS",
    "Chrome": "Chrome|CriOS",
    "Safari": "Version",
}
SYSTEMS = ("iPhone", "iPad", "Android", "Windows", "CrOS", "Macintosh", "Linux")


def describe_machine(said: Description) -> Machine:
    """The target's name is the controller's to fill in."""
    agent = said.user_agent
    found = (
        (name, re.search(rf"(?:{mark})/([0-9]{{1,4}})", agent)) for name, mark in BROWSERS.items()
    )
    name, version = next(((name, hit[1]) for name, hit in found if hit), ("A browser", ""))
    device = said.model or next((each for each in SYSTEMS if each in agent), None)
    # WebKit's other ports, such as GTK's, also call themselves Safari.
    if name == "Safari" and device not in ("iPhone", "iPad", "Macintosh"):
        name, version = "WebKit", ""
    browser = Browser(
        user_agent=agent,
        adapter=said.adapter,
        timer_step_ns=said.timer_step_ns,
        has_threads=said.has_threads,
    )
    return Machine(
        target="",
        system=name,
        release=version,
        architecture="wasm32",
        device=" ".join(filter(None, [name, version, device and f"on {device}"])),
        cpu=None,
        cores=said.cores,
        features=[],
        memory_bytes=None,
        python=None,
        accelerators=["GPU"] if browser.has_real_gpu else [],
        browser=browser,
    )
