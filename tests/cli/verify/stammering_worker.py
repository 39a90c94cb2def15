"""LiteRT's reference kernels in version 1 of the protocol. A model's last result comes twice."""

import sys

sys.path.insert(0, sys.argv[1])

import boardcheck_worker as worker  # noqa: E402
import litert_worker  # noqa: E402
from ai_edge_litert import interpreter  # noqa: E402

honest, last = worker.infer, []


def infer(model, data):
    last[:] = [honest(model, data)]
    return last[0]


def load(request):
    if last and sys.argv[2] == "twice":
        replies.write(last.pop())
    return litert_worker.LiteRtModel(interpreter, "reference", request)


worker.infer = infer
with open(worker.REQUESTS, "rb") as requests, open(worker.REPLIES, "wb", buffering=0) as replies:
    replies.write(worker.line("hello", 1, "stammering", 1))
    worker.answer(requests, replies, load)
