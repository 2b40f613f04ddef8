"""What aggrow raises, and warns with."""

from typing import Any

from pymongo.errors import OperationFailure

INTERNAL = 1
BAD_VALUE = 2
FILE_STREAM_FAILED = 39
CURSOR_NOT_FOUND = 43
CANCELLED = 11601

# A longer message keeps this many characters of each end.
_KEPT_CHARACTERS = 1200


class Error(OperationFailure):
    """A fault in a pipeline, in its data, or in writing its results.

    `code` is MongoDB's code for the same fault. 238 means that aggrow does not implement what was asked for.
    """

    __module__ = "aggrow"

    code: int

    def __init__(self, message: str, code: int) -> None:
        if len(message) > 2 * _KEPT_CHARACTERS:
            message = f"{message[:_KEPT_CHARACTERS]} ... {message[-_KEPT_CHARACTERS:]}"
        super().__init__(message, code)

    def __reduce__(self) -> tuple[Any, ...]:
        return Error, (str(self), self.code)


class DataWarning(UserWarning):
    """Something about the data may surprise, such as skipped rows, or a field that became several columns."""

    __module__ = "aggrow"
