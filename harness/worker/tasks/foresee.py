"""Looks for the error that a GPU would raise, in a worker that has none.

It always returns. `details["foreseen"]` holds a message and a trace if there is a prediction, and
`details["unforeseen"]` says what else ended the run early.
"""

from __future__ import annotations

import os
import traceback
import warnings
from dataclasses import replace
from importlib import import_module

from harness.worker.attempt import Attempt
from harness.worker.foresight.sight import OutOfSight, Sight
from harness.worker.serve import describe

_WORKER_FOLDER = os.path.dirname(os.path.dirname(__file__))


def perform(attempt: Attempt) -> None:
    sight, options = Sight(attempt.job.code_file), attempt.job.task_options
    job = replace(attempt.job, role="candidate", device="gpu", task=None)
    warnings.simplefilter("ignore")  # the worker puts the filters back
    try:
        import_module(f"harness.worker.foresight.{options['library']}.rehearsal").rehearse(attempt, job, sight)
    except (Exception, OutOfSight) as error:
        message, stack = describe(error)["message"], sight.stack_of(error)
        if stack is None:
            attempt.details["unforeseen"] = message
            return
        start = next((i for i, frame in enumerate(stack) if frame.filename == job.code_file), len(stack))
        frames = [frame for frame in stack[start:] if not frame.filename.startswith(_WORKER_FOLDER)]
        trace = "".join(["Traceback (most recent call last):\n", *traceback.format_list(frames), message])
        attempt.details["foreseen"] = {
            "message": message.replace(job.code_file, options["shown_file"]),
            "trace": trace.replace(job.code_file, options["shown_file"]),
        }
