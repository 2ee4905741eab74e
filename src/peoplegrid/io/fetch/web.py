"""Files on web servers, through Requests."""

import email.message
import itertools
import zlib
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import TYPE_CHECKING
from urllib.parse import unquote, urlsplit

from peoplegrid.core.errors import InputError
from peoplegrid.core.redaction import redact
from peoplegrid.io import formats
from peoplegrid.io.fetch import transfers
from peoplegrid.io.fetch.transfers import (
    FileChanged,
    NeedsWholeFile,
    NotFound,
    PassingFault,
    ReadRange,
    Record,
    failures,
)

if TYPE_CHECKING:
    from requests import Response, Session

LONGEST_WAIT = 300  # seconds; a server that asks for more is not waited for
GZIP_SIGNATURE = b"\x1f\x8b"


def request(
    method: str, url: str, byte_range: str | None = None, redirect: bool = True, session: "Session | None" = None
) -> "Response":
    import requests

    headers = {"Accept-Encoding": "identity"} | ({"Range": byte_range} if byte_range else {})
    timeout = (transfers.CONNECT_TIMEOUT, transfers.SILENCE_TIMEOUT)
    with failures(url):
        return (session or requests).request(
            method, url, headers=headers, proxies=proxies(url), timeout=timeout, stream=True, allow_redirects=redirect
        )


def proxies(url: str) -> dict[str, str]:
    """The environment's proxies by scheme, unless it exempts this URL. A bare host:port means HTTP, as for curl."""
    from requests.utils import get_environ_proxies

    named = {scheme: proxy for scheme, proxy in get_environ_proxies(url).items() if scheme in ("http", "https", "all")}
    return {scheme: proxy if "://" in proxy else f"http://{proxy}" for scheme, proxy in named.items()}


def version(url: str) -> str | None:
    with request("HEAD", url) as response:
        if response.status_code == 200 and "html" not in response.headers.get("Content-Type", ""):
            return _record(url, response).version
    with opened(url) as (record, _):  # signed URLs allow nothing but GET
        return record.version


@contextmanager
def opened(url: str) -> Iterator[tuple[Record, Iterator[bytes]]]:
    """What the server says about a file, and its bytes."""
    with request("GET", url) as response:
        if response.status_code not in (200, 203):
            raise _refusal(url, response)
        record = _record(url, response)
        # Many servers label a .gz file as gzip-encoded. Decoding it would leave plain text under that name.
        is_labelled = record.name.lower().endswith(".gz") and "gzip" in response.headers.get("Content-Encoding", "")
        chunks = transfers.guarded(url, response.raw.stream(2**16, decode_content=not is_labelled))
        first = next(chunks, b"")
        if _is_page(first, response):
            raise InputError(
                f"{redact(url)} gave a web page and not the file, as a site does that wants you to sign in. "
                "Use the direct link to the file, or download it in a browser and give its path."
            )
        chunks = itertools.chain([first], chunks)
        yield record, transfers.guarded(url, _gzipped_once(first, chunks)) if is_labelled else chunks


@contextmanager
def ranges(url: str, expected: str | None) -> Iterator[ReadRange]:
    """Reads parts of the expected version of a file, over one connection."""
    import requests

    def read(start: int, stop: int) -> bytes:
        with request("GET", url, f"bytes={start}-{stop - 1}", session=session) as response, failures(url):
            if response.status_code == 416:  # the range lies past the end
                raise FileChanged(url)
            if response.status_code not in (200, 206):
                raise _refusal(url, response)
            given, _, size = response.headers.get("Content-Range", "").partition("/")
            found = _version(response, size) if size.isdecimal() else None
            if found not in (None, expected):
                raise FileChanged(url)
            if not found or given != f"bytes {start}-{stop - 1}":
                raise NeedsWholeFile("its server does not give byte ranges with their version")
            return response.content

    with requests.Session() as session:
        yield read


def _record(url: str, response: "Response") -> Record:
    headers = response.headers
    is_plain = headers.get("Content-Encoding", "identity") == "identity"
    size = int(headers["Content-Length"]) if is_plain and headers.get("Content-Length", "").isdecimal() else None
    return Record(_file_name(url, response), _version(response, size), size, headers.get("Accept-Ranges") == "bytes")


def _version(response: "Response", size: int | str | None) -> str | None:
    tag = response.headers.get("ETag") or response.headers.get("Last-Modified")
    return tag and f"{tag} {size}"


def _file_name(url: str, response: "Response") -> str:
    """The first that tells the format, of the names in the URL, in Content-Disposition and in any redirects."""
    disposition = email.message.Message()
    disposition["Content-Disposition"] = response.headers.get("Content-Disposition", "")
    visited = [url, *(earlier.url for earlier in response.history), response.url]
    asked, *redirected = (unquote(urlsplit(one).path).rsplit("/", 1)[-1] for one in visited)
    offered = disposition.get_filename("")
    known = (name for name in (asked, offered, *redirected) if name.lower().endswith((*formats.ALL, ".zip", ".gz")))
    return transfers.safe_name(next(known, offered or asked))


def _is_page(start: bytes, response: "Response") -> bool:
    """The content type alone cannot tell: scripts often send tables as text/html."""
    start = start.removeprefix(b"\xef\xbb\xbf").lstrip().lower()
    if "html" in response.headers.get("Content-Type", "") and start.startswith(b"<"):
        return not start.startswith(b"<?xml") or b"<!doctype html" in start[:300]
    return start.startswith((b"<!doctype html", b"<html"))


def _gzipped_once(first: bytes, chunks: Iterator[bytes]) -> Iterator[bytes]:
    """Undo the encoding of a server that really did compress a .gz file a second time."""
    is_twice = zlib.decompressobj(wbits=31).decompress(first, 2) == GZIP_SIGNATURE
    yield from map(zlib.decompressobj(wbits=31).decompress, chunks) if is_twice else chunks


def _refusal(url: str, response: "Response") -> InputError:
    from urllib3 import Retry
    from urllib3.exceptions import InvalidHeader

    status, name = response.status_code, redact(url)
    if status >= 500 or status in (202, 408, 429):
        state, wait = "is still being prepared" if status == 202 else "is unavailable", 0.0
        with suppress(InvalidHeader):
            wait = Retry().get_retry_after(response.raw) or 0
        if wait > LONGEST_WAIT:
            return InputError(f"{name} {state} (HTTP {status}). Its server asks for {wait / 60:.0f} minutes: wait.")
        return PassingFault(f"{name} {state} (HTTP {status}). Try again later.", wait)
    if status in (404, 410):
        return NotFound(f"{name} (HTTP {status}): not found. It may have moved: correct the URL.")
    cause = "access is denied. Check your credentials" if status in (401, 403) else "refused. Check the URL"
    return InputError(f"{name} (HTTP {status}): {cause}.")
