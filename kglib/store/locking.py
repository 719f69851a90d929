"""One writer at a time, and a dead one blocks nobody: a lease, and a kernel lock where there is one."""

import fcntl
import logging
import os
import random
import socket
import threading
import time
import uuid
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress

from kglib.errors import BusyError
from kglib.io.locations import LocalLocation, Location

Guard = Callable[[], None]
"""Raises `BusyError` if another writer has taken over. Call it before each write that others rely on."""

RENEWALS = 12  # in the time after which a silent lease is dead
LEASE_PREFIX = "lease-"
RUN_LOCKS, STORE_LOCKS = ".locks", "locks"  # the lock's folder, inside a run and inside a store

log = logging.getLogger("kglib")


@contextmanager
def sole_writer(folder: Location, lease_seconds: float) -> Iterator[Guard]:
    """Hold the lock that is kept in `folder`; raises `BusyError` if a living job holds it."""
    with ExitStack() as stack:
        locked = False
        if isinstance(folder, LocalLocation):
            folder.path.mkdir(parents=True, exist_ok=True)
            locked = _lock(stack.enter_context((folder.path / ".lock").open("w")).fileno(), folder)
        yield stack.enter_context(Lease(folder, lease_seconds, alone_on_host=locked).held())


def remove_if_free(folder: Location) -> None:
    """Delete a lock's folder, unless a job holds the lock."""
    if not any(file.name.startswith(LEASE_PREFIX) for file in folder.children()):
        folder.delete()


def _lock(descriptor: int, folder: Location) -> bool:
    """The kernel frees the lock of a dead process. Many mounts hide it from other hosts, and some have no locks."""
    try:
        fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except BlockingIOError:
        raise _busy(folder) from None
    except OSError:
        return False
    return True


def _busy(folder: Location, holder: str = "another job") -> BusyError:
    kind = "run" if folder.name == RUN_LOCKS else "store"
    return BusyError(
        f"The lock {folder} is held by {holder}, which is writing to this {kind}; run again when it has ended."
    )


class Lease:
    """Needs neither an atomic create nor agreeing clocks, only that a listing shows every finished write.

    Each writer puts a file of its own in the folder and then lists it, so of two at once at least one sees the other.
    The holder keeps rewriting its file. One that stays the same for `seconds` was left by a dead writer.
    """

    def __init__(self, folder: Location, seconds: float, alone_on_host: bool = False) -> None:
        self._folder, self._seconds, self._alone_on_host = folder, seconds, alone_on_host
        self._file = folder / f"{LEASE_PREFIX}{uuid.uuid4().hex}"
        self._renewing = threading.Lock()
        self._lost = False

    @contextmanager
    def held(self) -> Iterator[Guard]:
        """Take the lease, and renew it in the background until the block ends."""
        self._acquire()
        finished = threading.Event()
        renewer = threading.Thread(target=self._keep_renewing, args=(finished,), daemon=True)
        renewer.start()
        try:
            yield self._renew
        finally:
            finished.set()
            renewer.join()
            with suppress(OSError):
                self._file.delete()

    def _acquire(self) -> None:
        while True:
            self._wait_for_others()
            self._write()
            if not self._others():
                return
            self._file.delete()
            time.sleep(random.uniform(0, self._seconds / RENEWALS))

    def _wait_for_others(self) -> None:
        seen, since = self._others(), time.monotonic()
        for name, text in list(seen.items()):
            if self._alone_on_host and f" on {socket.gethostname()}\n" in text:
                (self._folder / name).delete()
                del seen[name]
        if seen:
            log.info("Waiting up to %g s to see whether the last holder of %s is alive.", self._seconds, self._folder)
        while seen and time.monotonic() - since < self._seconds:
            time.sleep(self._seconds / RENEWALS / 2)
            now = self._others()
            for name in seen.keys() & now.keys():
                if now[name] != seen[name]:
                    raise _busy(self._folder, now[name].partition("\n")[0] or "another job")
            seen = {name: text for name, text in seen.items() if name in now}
        for name in seen:
            (self._folder / name).delete()

    def _others(self) -> dict[str, str]:
        leases = {}
        for file in self._folder.children():
            if file.name.startswith(LEASE_PREFIX) and file.name != self._file.name:
                try:
                    leases[file.name] = file.read_bytes().decode()
                except FileNotFoundError:
                    pass
                except OSError:  # S3A and checksummed file systems refuse a file that changes while it is read
                    leases[file.name] = ""
        return leases

    def _write(self) -> None:
        self._file.write_bytes(f"process {os.getpid()} on {socket.gethostname()}\n{uuid.uuid4().hex}\n".encode())

    def _renew(self) -> None:
        with self._renewing:
            started = time.monotonic()
            self._lost = self._lost or not self._file.exists()
            if not self._lost:
                with suppress(OSError):  # on a full disk the holder must still be able to clean up
                    self._write()
                # So slow a write may have brought back a file that a successor had deleted meanwhile.
                self._lost = time.monotonic() - started > self._seconds
            if self._lost:
                raise BusyError(
                    f"This job stalled for over {self._seconds:g} s and lost {self._folder} to another; "
                    "it has published nothing, so run it again (for a store, with a higher nightly.lease_seconds)."
                )

    def _keep_renewing(self, finished: threading.Event) -> None:
        while not finished.wait(self._seconds / RENEWALS):
            with suppress(OSError, BusyError):  # the next guard reports it
                self._renew()
