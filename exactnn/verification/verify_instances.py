"""`verify_instances`: all rows of a VNN-COMP instances.csv, side by side on the workers."""

from __future__ import annotations

import math
import time
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import closing
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path
from typing import Any, NoReturn, Unpack

from threadpoolctl import threadpool_limits

from exactnn.errors import Disagreement, ExactnnError, OutOfTime
from exactnn.formats.files import PathLike, printable
from exactnn.formats.models.loading import load
from exactnn.formats.outputs import EVIDENCE, output_folder
from exactnn.formats.properties.instance_lists import named_files, read_instances
from exactnn.formats.properties.vnnlib import files_in_order, read_vnnlib
from exactnn.markup import html_table
from exactnn.network.graph import Network
from exactnn.numbers.text import counted
from exactnn.parallel.workers import workers
from exactnn.results import Verdict
from exactnn.runtime.children import Died
from exactnn.runtime.job import Job, Options
from exactnn.runtime.pool import GRACE, Pool, hand_in
from exactnn.runtime.progress import showing
from exactnn.runtime.supervision import checking_keywords
from exactnn.verification.verify import verify

_MOST_KEPT, _MAX_KEPT = 64, 100_000  # networks in each worker; weights in one
_DIED = "The worker died on this instance; it may have run out of memory."


@dataclass(frozen=True)
class Instance:
    """One row of `verify_instances`, and how it ended.

    Attributes
    ----------
    number, network, spec, limit
        The row, with its paths as the file spells them and its limit in seconds.
    verdict, seconds, counterexample
        How it ended and when, with any counterexample as JSON has it.
    error, is_fault
        Why it could not be read, decided or saved, and whether that is a fault of exactnn.
    evidence, checked
        The file that was written, and whether the checker confirmed the verdict.

    Examples
    --------
    >>> from pathlib import Path
    >>> _ = Path("rows.csv").write_text("absent.onnx,absent.vnnlib")
    >>> [(row.network, row.verdict.value) for row in exactnn.verify_instances("rows.csv")]
    [('absent.onnx', 'unknown')]
    """

    number: int
    network: str
    spec: str
    limit: float = math.inf
    error: str | None = None
    verdict: Verdict = Verdict.UNKNOWN
    seconds: float = 0.0
    counterexample: dict[str, Any] | None = None
    evidence: Path | None = None
    is_fault: bool = False
    checked: bool = False

    def __bool__(self) -> NoReturn:
        raise TypeError('A verdict may be unknown, so it has no truth value; test `.verdict == "proved"`.')

    def to_json(self) -> dict[str, Any]:
        """As the command prints it for a program."""
        fields = {"network": self.network, "spec": self.spec, "verdict": str(self.verdict)}
        evidence = self.evidence and str(self.evidence)
        more = {
            "counterexample": self.counterexample,
            "evidence": evidence,
            "error": self.error,
            "checked": self.checked,
        }
        return fields | {"seconds": self.seconds} | {key: value for key, value in more.items() if value}

    def text(self) -> str:
        """As the command prints it."""
        line = f"{self.verdict:8} {self.seconds:7.2f} s  {printable(self.network)}  {printable(self.spec)}"
        return f"{line}  ({self.error})" if self.error else line


