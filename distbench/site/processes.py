"""The further processes that a publish uses, to read records and to write pages on several cores."""

import contextlib
import gc
import multiprocessing
import os
import signal
import threading
from collections.abc import Callable, Iterator
from concurrent.futures import ProcessPoolExecutor

_inherited_work: list[Callable[[], None]] = []


def start_helper(*work: Callable[[], None]) -> None:
    """Sets up a helping process to ignore Ctrl-C and to exit when its parent does.

    An orphan would wait for work for ever, and keep the output folder locked.
    """

    def end_with_parent() -> None:
        if parent := multiprocessing.parent_process():
            parent.join()
            os._exit(1)

    gc.disable()
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    threading.Thread(target=end_with_parent, daemon=True).start()
    _inherited_work.extend(work)


def _do_inherited_work() -> None:
    _inherited_work.pop()()


@contextlib.contextmanager
def meanwhile(work: Callable[[], None]) -> Iterator[None]:
    """Does `work` in a forked process while the block runs, and raises its error afterwards, if it had one.

    A fork inherits the table of verdicts, where sending it would take longer than the work.
    """
    with ProcessPoolExecutor(1, multiprocessing.get_context("fork"), start_helper, (work,)) as pool:
        done = pool.submit(_do_inherited_work)
        yield
        done.result()
