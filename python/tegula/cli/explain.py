"""Shows what became of each line of a kernel, and what to change where it is slow. It needs no GPU.

Given a script, it runs that with host arrays on the simulator, so keep them small. It then explains each kernel that
was launched, or only NAME, with what the simulator counted. Given a signature, it only compiles.

  tegula explain softmax.py --html softmax.html
  tegula explain train.py:attention -- --steps 1
  tegula explain kernels.py:scale -s '*fp32:16, i32, fp32, BLOCK=1024'
"""

import argparse
import os
import shutil
import sys
from collections import defaultdict
from pathlib import Path

from tegula.cli.kernels import DEFAULT_TARGET, SIGNATURE_HELP, add_target, find_kernel
from tegula.cli.outputs import check_output
from tegula.explain import Explanation, explain
from tegula.explain.page import TITLE, as_html
from tegula.explain.text import as_text
from tegula.profile.events import run_traced
from tegula.runtime.caller import usage_error
from tegula.runtime.counters import Counters
from tegula.runtime.signatures import specialize


def _of_script(place: str, arguments: list[str], target: str) -> tuple[int, list[Explanation]]:
    script, _, name = (place, "", "") if os.path.exists(place) or ":" not in place else place.rpartition(":")
    os.stat(script)
    status, trace = run_traced([sys.executable, script, *arguments], {"TEGULA_DEVICE": f"sim:{target}"})
    counters: dict[str, list[Counters]] = defaultdict(list)
    launches = [launch for launch in trace.launches if not launch["is_trial"] and "ptx" in trace.kernels[launch["key"]]]
    for launch in launches:
        if name in ("", launch["name"]):
            counters[launch["key"]] += [Counters(*line) for line in launch.get("counters", ())]
    if not counters and not status:
        others = ", ".join(dict.fromkeys(launch["name"] for launch in launches))
        advice = f"it launched {others}" if others else "to explain a kernel without running it, give --signature"
        raise usage_error(f"{script} launched no kernel {name}".rstrip(), advice)
    return status, [explain(trace.kernels[key], lines) for key, lines in counters.items()]


def main(parser: argparse.ArgumentParser, words: list[str]) -> None:
    parser.add_argument("kernel", metavar="FILE[:NAME]", help="a script, and one of its kernels")
    parser.add_argument("-s", "--signature", help=SIGNATURE_HELP)
    add_target(parser)
    parser.add_argument("--html", type=Path, metavar="FILE", help="also write a page with each stage and layout")
    parser.epilog = "Words after -- go to the script."
    ours = words.index("--") if "--" in words else len(words)
    given = parser.parse_args(words[:ours])
    if given.html:
        check_output(given.html, TITLE)
        given.html.parent.stat()  # so that a bad path costs no run
    target = given.target or DEFAULT_TARGET
    if given.signature is None:
        status, explanations = _of_script(given.kernel, words[ours + 1 :], target)
    else:
        status, explanations = 0, [explain(specialize(find_kernel(given.kernel), given.signature, target).record())]

    is_terminal = sys.stdout.isatty()
    width, has_colour = shutil.get_terminal_size((120, 0)).columns, is_terminal and not os.environ.get("NO_COLOR")
    print("\n".join(as_text(each, width, has_colour) for each in explanations), end="")
    if given.html and explanations:
        given.html.write_text(as_html(explanations), "utf-8")
    sys.exit(status)
