"""Compares in a child process, so that a crash, a hang or a lost GPU context is just another verdict."""

import contextlib
import multiprocessing
import signal

from .compare import Outcome, compare

MOST_SECONDS = 120


def serve(pipe):
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    with contextlib.suppress(EOFError):
        while True:
            pipe.send(compare(pipe.recv()))


class Sandbox(contextlib.AbstractContextManager):
    process = None

    def compare(self, case):
        if not self.process:
            context = multiprocessing.get_context("spawn")  # CUDA does not survive a fork
            self.pipe, theirs = context.Pipe()
            self.process = context.Process(target=serve, args=(theirs,), daemon=True)
            self.process.start()
            theirs.close()
        self.pipe.send(case)
        try:
            outcome = self.pipe.recv() if self.pipe.poll(MOST_SECONDS) else Outcome("hangs")
        except (EOFError, ConnectionResetError):
            outcome = Outcome("crashes")
        if outcome.verdict in ("hangs", "crashes", "DriverError"):
            self.stop()
        return outcome

    def stop(self):
        if self.process:
            self.process.kill()
            self.process.join()
            self.process = None

    def __exit__(self, *_):
        self.stop()
