"""Takes a run's shots with nothing but a REQ socket: python plain_pyzmq.py [ADDRESS]"""

import sys
import time

import zmq

socket = zmq.Context().socket(zmq.REQ)
socket.rcvtimeo, socket.linger = 30_000, 0
socket.connect(sys.argv[1] if len(sys.argv) > 1 else "tcp://127.0.0.1:5710")


def call(command, **arguments):
    socket.send_json({"command": command, **arguments})
    reply = socket.recv_json()
    if not reply["ok"]:
        raise RuntimeError(reply["error"]["message"])
    return reply["result"]


def take_shot(values):
    """Your experiment goes here."""
    return sum((value - 0.3) ** 2 for value in values.values())


call("start")
while True:
    answer = call("ask")
    if answer["shot"] is not None:
        call("tell", shot=answer["shot"], cost=take_shot(answer["values"]))
    elif answer["state"] == "idle":
        print("best:", answer["values"])
        break
    else:
        time.sleep(0.02)
