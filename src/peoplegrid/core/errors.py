"""Errors that a user can mend. Interfaces print their message and no traceback."""


class PeoplegridError(Exception):
    """The message names the cause and the remedy."""


class ConfigError(PeoplegridError):
    """The config is unreadable or contradicts itself."""


class InputError(PeoplegridError):
    """An input file, row or feature cannot be used."""


class ReadingError(InputError):
    """A file can be read once a key of its source is given, such as `layer`. `choices` are its layers or columns."""

    def __init__(self, message: str, file: str = "", key: str = "", choices: list[str] | None = None) -> None:
        super().__init__(message)
        self.file, self.key, self.choices = file, key, choices


class FitError(PeoplegridError):
    """Stan could not be set up, or its draws cannot be trusted."""


class ResultsError(PeoplegridError):
    """A results folder is missing, incomplete or cannot be written."""
