"""What a user does with the dashboard, and a small lab to do it in."""

import base64
import http.client
import json
import subprocess
from contextlib import contextmanager
from urllib.parse import urlsplit

from lab import SHOTLOOP
from playwright.sync_api import expect

MARKUP = "<b id=planted>x</b></script><a href='#'>y</a> & $z %{x}"
EXTERNAL = f"""
name = "trap"
[parameters.detuning]
min = -30e6
max = 0
start = -12e6
units = "Hz"
[parameters.coil]
min = 0
max = 2
units = {json.dumps(MARKUP)}
[shot]
external = true
[optimizer]
strategy = "random"
seed = 0
[stop]
shots = 500
"""
PIXEL = base64.b64decode("R0lGODlhAQABAIAAAAAAAP///ywAAAAAAQABAAACAUwAOw==")


def take_shots(client, count, **readings):
    for _, (number, values) in zip(range(count), client.settings(), strict=False):
        cost = (values["detuning"] / 1e7 + 1) ** 2 + (values["coil"] - 0.5) ** 2
        client.tell(number, cost, readings=readings)


def shows_dots(page, count):
    expect(page.locator("#cost .scatterlayer .point")).to_have_count(count)


def shows(page, title, tone, *words):
    expect(page.locator("#state")).to_have_text(title)
    expect(page.locator("#state")).to_have_attribute("data-tone", tone)
    for text in words:
        expect(page.locator("#headline")).to_contain_text(text)


def steer(page, opener, submit, within="body", **fields):
    """Press a button, fill in its dialog, and wait for the daemon to accept."""
    page.locator(within).get_by_role("button", name=opener, exact=True).click()
    fill_in(page, submit, **fields)
    expect(page.locator("dialog[open]")).to_have_count(0)


def fill_in(page, submit, **fields):
    for name, text in fields.items():
        page.locator(f"dialog[open] [name='{name}']").fill(text)
    page.locator("dialog[open]").get_by_role("button", name=submit).click()


@contextmanager
def dashboard(lab, *options, program=(SHOTLOOP,)):
    command = [*program, "dashboard", *options]
    with subprocess.Popen(
        command, env=lab.environment, stdout=subprocess.PIPE, text=True
    ) as server:
        try:
            yield server.stdout.readline().split()[-1]
        finally:
            server.kill()


def request(address, method, path, body=None, **headers):
    connection = http.client.HTTPConnection(urlsplit(address).netloc, timeout=60)
    connection.request(method, path, body, headers)
    with connection.getresponse() as reply:
        answer = reply.status, reply.read().decode(errors="replace")
    connection.close()
    return answer
