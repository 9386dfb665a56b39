"""Provides the extension module of the current process, and forwards its log records.

A forked child inherits the module's statics without its threads. Among them are locks, thread pools,
SQLite's table of file locks and the state of random number generators, none of which can be reset.
So the child loads a second copy of the library, and never runs the inherited one again.
"""

import importlib.machinery
import importlib.util
import logging
import os
import shutil
import threading
from typing import Any

from . import _native

logger = logging.getLogger("varco")

_module: Any = _native
# The descriptor and status of an in-memory copy of the library that this process has not loaded.
_spare_copy: tuple[int, os.stat_result] | None = None
_log_thread: threading.Thread | None = None
_copy_count = 0
_locks: dict[int, threading.RLock] = {}


def get_process_lock() -> threading.RLock:
    """Returns a lock of this process. An inherited one may be held by a thread that is gone."""
    return _locks.setdefault(os.getpid(), threading.RLock())


def get_module() -> Any:
    """Returns a copy of `varco._native` that this process can run."""
    global _module, _log_thread
    with get_process_lock():
        if _module.is_inherited():
            _module = _load_copy()
            _log_thread = None
        if _log_thread is None or not _log_thread.is_alive():
            _log_thread = threading.Thread(target=_forward_logs, name="varco-log", daemon=True)
            _log_thread.start()
        return _module


def stop_logging() -> None:
    """Forwards the queued log records, so that no thread writes to a stream during shutdown."""
    if _log_thread is not None and not _module.is_inherited() and _log_thread.is_alive():
        _module.stop_logging()
        _log_thread.join()


def _forward_logs() -> None:
    while record := _module.receive_log_record():
        is_error, text = record
        logger.log(logging.ERROR if is_error else logging.WARNING, "%s", text)


def _get_spare_copy() -> int:
    """Returns a file descriptor. The dynamic linker would not load the same inode twice."""
    global _spare_copy
    if _spare_copy is None or not _is_same_file(*_spare_copy):
        descriptor = os.memfd_create("varco")
        with open(_native.__file__, "rb") as source, open(descriptor, "wb", closefd=False) as copy:
            shutil.copyfileobj(source, copy)
        _spare_copy = descriptor, os.fstat(descriptor)
    return _spare_copy[0]


def _is_same_file(descriptor: int, status: os.stat_result) -> bool:
    """A process that daemonizes may close or reuse every descriptor."""
    try:
        return os.path.samestat(os.fstat(descriptor), status)
    except OSError:
        return False


def _load_copy() -> Any:
    global _spare_copy, _copy_count
    # The linker also identifies a library by its path, and an ancestor may have used the descriptor.
    _copy_count += 1
    path = f"/proc/self/fd/{'./' * _copy_count}{_get_spare_copy()}"
    _spare_copy = None
    loader = importlib.machinery.ExtensionFileLoader(_native.__name__, path)
    spec = importlib.machinery.ModuleSpec(_native.__name__, loader, origin=path)
    module = importlib.util.module_from_spec(spec)
    loader.exec_module(module)
    return module


def _prepare_fork() -> None:
    """Creates the copy in the parent, so that all its children share the copy's memory."""
    if _module.is_started():
        _get_spare_copy()


os.register_at_fork(before=_prepare_fork)
