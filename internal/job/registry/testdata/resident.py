"""A resident program whose calls are Python statements. They see `values`, and may set `result` and `note`."""

import os
import struct
import sys
import time

calls, answers = os.fdopen(3, "rb"), os.fdopen(4, "wb")
HEAD = struct.Struct("<cQQ")
cache = {}
state = {"os": os, "sys": sys, "time": time, "fetched": 0, "me": os.urandom(8).hex()}


def send(kind, number, payload=b""):
    answers.write(HEAD.pack(kind, number, len(payload)))
    answers.write(payload)
    answers.flush()


while calls.read(HEAD.size):
    (count,) = struct.unpack("<I", calls.read(4))
    heads = list(struct.iter_unpack("<32sQB", calls.read(41 * count)))
    values = [calls.read(size) if attached else cache.get(digest) for digest, size, attached in heads]
    for index, (digest, size, _) in enumerate(heads):
        if values[index] is None:
            send(b"G", index)
            calls.read(HEAD.size)
            values[index] = cache[digest] = calls.read(size)
            state["fetched"] += 1
    state.update(values=values[1:], result="", note=b"")
    exec(values[0], state)
    sys.stdout.flush()
    if state["note"]:
        send(b"N", 0, state["note"])
    result = state["result"]
    send(b"R", 0, result if isinstance(result, bytes) else str(result).encode())
