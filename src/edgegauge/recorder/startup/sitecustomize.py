"""Python imports this at start-up. It starts the recorder, then the user's own sitecustomize."""

import os
import sys

HERE = os.path.dirname(os.path.abspath(__file__))
# Not `edgegauge.recorder`: the program may have no edgegauge, or another release of it.
PACKAGE = "_edgegauge_recorder"
OLDEST_PYTHON = (3, 9)


def start_recorder() -> None:
    if PACKAGE in sys.modules or sys.version_info < OLDEST_PYTHON:
        return
    package = type(sys)(PACKAGE)
    package.__path__ = [os.path.dirname(HERE)]
    sys.modules[PACKAGE] = package
    __import__(PACKAGE + ".recorder", fromlist=["*"]).start_from_environment()


if __name__ == "sitecustomize":
    sys.path[:] = [entry for entry in sys.path if os.path.abspath(entry) != HERE]
    try:
        start_recorder()
    finally:
        # If the user has none, `site` expects the ImportError and stays silent.
        del sys.modules[__name__]
        __import__(__name__)
