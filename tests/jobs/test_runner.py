"""The order of jobs, and what a failure stops."""

import os
import time

import pytest

from turncoat.core.options import ExecutorOptions, Source
from turncoat.jobs.keys import make_job
from turncoat.jobs.runner import DIED, LATER, OutOfTimeError, open_runner
from turncoat.jobs.stage import Stage
from turncoat.store.subject import open_subject
from turncoat.util.errors import UnsupportedError


@pytest.fixture(scope="module")
def job():
    def write(context, name):
        if name == "fatal":
            os._exit(1)
        if name == "refused":
            raise UnsupportedError("not here")
        earlier = [(folder / "text").read_text() for folder in context.inputs.values()]
        (context.out / "text").write_text(" ".join([*earlier, name]))

    with open_subject(Source("zoo:tree1-optimal")) as subject:
        stage = Stage.of(subject, "cpu")
    return lambda name, **needs: make_job(write, name, stage, 0, name, needs, name=name)


def test_a_job_that_kills_its_process_fails_alone(job, tmp_path):
    fatal, others = job("fatal"), [job(str(number)) for number in range(4)]
    follower = job("last", first=others[3])
    with open_runner(tmp_path, ExecutorOptions(workers=2)) as runner:
        runner.add(fatal, job("blocked", first=fatal), follower, *others)
        runner.finish_all()
    assert runner.failures == {fatal.key: DIED}
    assert set(runner.log.finished) == {one.key for one in (*others, follower)}
    assert runner.log.files(follower.key) == {"text": b"3 last"}


def test_one_worker_does_only_what_is_waited_for_and_passes_on_a_refusal(job, tmp_path):
    wanted = job("b", first=job("a"))
    with open_runner(tmp_path, ExecutorOptions(workers=1)) as runner:
        runner.add(job("background"), urgency=LATER)
        runner.finish(wanted)
        assert [one.job for one in runner.log.finished.values()] == ["write: a", "write: b"]
        with pytest.raises(UnsupportedError, match="not here"):
            runner.finish(job("c", first=job("refused")))
        runner.deadline = time.monotonic() - 1
        runner.finish(wanted)
        with pytest.raises(OutOfTimeError):
            runner.finish(job("late"))
