"""What web servers and cloud storage have in common: the description of a file, and how transfers fail."""

import logging
import re
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import TypeVar

from peoplegrid.core.errors import InputError
from peoplegrid.core.redaction import redact

log = logging.getLogger(__name__)
T = TypeVar("T")
ReadRange = Callable[[int, int], bytes]  # from the first byte, up to but not including the second

ATTEMPTS = 5
FIRST_WAIT = 0.5  # seconds; doubled at each retry
CONNECT_TIMEOUT, SILENCE_TIMEOUT = 10, 60  # seconds
CHUNK = 2**20


@dataclass(frozen=True)
class Record:
    name: str  # of the file
    version: str | None  # what the server says that changes with the content
    size: int | None
    in_parts: bool  # whether the server offers byte ranges
    sha256: str | None = None  # None while the file has not been downloaded whole


class PassingFault(InputError):
    """A failure that may be gone at the next attempt."""

    def __init__(self, message: str, wait: float = 0) -> None:
        super().__init__(message)
        self.wait = wait  # the seconds that the server asked for


class FileChanged(PassingFault):
    """Parts that were read of a file may belong to different versions of it."""

    def __init__(self, url: str) -> None:
        super().__init__(
            f"{redact(url)} changed on its server while it was being read. Run again, or download it and give its path."
        )


class NotFound(InputError):
    """The server says that it has no such file."""


class NeedsWholeFile(InputError):
    """The part of a file that is wanted cannot be had without the rest."""


def safe_name(name: str) -> str:
    """A name from a server, as one that stays inside its folder."""
    return re.sub(r"[^\w.-]", "_", name).strip(".")[-100:] or "download"


def retried(attempt: Callable[[], T]) -> T:
    import tenacity

    def wait(state: tenacity.RetryCallState) -> float:
        fault = state.outcome and state.outcome.exception()
        asked = fault.wait if isinstance(fault, PassingFault) else 0
        if asked > 5:
            log.info("The server asks for a wait of %.0f seconds.", asked)
        return max(asked, tenacity.wait_exponential(FIRST_WAIT)(state))

    retry, stop = tenacity.retry_if_exception_type(PassingFault), tenacity.stop_after_attempt(ATTEMPTS)
    return tenacity.Retrying(retry=retry, stop=stop, wait=wait, reraise=True)(attempt)


def is_refusal(error: Exception) -> bool:
    """Arrow raises a plain OSError for all that S3 refuses. An expired token gets HTTP 400, and an unknown key 403."""
    is_from_s3 = re.search(
        r"AWS Error (ACCESS_DENIED|NO_SUCH_|INVALID_|SIGNATURE_|UNKNOWN \(HTTP status 40[013])", str(error)
    )
    return bool(is_from_s3) or isinstance(error, FileNotFoundError | PermissionError)


@contextmanager
def failures(url: str) -> Iterator[None]:
    """Say why a transfer failed in our own words: those of libraries may quote credentials."""
    name = redact(url)
    try:
        yield
    except InputError:
        raise
    except ImportError as error:
        raise InputError(f"{name} needs another package. {error}.") from None
    except ValueError:
        raise InputError(f"{name} is not a URL that can be read. Use http, https, s3, gs or az.") from None
    except Exception as error:
        if is_refusal(error):
            raise InputError(
                f"{name} does not exist, or access is denied. Check the URL and your credentials."
            ) from None
        raise PassingFault(
            f"{name} could not be downloaded: the connection failed or was cut ({type(error).__name__}). "
            "Check the network and run again."
        ) from None


def guarded(url: str, chunks: Iterator[bytes]) -> Iterator[bytes]:
    """Explain the failures of reading, and leave those of the caller, such as a full disk, as they are."""
    with failures(url):
        yield from chunks