class Instances:
    """What `verify_instances` gives. Iterating yields each `Instance` in order, as it finishes, and decides it once.

    Examples
    --------
    >>> from pathlib import Path
    >>> _ = Path("rows.csv").write_text("absent.onnx,absent.vnnlib")
    >>> exactnn.verify_instances("rows.csv").counts
    {'proved': 0, 'refuted': 0, 'unknown': 1, 'errors': 1}
    """

    def __init__(self, running: Iterator[Instance], rows: Sequence[Instance], job: Job) -> None:
        self._running, self._rows, self._count, self._job = running, rows, len(rows), job
        self._done: list[Instance] = []
        self._seconds = 0.0

    def __len__(self) -> int:
        return self._count

    def __bool__(self) -> NoReturn:
        raise TypeError("A batch has no truth value; test `.all_decided`, or the verdict of each instance.")

    def __iter__(self) -> Iterator[Instance]:
        for number in range(self._count):
            if number == len(self._done):
                self._done.append(next(self._running, self._rows[number]))  # unknown, after Ctrl-C
                self._seconds = self._job.seconds
                self._job.report(f"{number + 1:,} of {self._count:,} instances")
            yield self._done[number]
        next(self._running, None)  # which lets the workers go

    @property
    def all_decided(self) -> bool:
        """Whether none is unknown or had an error."""
        return self.counts["unknown"] == self.counts["errors"] == 0

    @property
    def counts(self) -> dict[str, int]:
        """How many are proved, refuted and unknown, and how many of all these had an error."""
        with showing():
            found = Counter(str(instance.verdict) for instance in self)
        errors = sum(instance.error is not None for instance in self)
        return {str(verdict): found[verdict] for verdict in Verdict} | {"errors": errors}

    def summary(self) -> str:
        """The counts in words."""
        *verdicts, (_, errors) = self.counts.items()
        rows = [f"{name:8} {count:7,}" for name, count in (*verdicts, ("total", self._count))]
        rows += [f"{counted(errors, 'instance')} among these had an error."] * bool(errors)
        slowest = max(instance.seconds for instance in self)
        return "\n".join(
            [*rows, f"{self._seconds:.2f} s in all, {slowest:.2f} s for the slowest; over the reals."]
        )

    def __repr__(self) -> str:
        summary = self.summary()
        return "\n".join([*(instance.text() for instance in self), summary])

    def _repr_html_(self) -> str:
        rows = ((row.network, row.spec, row.verdict, f"{row.seconds:.2f}", row.error or "") for row in self)
        return html_table(self.summary(), rows, ("network", "spec", "verdict", "seconds", "error"))


