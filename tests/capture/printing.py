"""Printed text to curves, without a supervisor."""

import textwrap

from stoker.launch.capture.axis import Axis
from stoker.launch.capture.backlog import Backlog
from stoker.launch.capture.patterns import Patterns
from stoker.launch.capture.printed import PrintedCurves


def curves_of(*attempts, known=(), patterns=None, goes_on=True, results=None):
    """Each curve as `{step: value}`, after these attempts' output. `results` takes the scores that are no curve."""
    curves, axis = {}, Axis()

    def add(name, step, value):
        curves[name] = {at: each for at, each in curves.get(name, {}).items() if at < step} | {step: value}

    for number, text in enumerate(attempts):
        if number:
            axis.begin_attempt(goes_on=goes_on)
        printed, backlog = (
            PrintedCurves(add, axis, [*curves, *known], patterns and Patterns(patterns, print)),
            Backlog(),
        )
        backlog.append(f"{text if chr(13) in text else textwrap.dedent(text)}\n".encode())
        for line in backlog.lines():
            printed.take(line)
        (results if results is not None else {}).update(printed.finish())
    return curves
