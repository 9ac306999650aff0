import math
import shutil

import pytest
from measuring import chromium
from playwright.sync_api import expect

from shotloop.daemon.core.records import Header, Shot
from shotloop.daemon.log.writer import write_log
from shotloop.daemon.views import Report

expect.set_options(timeout=60_000)


@pytest.fixture(scope="module")
def browser():
    if not shutil.which("chromium"):
        pytest.skip("there is no `chromium` on the PATH")
    with chromium() as browser:
        yield browser


@pytest.fixture
def page(browser, request):
    """Parametrise it indirectly with the options of a browser context."""
    with browser.new_context(**getattr(request, "param", {})) as context:
        context.set_default_timeout(60_000)
        page, errors = context.new_page(), []
        page.on("pageerror", lambda error: errors.append(error))
        yield page
        assert errors == []


@pytest.fixture
def report_of(tmp_path):
    def report_of(parameters, settings, costs, more=(), name="run", tolerance=None, **header):
        shots = [
            Shot(number, values, cost, status="ok" if math.isfinite(cost) else "bad")
            for number, (values, cost) in enumerate(zip(settings, costs, strict=True))
        ]
        write_log(tmp_path / "run.h5", Header(name, parameters, 0.0, **header), [*shots, *more])
        return Report(tmp_path / "run.h5", tolerance=tolerance)

    return report_of
