"""Which stage of a campaign the daemon is at."""

from shotloop.daemon.config.logged import table_of
from shotloop.daemon.config.stages import StageSpec
from shotloop.daemon.core.records import Header
from shotloop.daemon.views.common.markup import Html, tag
from shotloop.daemon.views.dashboard.headline import Status


def stages_of(header: Header) -> list[str]:
    return [StageSpec.model_validate(keys).label for keys in table_of(header, "stages")]


def stages(status: Status, names: list[str]) -> Html:
    """`names` come from the log, so they are empty where it cannot be read."""
    if not (now := status["stage"]):
        return Html()
    if now not in names:
        return tag("ol.stages", tag("li.now", f"Stage {now}"))
    done = ((status["steering"] or {}).get("campaign") or {}).get("logs", {})
    items = [
        tag("li.now", f"Stage {place} of {len(names)}: {name}", aria_current="step")
        if name == now
        else tag("li.done" if name in done else "li", name)
        for place, name in enumerate(names, 1)
    ]
    return tag("ol.stages", *items)
