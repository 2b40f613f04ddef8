"""What aggrow raises, and warns with."""

INTERNAL = 1
BAD_VALUE = 2
FILE_STREAM_FAILED = 39
CANCELLED = 11601

# A longer message keeps this many characters of each end.
_KEPT_CHARACTERS = 1200


class Error(Exception):
    """A fault in a pipeline, in its data, or in writing its results.

    `code` is MongoDB's code for the same fault. 238 means that aggrow does not implement what was asked for.
    """

    __module__ = "aggrow"

    def __init__(self, message: str, code: int) -> None:
        if len(message) > 2 * _KEPT_CHARACTERS:
            message = f"{message[:_KEPT_CHARACTERS]} ... {message[-_KEPT_CHARACTERS:]}"
        super().__init__(message, code)
        self.code = code

    def __str__(self) -> str:
        return str(self.args[0])


class DataWarning(UserWarning):
    """Something about the data may surprise, such as skipped rows, or a field that became several columns."""

    __module__ = "aggrow"
