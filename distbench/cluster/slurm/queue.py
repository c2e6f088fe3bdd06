"""Submits tasks as job arrays, waits for them, and resubmits those that were killed."""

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

# How often a task is submitted if its job ends without a report. Slurm itself requeues a job after preemption or a
# node's failure.
_MAX_TRIES = 3

# The shortest and longest pause between polls. Each poll is a request to the controller, so they get rarer with time.
_POLL_SECONDS = 1.0, 15.0

# How long squeue may keep failing before the run gives up.
_MAX_OUTAGE_SECONDS = 600

# The smallest MaxArraySize that Slurm clusters usually have is 1001.
_MAX_ARRAY_SIZE = 1000

# A job that is pending for one of these reasons will never start.
_FATAL_REASONS = ("PartitionTimeLimit", "PartitionNodeLimit", "PartitionConfig", "BadConstraints")

# These reasons for a pending job are normal. The user is told of any other, once.
_ORDINARY_REASONS = ("None", "Priority", "Resources", "BeginTime", "JobArrayTaskLimit", "")

# sbatch would let these environment variables override the options in a job's script.
_OVERRIDING_VARIABLES = re.compile(
    "SBATCH_(JOB_NAME|PARTITION|TIMELIMIT|ARRAY_INX|OUTPUT|ERROR|SIGNAL|WAIT|NO_REQUEUE|OPEN_MODE)"
)

_Job = submitit.Job[Report]


class Queue:
    """The Slurm jobs of one run. They all have the same job name, and keep their files in `folder`."""

    def __init__(self, folder: Path, resources: Resources, progress: Progress) -> None:
        self._folder, self._resources, self._progress = folder, resources, progress
        self._name = f"distbench-{folder.name}"
        self._known_reasons = set(_ORDINARY_REASONS)

    @contextlib.contextmanager
    def cancelling(self) -> Iterator[None]:
        """Cancels the run's jobs if the block ends with an exception, Ctrl-C, SIGTERM or SIGHUP.

        They are cancelled by name, since sbatch may not have returned a job's id yet.
        """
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

    def run(self, tasks: list[Task], on_poll: Callable[[], None]) -> Iterator[tuple[Task, Report]]:
        """Submits the tasks, and yields each with its report as its job ends. `on_poll` is called after each poll."""
        waiting = [(task, job, 1) for task, job in self._submit(tasks)]
        began = answered = time.monotonic()
        while waiting:
            time.sleep(min(max((time.monotonic() - began) / 60, _POLL_SECONDS[0]), _POLL_SECONDS[1]))
            try:
                alive, answered = commands.queued(self._name), time.monotonic()
            except ClusterError:  # The controller may be restarting.
                if time.monotonic() - answered > _MAX_OUTAGE_SECONDS:
                    raise
                continue
            self._show_states(alive)
            ended = [each for each in waiting if each[1].job_id not in alive]
            if ended:
                refresh_nfs_listing(self._folder)
            on_poll()
            waiting = [each for each in waiting if each[1].job_id in alive]
            for task, job, tries in ended:
                if report := _read_report(job):
                    yield task, report
                elif tries < _MAX_TRIES:
                    self._progress.say(f"Job {job.job_id} ({task}) ended before it had finished, so it is tried again")
                    waiting += [(task, again, tries + 1) for _, again in self._submit([task])]
                else:
                    yield task, Report([], self._why_lost(job))

    def _show_states(self, alive: dict[str, tuple[str, str]]) -> None:
        """Shows the number of jobs in each state, and any unusual wait. Raises if a job can never start."""
        if reason := next((reason for _, reason in alive.values() if reason in _FATAL_REASONS), None):
            raise ClusterError(f"Slurm will never start the jobs: {reason}. See --time, --nodes and --partition")
        for state, reason in alive.values():
            if state == "PENDING" and reason not in self._known_reasons:
                self._known_reasons.add(reason)
                self._progress.say(f"Slurm keeps a job waiting: {reason}")
        states = sorted(state.lower() for state, _ in alive.values())
        self._progress.begin("jobs: " + ", ".join(f"{states.count(each)} {each}" for each in dict.fromkeys(states)))

    def _why_lost(self, job: _Job) -> str:
        """The error message for a task whose every try ended without a report."""
        log = job.task(0).paths.stdout
        if not log.exists():
            return f"its {_MAX_TRIES} jobs left no log. Every node must have {self._folder}; DISTBENCH_CACHE moves it"
        last = log.read_text(errors="replace").strip().rpartition("\n")[2]
        return f"its {_MAX_TRIES} jobs ended before they had finished. {log} ends with: {last}"

    def _submit(self, tasks: list[Task]) -> Iterator[tuple[Task, _Job]]:
        """Submits the tasks in job arrays by number of nodes, since all jobs of an array get the same resources."""
        for nodes, group in itertools.groupby(sorted(tasks, key=lambda task: task.nodes), lambda task: task.nodes):
            while batch := list(itertools.islice(group, _MAX_ARRAY_SIZE)):
                executor = submitit.SlurmExecutor(self._folder)
                executor.update_parameters(**self._parameters(nodes, exclusive=batch[0].step != "train"))
                try:
                    # What sbatch prints on stderr is dropped, since the exception repeats it.
                    with _outside_any_job(), contextlib.redirect_stderr(io.StringIO()):
                        jobs = executor.submit_array(batch)
                except FailedJobError as error:
                    raise ClusterError(f"Slurm refuses the job: {str(error).strip()}") from None
                ids = jobs[0].job_id.partition("_")[0]
                self._progress.say(
                    f"Submitted {ids}: " + (str(batch[0]) if len(batch) == 1 else f"{len(batch)} jobs, from {batch[0]}")
                )
                yield from zip(batch, jobs, strict=True)

    def _parameters(self, nodes: int, *, exclusive: bool) -> dict[str, Any]:
        resources = self._resources
        return {
            "job_name": self._name,
            "partition": resources.partition,
            "time": resources.minutes,
            "nodes": nodes,
            "ntasks_per_node": 1,
            "gpus_per_node": resources.gpus or None,
            "cpus_per_task": resources.cpus,
            "exclusive": exclusive or None,
            "wckey": None,
            "stderr_to_stdout": True,
            "additional_parameters": {"requeue": True} | resources.extra,
            # Since Slurm 22.05, srun does not inherit --cpus-per-task from sbatch.
            "srun_args": ["--kill-on-bad-exit=1", *([f"--cpus-per-task={resources.cpus}"] if resources.cpus else [])],
        }


def _read_report(job: _Job) -> Report | None:
    """The report of the job's chief, or None if the job ended without one."""
    chief = job.task(0)
    with contextlib.suppress(UncompletedJobError):
        return chief.result() if chief.paths.result_pickle.exists() else None
    return None


@contextlib.contextmanager
def _outside_any_job() -> Iterator[None]:
    """Hides the variables of the Slurm job in which distbench itself runs, or new jobs would inherit its allocation.

    The user's own SBATCH_* defaults are kept, except those that would override distbench's options.
    """
    in_job = "SLURM_JOB_ID" in os.environ
    kept = {key: value for key, value in os.environ.items() if key.startswith(("SLURM_CONF", "SBATCH_"))}
    with submitit.helpers.clean_env() if in_job else contextlib.nullcontext():
        os.environ.update(kept)
        for key in filter(_OVERRIDING_VARIABLES.fullmatch, kept):
            del os.environ[key]
        yield
