"""Runs inside a script that `tenon bench` times."""

from tensorflow_tenon import _calls, _core


def install(log: str) -> None:
    # Written now, so that a process that never reaches its exit handlers is known too.
    _calls.append_to_log(log, {"has_tenon": _core.library() is not None, "calls": {}})
    recorder = _calls.Recorder()
    _calls.append_at_exit(log, lambda: {"calls": _calls.summarize(recorder.calls)})