@checking_keywords
def verify_instances(
    path: PathLike,
    evidence: PathLike | None = None,
    *,
    check: bool = False,
    units: str | None = None,
    **options: Unpack[Options],
) -> Instances:
    """Decide a list of VNN-COMP instances, as the result is iterated. A `timeout` is for all of them together.

    Parameters
    ----------
    path : PathLike
        A CSV file with rows `network,specification[,seconds]`, whose paths are relative to it.
    evidence : PathLike, optional
        A folder for the evidence of each verdict.
    check : bool, optional
        Let the checker replay the evidence of each verdict.
    units : str, optional
        As for `load`.

    Examples
    --------
    >>> from pathlib import Path
    >>> exactnn.save(exactnn.constructions.sawtooth(1), "tent.onnx")
    >>> _ = Path("high.vnnlib").write_text("(declare-const X_0 Real) (declare-const Y_0 Real) (assert (> Y_0 1))")
    >>> _ = Path("rows.csv").write_text("tent.onnx,high.vnnlib")
    >>> [instance.verdict.value for instance in exactnn.verify_instances("rows.csv")]
    ['proved']
    """
    job = Job(**options)
    instances = [Instance(number, *row) for number, row in enumerate(read_instances(path), 1)]
    runner = _Runner(
        Path(path).absolute().parent,
        None if evidence is None else output_folder(evidence),
        check,
        units,
        job.checkpoint,
        1 if job.scheduler else max(1, job.workers // len(instances)),
        time.time() + job.remaining,
    )
    running = _on_cluster(runner, instances, job) if job.scheduler else _in_processes(runner, instances, job)
    return Instances(running, instances, job)


@dataclass(frozen=True)
class _Runner:
    folder: Path
    evidence: Path | None
    check: bool
    units: str | None
    checkpoint: PathLike | None
    workers: int
    deadline: float  # of the batch, in seconds since the epoch
    _kept: dict[Path, Network] = field(default_factory=dict)

    def __call__(self, instance: Instance) -> Instance:
        """Whatever goes wrong stays with this instance."""
        if instance.error or time.time() >= self.deadline:
            return instance
        try:
            return self._decided(instance)
        except OutOfTime:
            return instance
        except ExactnnError as error:
            return replace(instance, error=str(error))
        except Exception as error:
            return replace(instance, error=f"{type(error).__name__}: {error}", is_fault=True)

    def _decided(self, instance: Instance) -> Instance:
        deadline = min(self.deadline, time.time() + instance.limit)
        named = named_files(instance.network)
        names = (Path(name.removesuffix(".gz")).stem[:100] for name in (named[0][1], instance.spec))
        file = self.evidence and self.evidence / f"{instance.number:03}-{'-'.join(names)}.json"
        if file:
            EVIDENCE.require(file)
        specification = read_vnnlib(self._path(instance.spec))
        result = verify(
            [self._network(self._path(name)) for name in files_in_order(named, specification)],
            specification,
            certify=self.evidence is not None or self.check,
            timeout=max(0.0, deadline - time.time()),
            workers=self.workers,
            checkpoint=self.checkpoint and f"{self.checkpoint}-{instance.number}",
        )
        found = result.counterexample.to_json() if result.counterexample else None
        instance = replace(instance, verdict=result.verdict, seconds=result.seconds, counterexample=found)
        if result.verdict == Verdict.UNKNOWN or not (file or self.check):
            return instance
        from exactnn.evidence.save_evidence import save_evidence

        hand_in(
            replace(
                instance,
                error=f"The time ran out before the evidence was {'written' if file else 'checked'}.",
            )
        )
        try:
            save_evidence(result, file, check=self.check, workers=self.workers)
        except Disagreement as error:
            return replace(
                instance, verdict=Verdict.UNKNOWN, counterexample=None, error=str(error), is_fault=True
            )
        except ExactnnError as error:
            return replace(instance, error=str(error))
        return replace(instance, evidence=file, checked=self.check)

    def _network(self, path: Path) -> Network:
        """A list names each model many times, so the small ones are kept."""
        if path not in self._kept:
            if (network := load(path, self.units)).stored > _MAX_KEPT:
                return network
            self._kept[path] = network
            if len(self._kept) > _MOST_KEPT:
                del self._kept[next(iter(self._kept))]
        return self._kept[path]

    def _path(self, name: str) -> Path:
        """The competition keeps its files packed, and lists them as if they were not."""
        path, packed = self.folder / name, self.folder / f"{name}.gz"
        return packed if not path.exists() and packed.exists() else path


def _in_processes(runner: _Runner, instances: Sequence[Instance], job: Job) -> Iterator[Instance]:
    """Much of an easy instance is plain Python, which threads would not share out."""
    tasks = [partial(_on_own_threads, runner, instance) for instance in instances]
    with closing(Pool(tasks, job, [instance.limit for instance in instances]).outcomes()) as outcomes:
        for instance, outcome in zip(instances, outcomes):
            if isinstance(outcome.error, Died):
                yield replace(instance, error=_DIED, is_fault=True)
            elif isinstance(outcome.error, OutOfTime):
                stopped = replace(instance, seconds=outcome.seconds)
                yield stopped if outcome.value is None else outcome.value
            else:
                yield outcome.result()


def _on_own_threads(runner: _Runner, instance: Instance) -> Instance:
    with threadpool_limits(runner.workers):
        return runner(instance)


def _on_cluster(runner: _Runner, instances: Sequence[Instance], job: Job) -> Iterator[Instance]:
    with workers(runner, job) as pool:
        for instance, future in [(instance, pool.submit(instance)) for instance in instances]:
            while job.remaining > -GRACE and not pool.finished([future], 0.1):
                if news := pool.news():
                    job.report(news)
            if future.done() and not (future.cancelled() or future.exception()):
                yield future.result()
            else:  # the runner raises nothing, so a failure is Dask's word for a lost worker
                yield replace(instance, error=_DIED, is_fault=True) if job.remaining > 0 else instance
