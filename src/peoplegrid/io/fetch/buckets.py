"""Files in cloud storage: S3 through Arrow's own client, and other services through fsspec."""

import functools
import os
import re
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

from peoplegrid.core.errors import InputError
from peoplegrid.core.redaction import redact
from peoplegrid.io.fetch import transfers, web
from peoplegrid.io.fetch.transfers import FileChanged, ReadRange, Record, T, failures

AMAZON = "https://s3.amazonaws.com"


def matches(pattern: str) -> list[str]:
    """The URLs of the files that match a glob."""
    import fsspec
    import pyarrow.fs

    with failures(pattern):
        if not _is_s3(pattern):
            system, path = fsspec.url_to_fs(pattern)
            return sorted(system.unstrip_protocol(match) for match in system.glob(path))
        # fsspec can wrap Arrow's client, but its glob would then take a failed listing for an empty one.
        path = _s3_path(pattern)
        folder = re.split(r"[*?\[]", path)[0].rpartition("/")[0]
        is_deep = "**" in path or "/" in path[len(folder) + 1 :]
        selector = pyarrow.fs.FileSelector(folder, recursive=is_deep)
        listing = _ask_s3(path, lambda system: system.get_file_info(selector))
        wanted = re.compile(fsspec.utils.glob_translate(path))
        return sorted(f"s3://{file.path}" for file in listing if file.is_file and wanted.match(file.path))


def version(url: str) -> str | None:
    return _open(url)[0].version


@contextmanager
def opened(url: str) -> Iterator[tuple[Record, Iterator[bytes]]]:
    """What the service says about a file, and its bytes."""
    record = _open(url)[0]
    size, step = record.size or 0, 8 * transfers.CHUNK

    def chunks() -> Iterator[bytes]:
        with ranges(url, record.version) as read:
            for start in range(0, size, step):
                yield read(start, min(start + step, size))

    yield record, chunks()


@contextmanager
def ranges(url: str, expected: str | None) -> Iterator[ReadRange]:
    """Reads parts of a file. The clients do not tell which version a part is from, so that is asked afterwards."""
    try:
        yield transfers.retried(lambda: _open(url))[1]
    except InputError:
        if version(url) == expected:  # otherwise the change explains why the parts made no sense
            raise
        raise FileChanged(url) from None
    if transfers.retried(lambda: version(url)) != expected:
        raise FileChanged(url)


def _open(url: str) -> tuple[Record, ReadRange]:
    import fsspec

    with failures(url):
        if is_s3 := _is_s3(url):
            path = _s3_path(url)
            file = _ask_s3(path, lambda system: system.open_input_file(path))
            tag, size = file.metadata().get("ETag", b"").decode() or None, file.size()
        else:
            system, path = fsspec.url_to_fs(url)
            system.invalidate_cache()  # it would answer from an earlier listing
            tag, size = str(system.ukey(path)), system.size(path)

    def read(start: int, stop: int) -> bytes:
        with failures(url):
            data = file.read_at(stop - start, start) if is_s3 else system.cat_file(path, start, stop)
            if len(data) != stop - start:
                raise ConnectionError
            return data

    return Record(transfers.safe_name(path.rpartition("/")[2]), tag, size, in_parts=True), read


def _is_s3(url: str) -> bool:
    return url.lower().startswith(("s3://", "s3a://"))


def _s3_path(url: str) -> str:
    path = url.partition("://")[2]
    if ":" in path.partition("/")[0]:
        raise InputError(
            f"{redact(url)} has a key or a port before its bucket. Write s3://bucket/file, and set AWS_ACCESS_KEY_ID "
            "and AWS_SECRET_ACCESS_KEY, or AWS_ENDPOINT_URL, in the environment."
        )
    return path


def _ask_s3(path: str, question: Callable[[Any], T]) -> T:
    """S3 refuses stale keys even for a public file, so a request that is refused is repeated without them."""
    bucket = path.partition("/")[0]
    endpoint = os.environ.get("AWS_ENDPOINT_URL_S3") or os.environ.get("AWS_ENDPOINT_URL") or None
    try:
        return question(_s3_client(bucket, endpoint))
    except OSError as error:
        if not transfers.is_refusal(error):
            raise
    return question(_s3_client(bucket, endpoint, anonymous=True))


@functools.cache
def _s3_client(bucket: str, endpoint: str | None, anonymous: bool = False) -> Any:
    """It signs with the credentials of the environment or of ~/.aws, and sends unsigned requests if there are none."""
    # The SDK would otherwise go on to ask the metadata address of an EC2 instance, on whatever network this is.
    os.environ.setdefault("AWS_EC2_METADATA_DISABLED", "true")
    import pyarrow.fs
    import requests

    service = endpoint or AMAZON
    with web.request("HEAD", f"{service}/{bucket}", redirect=False) as response:  # a refusal names the region too
        region = response.headers.get("x-amz-bucket-region")
    return pyarrow.fs.S3FileSystem(
        anonymous=anonymous,
        region=region,
        endpoint_override=endpoint,
        proxy_options=requests.utils.select_proxy(service, web.proxies(service)),
        connect_timeout=transfers.CONNECT_TIMEOUT,
        request_timeout=transfers.SILENCE_TIMEOUT,
        retry_strategy=pyarrow.fs.AwsStandardS3RetryStrategy(max_attempts=1),  # `transfers.retried` does that
    )
