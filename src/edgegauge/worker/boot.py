"""The one entry point on a target: `python boot.py ROLE ARG...`.

It makes this folder importable as `edgegauge.worker` without the rest of edgegauge, so that any
Python with NumPy and a runtime can host a worker.
"""

import gc
import os
import sys

ROLES = {
    "supervisor": "supervisor",
    "worker": "serve",
    "device_info": "device_info",
    "export": "pytorch.export",
    "repository": "pytorch.repository",
    "check_checkpoint": "pytorch.weights",
    "convert_checkpoint": "llm.converters",
}


def main() -> None:
    # Collection would only slow the imports down, and later pause timed calls.
    gc.disable()
    here = os.path.dirname(os.path.abspath(__file__))
    sys.path[:] = [entry for entry in sys.path if os.path.realpath(entry) != os.path.realpath(here)]
    package = type(sys)("edgegauge")
    package.__path__ = [os.path.dirname(here)]
    sys.modules["edgegauge"] = package

    role, *arguments = sys.argv[1:]
    module = ROLES[role]
    __import__(f"edgegauge.worker.{module}", fromlist=["main"]).main(*arguments)


if __name__ == "__main__":
    main()
