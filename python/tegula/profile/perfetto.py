"""A trace in the JSON form that Perfetto and chrome://tracing open."""

from __future__ import annotations

import json
from typing import Any

from tegula.profile.events import Event, Trace

_FIRST_STREAM_TRACK = 1 << 23  # above the id of every thread


def perfetto_json(trace: Trace) -> str:
    """The host's threads show compiling, tuning and host launches; each stream of each GPU has a track of its own."""
    spans, launches = trace.compiles + trace.tunings, [each for each in trace.launches if "duration" in each]
    origin = min((event["start"] for event in spans + launches), default=0)
    events: list[dict[str, Any]] = []
    streams: dict[tuple[int, int, int], int] = {}

    def add(event: Event, name: str, track: int, details: dict[str, Any]) -> None:
        times = {"ts": (event["start"] - origin) / 1000, "dur": event["duration"] / 1000}
        place = {"pid": event["process"], "tid": track}
        events.append({"ph": "X", "name": name, "cat": event["event"], **times, **place, "args": details})

    for span in spans:
        add(span, f"{span['event']} {span['name']}", span["thread"], {})
    for launch in launches:
        kernel, track = trace.kernels[launch["key"]], launch["thread"]
        if "gpu" in launch:
            stream = (launch["process"], launch["gpu"], launch["stream"])
            track = streams.setdefault(stream, _FIRST_STREAM_TRACK + len(streams))
        details = {"grid": launch["grid"], "device": launch["device"], "variant": kernel["variant"]}
        details |= {"num_warps": kernel["options"]["num_warps"], "is_trial": launch["is_trial"]}
        if work := launch.get("work"):
            details |= {"bytes": round(work.bytes), "operations": round(sum(work.operations.values()))}
        add(launch, launch["name"], track, details)
    for (process, gpu, stream_handle), track in streams.items():
        title = {"name": f"GPU {gpu}, stream {stream_handle:#x}"}
        events.append({"ph": "M", "name": "thread_name", "pid": process, "tid": track, "args": title})
    return json.dumps({"traceEvents": events, "displayTimeUnit": "ns"})
