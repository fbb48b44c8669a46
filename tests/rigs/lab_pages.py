"""A lab whose devices the tests play, and a user with a browser."""

from support import FIXTURES

import edgegauge
from edgegauge.lab import challenges, queue
from edgegauge.lab.device_config import DeviceConfig, register
from rigs.lab import RULES, RunningLab

LONG = "efficientdet_lite4_640x640_int8_v2.tflite"
CLASS = "intel-xeon-processor-2-60ghz-with-a-long-name"
PATIENTLY = {"timeout": 60_000}


def lab_with_cups(folder, pictures):
    running = RunningLab(folder, str(folder / "lab.sqlite"))
    running.serve()
    (folder / "cup.toml").write_text(RULES)
    for name, device_class in (("cup", CLASS), ("other cup", "absent")):
        challenges.add_challenge(
            running.database, name, folder / "cup.toml", device_class, 3, data=pictures.folder
        )
    device = DeviceConfig(
        database="", target="local", name=f"{CLASS}/local", device_class=CLASS, description=CLASS
    )
    register(running.database, device, None)
    yield running
    running.stop()


class User:
    def __init__(self, lab, browser, name, role="member"):
        self.lab, self.name, self.token = lab, name, lab.token(name, role)
        self.client, self.page = edgegauge.Lab(lab.url, self.token), browser.new_page()
        self.page.set_default_timeout(PATIENTLY["timeout"])
        self.page.context.add_cookies(
            [{"name": "edgegauge_token", "value": self.token, "url": lab.url}]
        )

    def open(self, path="/"):
        self.page.goto(self.lab.url + path)
        return self.page

    def add(self, title=LONG, challenge=None):
        entered = challenge and challenges.find_challenge(self.lab.database, challenge)
        terms = (
            "score" if entered else "run",
            {"models": [title]},
            {},
            entered.device_class if entered else CLASS,
        )
        return queue.admit(self.lab.database, self.name, *terms, entered)

    def finish(self, job, record):
        queue.claim(self.lab.database, job, 1, f"{CLASS}/local")
        queue.finish(self.lab.database, job, 1, record, f"A long answer about {LONG}. " * 3)


def scored():
    return edgegauge.load_record(FIXTURES / "released/format1/score.json")
