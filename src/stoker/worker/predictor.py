"""`python -m stoker.worker.predictor SECONDS`: keeps one model in memory, and answers a line of JSON with another.

It exits when its input closes, or after that many seconds without a question.
"""

import json
import os
import select
import sys
import traceback

from stoker.models.hub_token import using_token
from stoker.runtime.errors import NotFoundError, StokerError
from stoker.worker.startup import uncollected


def main(idle_seconds: float) -> None:
    # A user's network may print.
    answers = os.fdopen(os.dup(sys.stdout.fileno()), "w", encoding="utf-8")
    os.dup2(sys.stderr.fileno(), sys.stdout.fileno())
    with uncollected():
        from stoker.worker.answerer import Answerer
    answerer = Answerer()
    while select.select([sys.stdin], [], [], idle_seconds)[0] and (line := sys.stdin.readline()):
        try:
            question = json.loads(line)
            with using_token(question.get("token")):
                reply = {"answer": answerer.answer(question)}
        except StokerError as error:
            reply = {"error": str(error), "missing": isinstance(error, NotFoundError)}
        except Exception as error:
            traceback.print_exc()
            reply = {"error": f"The model failed: {error!r:.300}. The server's log has the trace.", "missing": False}
        print(json.dumps(reply), file=answers, flush=True)


if __name__ == "__main__":
    main(float(sys.argv[1]))
