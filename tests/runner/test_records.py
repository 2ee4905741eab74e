import subprocess
import sys

from hypothesis import given, settings
from hypothesis import strategies as st

from peoplegrid.runner.records import Meter, Timing, add_up

JOBS = st.lists(st.tuples(st.sampled_from("ab"), st.integers(0, 20), st.integers(1, 9), st.integers(1, 99)), min_size=1)


@given(JOBS)
@settings(derandomize=True, deadline=None)
def test_a_stage_matches_a_count_second_by_second(drawn):
    jobs = [Timing("predict", host, start, start + length, peak) for host, start, length, peak in drawn]
    busy = sum(any(job.start <= second < job.end for job in jobs) for second in range(30))
    peak = max(
        sum(job.peak_mb for job in jobs if job.host == host and job.start <= second <= job.end)
        for host in "ab"
        for second in range(30)
    )
    assert add_up(jobs) == (busy, peak)


def test_memory_of_child_processes_counts():
    before, after = Meter(), Meter()
    before.sample()
    hold = "held = b'x' * 200_000_000; print(flush=True); input()"
    with subprocess.Popen([sys.executable, "-c", hold], stdin=subprocess.PIPE, stdout=subprocess.PIPE) as child:
        child.stdout.readline()
        after.sample()
        child.communicate(b"\n")
    assert 190e6 < after.peak - before.peak < 260e6
