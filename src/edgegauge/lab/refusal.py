"""What the lab says no to."""

from edgegauge.errors import InputError

UNKNOWN_CALLER, FORBIDDEN, NOT_FOUND, CONFLICT = 401, 403, 404, 409
TOO_LARGE, INVALID, TOO_MANY = 413, 422, 429


class RefusalError(InputError):
    def __init__(self, status: int, text: str) -> None:
        """`status` is HTTP's."""
        super().__init__(text)
        self.status = status
