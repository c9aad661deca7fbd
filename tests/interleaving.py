"""Run jobs against one store, a file operation at a time, in an order and with a fault that the test chooses.

    run = interleave(store, {"a": write, "b": write}, at_random(seed), Fault("a", 7, "kill"), check)

Each job is called with the store's root as a `Place`, and must do its file operations on its own thread.
"""

import collections
import contextlib
import random
import threading
from dataclasses import dataclass, field, replace

from spark_emb.storage import Place, RemoteFiles

# kill: nothing more is done. fail: one operation is refused. lost reply: it is done, and reported as failed.
# outage: it and all later ones are refused.
FAULT_KINDS = ("kill", "fail", "lost reply", "outage")


class Killed(BaseException):
    """Handlers may run, but none of their file operations does."""


@dataclass(frozen=True)
class Fault:
    job: str
    operation: int  # counted from 0, among that job's own
    kind: str


@dataclass
class MemoryStore:
    """Objects under flat keys. Listing, reading, writing, copying and deleting one are its only atomic steps."""

    conditional_create: bool = True
    deletes_before_rename: bool = False
    objects: dict[str, bytes] = field(default_factory=dict)

    def copy(self):
        return replace(self, objects=dict(self.objects))

    def under(self, path):
        return sorted(key for key in self.objects if key.startswith(f"{path}/"))

    def root(self, perform=lambda label, action: action()):
        return Place(InterposedFiles(self, perform), "root", "root")


class _SmallFile:
    """Stands in for the temporary copy of a JSON file, which would take most of a schedule's time."""

    SUFFIXES = (".json", ".claim")

    def write_bytes(self, content):
        self._content = content

    def read_bytes(self):
        return self._content


class InterposedFiles(RemoteFiles):
    """Hands each atomic step to `perform`."""

    def __init__(self, store, perform):
        self._store, self._objects, self._perform = store, store.objects, perform

    def _content(self, path):
        if path not in self._objects:
            raise FileNotFoundError(path)
        return self._objects[path]

    def _remove(self, path):
        self._perform(f"delete {path}", lambda: self._objects.pop(path, None))

    def exists(self, path):
        return self._perform(f"exists {path}", lambda: path in self._objects or bool(self._store.under(path)))

    def names(self, path):
        def listed():
            if path in self._objects:
                return [path.rpartition("/")[2]]
            return sorted({key.removeprefix(f"{path}/").partition("/")[0] for key in self._store.under(path)})

        return self._perform(f"list {path}", listed)

    def delete(self, path):
        def delete_or_list():
            self._objects.pop(path, None)
            return self._store.under(path)

        for key in self._perform(f"delete {path}", delete_or_list):
            self._remove(key)

    def move(self, source, target):
        def rename():
            if target in self._objects:
                raise FileExistsError(target)
            self._objects[target] = self._content(source)
            del self._objects[source]

        if self._store.deletes_before_rename:
            self._perform(f"find {source}", lambda: self._content(source))
            self._remove(target)
            self._perform(f"rename {source} to {target}", rename)
        else:
            self._perform(f"copy {source} to {target}", lambda: self._objects.update({target: self._content(source)}))
            self._remove(source)

    def reading(self, path):
        if not path.endswith(_SmallFile.SUFFIXES):
            return super().reading(path)
        self.download(path, local := _SmallFile())
        return contextlib.nullcontext(local)

    def writing(self, path):
        return self._writing_small(path) if path.endswith(_SmallFile.SUFFIXES) else super().writing(path)

    @contextlib.contextmanager
    def _writing_small(self, path):
        yield (local := _SmallFile())
        self.upload(local, path)

    def download(self, path, local):
        local.write_bytes(self._perform(f"read {path}", lambda: self._content(path)))

    def upload(self, local, path):
        self._perform(f"write {path}", lambda: self._objects.update({path: local.read_bytes()}))

    def create(self, path, content):
        def create_if_absent():
            if path in self._objects:
                return False
            self._objects[path] = content
            return True

        if self._store.conditional_create:
            return self._perform(f"create {path}", create_if_absent)
        return super().create(path, content)


def at_random(seed):
    """Bursts of any length, since many races need one job to stall for long."""
    chance = random.Random(seed)
    switching = chance.choice([0.03, 0.1, 0.5])
    current = None

    def choose(waiting, done):
        nonlocal current
        if current not in waiting or chance.random() < switching:
            current = chance.choice(waiting)
        return current

    return choose


def in_turns(*turns):
    """Each (job, count) runs until it has done that many operations. The last one then waits for all the others."""

    def choose(waiting, done):
        for job, count in turns:
            if job in waiting and done[job] < count:
                return job
        return next((other for other in waiting if other != job), job)

    return choose


def stalling(job, operation):
    return in_turns((job, operation))


@dataclass
class Run:
    results: dict = field(default_factory=dict)  # of the jobs that returned, in that order
    errors: dict = field(default_factory=dict)
    operations: collections.Counter = field(default_factory=collections.Counter)
    trace: list = field(default_factory=list)


class _Scheduler:
    """Only the job that holds the turn runs. It passes the turn on before each of its operations."""

    def __init__(self, names, choose, fault, check):
        self.run, self.failed_checks = Run(), []
        self._choose, self._fault, self._check = choose, fault, check
        self._turns = {name: threading.Semaphore(0) for name in names}

    def pass_turn(self):
        if self._turns:
            self._turns[self._choose(list(self._turns), self.run.operations)].release()

    def _fault_kind(self, name, number):
        fault = self._fault
        if fault is None or fault.job != name or number < fault.operation:
            return None
        return fault.kind if number == fault.operation or fault.kind in ("kill", "outage") else None

    def perform(self, name, label, action):
        self.pass_turn()
        self._turns[name].acquire()
        kind = self._fault_kind(name, self.run.operations[name])
        self.run.operations[name] += 1
        self.run.trace.append(f"{name}: {label}" + (f" ({kind})" if kind else ""))
        if kind == "kill":
            raise Killed
        if kind in ("fail", "outage"):
            raise OSError("the store refused")
        result = action()
        try:
            self._check(self.run)
        except Exception as error:  # noqa: BLE001 - raised later, so that the job cannot swallow it
            self.failed_checks.append((error, list(self.run.trace)))
        if kind == "lost reply":
            raise OSError("the store did not answer")
        return result

    def work(self, name, job, store):
        self._turns[name].acquire()
        try:
            self.run.results[name] = job(store.root(lambda label, action: self.perform(name, label, action)))
        except (Exception, Killed) as error:  # noqa: BLE001 - the test judges it
            self.run.errors[name] = error
        finally:
            del self._turns[name]
            self.pass_turn()


def interleave(store, jobs, choose, fault=None, check=lambda run: None):
    """`check` is called after every operation, while all jobs stand still."""
    scheduler = _Scheduler(jobs, choose, fault, check)
    threads = [threading.Thread(target=scheduler.work, args=(*named, store), daemon=True) for named in jobs.items()]
    for thread in threads:
        thread.start()
    scheduler.pass_turn()
    for thread in threads:
        thread.join(60)
        assert not thread.is_alive(), "\n".join(scheduler.run.trace[-50:])
    for error, trace in scheduler.failed_checks:
        error.add_note("\n".join(trace))
        raise error
    return scheduler.run
