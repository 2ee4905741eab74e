import errno
import fcntl
import os
from pathlib import Path

import pytest

from peoplegrid.core.errors import ResultsError
from peoplegrid.runner.lock import claim, join


def test_a_second_run_is_refused_until_the_first_ends(tmp_path):
    first, token = claim(tmp_path)
    with pytest.raises(ResultsError, match=f"Another run .* \\(process {os.getpid()} on"):
        claim(tmp_path)
    join(tmp_path, token).close()
    first.close()
    claim(tmp_path)[0].close()


def test_a_lingering_job_keeps_a_new_run_out_and_a_queued_one_does_not_start(tmp_path):
    first, token = claim(tmp_path)
    with join(tmp_path, token):
        first.close()
        with pytest.raises(ResultsError, match="Jobs of an earlier run"):
            claim(tmp_path, patience=0)
    with claim(tmp_path)[0], pytest.raises(ResultsError, match="run that has ended"):
        join(tmp_path, token)


def test_no_locked_file_is_read_since_smb_forbids_that(tmp_path, monkeypatch):
    def read_as_on_smb(path):
        with path.open() as file:
            try:
                fcntl.flock(file, fcntl.LOCK_SH | fcntl.LOCK_NB)
            except BlockingIOError:
                raise PermissionError(errno.EACCES, "Permission denied") from None
            return file.read()

    monkeypatch.setattr(Path, "read_text", read_as_on_smb)
    first, token = claim(tmp_path)
    with first, join(tmp_path, token), pytest.raises(ResultsError, match=f"process {os.getpid()} on"):
        claim(tmp_path)
