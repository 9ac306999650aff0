"""Stands in for the experiment when an M-LOOP config has interface_type = 'test'."""


def cost(values: dict[str, float]) -> float:
    return sum(value**2 for value in values.values())
