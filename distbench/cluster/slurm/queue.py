"""Submits tasks as job arrays, waits for them, and submits again what was killed."""

import contextlib
import io
import itertools
import os
import re
import signal
import time
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import submitit
from submitit.core.utils import FailedJobError, UncompletedJobError

from distbench.cluster.slurm import commands
from distbench.cluster.slurm.resources import Resources
from distbench.cluster.slurm.task import Report, Task
from distbench.core.errors import ClusterError
from distbench.measure.progress import Progress
from distbench.system.files import refresh_nfs_listing

# Slurm itself requeues after preemption or a node's failure. These are for a job that ends without a word.
MOST_TRIES = 3

# Each look is a request to the controller, so a long wait makes them rarer.
_POLL_SECONDS = 1.0, 15.0
_SILENT_SECONDS = 600

# Slurm's smallest usual MaxArraySize is 1001.
_MOST_IN_ARRAY = 1000

_NEVER_STARTS = ("PartitionTimeLimit", "PartitionNodeLimit", "PartitionConfig", "BadConstraints")

_USUAL_WAITS = ("None", "Priority", "Resources", "BeginTime", "JobArrayTaskLimit", "")

# For sbatch these would count ahead of a job's own options.
_OVERRIDING = re.compile(
    "SBATCH_(JOB_NAME|PARTITION|TIMELIMIT|ARRAY_INX|OUTPUT|ERROR|SIGNAL|WAIT|NO_REQUEUE|OPEN_MODE)"
)

_Job = submitit.Job[Report]


class Queue:
    def __init__(self, folder: Path, resources: Resources, progress: Progress) -> None:
        self._folder, self._resources, self._progress = folder, resources, progress
        self._name = f"distbench-{folder.name}"
        self._waits = set(_USUAL_WAITS)

    @contextlib.contextmanager
    def cancelling(self) -> Iterator[None]:
        """Whatever ends the command early ends its jobs. They go by name, since an id may not have arrived yet."""
        signals = [each for each in (signal.SIGTERM, signal.SIGHUP) if signal.getsignal(each) == signal.SIG_DFL]
        for each in signals:
            signal.signal(each, signal.default_int_handler)
        try:
            yield
        except BaseException:
            commands.cancel(self._name)
            self._progress.say("The jobs are cancelled. Finished results are kept; run again to resume.")
            raise
        finally:
            for each in signals:
                signal.signal(each, signal.SIG_DFL)

    def run(self, tasks: list[Task], meanwhile: Callable[[], None]) -> Iterator[tuple[Task, Report]]:
        """In the order of ending."""
        waiting = [(task, job, 1) for task, job in self._submit(tasks)]
        began = answered = time.monotonic()
        while waiting:
            time.sleep(min(max((time.monotonic() - began) / 60, _POLL_SECONDS[0]), _POLL_SECONDS[1]))
            try:
                alive, answered = commands.queued(self._name), time.monotonic()
            except ClusterError:  # the controller may be restarting
                if time.monotonic() - answered > _SILENT_SECONDS:
                    raise
                continue
            self._show(alive)
            ended = [each for each in waiting if each[1].job_id not in alive]
            if ended:
                refresh_nfs_listing(self._folder)
            meanwhile()
            waiting = [each for each in waiting if each[1].job_id in alive]
            for task, job, tries in ended:
                if report := _report(job):
                    yield task, report
                elif tries < MOST_TRIES:
                    self._progress.say(f"Job {job.job_id} ({task}) ended before it had finished, so it is tried again")
                    waiting += [(task, again, tries + 1) for _, again in self._submit([task])]
                else:
                    yield task, Report([], self._why_lost(job))

    def _show(self, alive: dict[str, tuple[str, str]]) -> None:
        if reason := next((reason for _, reason in alive.values() if reason in _NEVER_STARTS), None):
            raise ClusterError(f"Slurm will never start the jobs: {reason}. See --time, --nodes and --partition")
        for state, reason in alive.values():
            if state == "PENDING" and reason not in self._waits:
                self._waits.add(reason)
                self._progress.say(f"Slurm keeps a job waiting: {reason}")
        states = sorted(state.lower() for state, _ in alive.values())
        self._progress.begin("jobs: " + ", ".join(f"{states.count(each)} {each}" for each in dict.fromkeys(states)))

    def _why_lost(self, job: _Job) -> str:
        log = job.task(0).paths.stdout
        if not log.exists():
            return f"its {MOST_TRIES} jobs left no log. Every node must have {self._folder}; DISTBENCH_CACHE moves it"
        last = log.read_text(errors="replace").strip().rpartition("\n")[2]
        return f"its {MOST_TRIES} jobs ended before they had finished. {log} ends with: {last}"

    def _submit(self, tasks: list[Task]) -> Iterator[tuple[Task, _Job]]:
        """An array's jobs all ask for the same."""
        for nodes, group in itertools.groupby(sorted(tasks, key=lambda task: task.nodes), lambda task: task.nodes):
            while batch := list(itertools.islice(group, _MOST_IN_ARRAY)):
                executor = submitit.SlurmExecutor(self._folder)
                executor.update_parameters(**self._parameters(nodes, alone=batch[0].step != "train"))
                try:
                    with _outside_any_job(), contextlib.redirect_stderr(io.StringIO()):  # it is in the error too
                        jobs = executor.submit_array(batch)
                except FailedJobError as error:
                    raise ClusterError(f"Slurm refuses the job: {str(error).strip()}") from None
                ids = jobs[0].job_id.partition("_")[0]
                self._progress.say(
                    f"Submitted {ids}: " + (str(batch[0]) if len(batch) == 1 else f"{len(batch)} jobs, from {batch[0]}")
                )
                yield from zip(batch, jobs, strict=True)

    def _parameters(self, nodes: int, *, alone: bool) -> dict[str, Any]:
        asked = self._resources
        return {
            "job_name": self._name,
            "partition": asked.partition,
            "time": asked.minutes,
            "nodes": nodes,
            "ntasks_per_node": 1,
            "gpus_per_node": asked.gpus or None,
            "cpus_per_task": asked.cpus,
            "exclusive": alone or None,
            "wckey": None,
            "stderr_to_stdout": True,
            "additional_parameters": {"requeue": True} | asked.extra,
            # Since Slurm 22.05, srun does not take the cores from sbatch.
            "srun_args": ["--kill-on-bad-exit=1", *([f"--cpus-per-task={asked.cpus}"] if asked.cpus else [])],
        }


def _report(job: _Job) -> Report | None:
    chief = job.task(0)
    with contextlib.suppress(UncompletedJobError):
        return chief.result() if chief.paths.result_pickle.exists() else None
    return None


@contextlib.contextmanager
def _outside_any_job() -> Iterator[None]:
    """A job would inherit the allocation of one that submits it. The user's own defaults must stay."""
    in_job = "SLURM_JOB_ID" in os.environ
    kept = {key: value for key, value in os.environ.items() if key.startswith(("SLURM_CONF", "SBATCH_"))}
    with submitit.helpers.clean_env() if in_job else contextlib.nullcontext():
        os.environ.update(kept)
        for key in filter(_OVERRIDING.fullmatch, kept):
            del os.environ[key]
        yield
