"""Errors that reach the user as a message, never as a traceback."""


class EdgegaugeError(Exception):
    """Base class. The text names the thing, the cause and the next step."""


class InputError(EdgegaugeError):
    """Bad usage or an unreadable input. The command line exits with 2."""


class TargetError(EdgegaugeError):
    """The target, or the link to it, failed. No single candidate is to blame."""


class DeviceFullError(TargetError):
    """A file did not fit on the target. What is already there can still run."""


class InstallError(EdgegaugeError):
    """`edgegauge install` could not make its environment."""


class VersionsWarning(UserWarning):
    """An environment does not hold the versions that this release was tested with."""
