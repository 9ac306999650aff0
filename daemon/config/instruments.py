"""The tables of the experiment file that speak of instruments."""

import re
from typing import Annotated, Any, Literal

from pydantic import BeforeValidator, Field

from shotloop.daemon.core.schema import Count, Model, Name, NonNegative, Number, Positive
from shotloop.drivers import DRIVERS, Driver, Quantity, load_driver, scpi_driver
from shotloop.drivers.bridges import Bridge
from shotloop.drivers.device import Device

Setting = bool | int | Number | str


def _rejoined(table: Any, prefix: str = "") -> Any:
    """Without quotes, TOML takes ch1.voltage for a table within a table."""
    if not isinstance(table, dict):
        return table
    settings: dict[str, Any] = {}
    for name, value in table.items():
        is_table = isinstance(value, dict)
        settings |= _rejoined(value, f"{prefix}{name}.") if is_table else {prefix + name: value}
    return settings


Settings = Annotated[dict[str, Setting], BeforeValidator(_rejoined)]


class QuantitySpec(Model):
    kind: Literal["number", "integer", "switch", "text", "trace", "waveform", "action", "array"] = (
        "number"
    )
    get: str | None = None
    """The query that reads it."""
    set: str | None = None
    """The command that writes it, with {value} where the value goes."""
    units: str | None = None
    min: Number | None = None
    max: Number | None = None
    choices: list[int | Number | str] | None = None
    tolerance: NonNegative | None = None
    """How far a value read back may lie from the one written."""
    words: Annotated[list[str], Field(min_length=2, max_length=2)] | None = None
    """A switch's words for off and on, if not 0 and 1."""
    reply: str | None = None
    """A regular expression whose first group is the value in a reply."""
    interval: Positive | None = None
    """Seconds between the samples of a trace."""
    shape: list[Count] | None = None
    """An array's rows and columns."""
    readable: bool | None = None
    """False for a setting that a Python device cannot truly read back."""
    armed: bool | None = None
    """It can be read only after a trigger, so `check` does not try."""

    def build(self) -> Quantity:
        keys: dict[str, Any] = self.model_dump(exclude_none=True)
        if not keys.pop("readable", True):
            keys["get"] = None
        return Quantity(**keys)


class InstrumentSpec(Model):
    address: str | None = None
    """The VISA address. A Python class needs none."""
    driver: str = "scpi"
    """A built-in driver, file.py:Class, pymeasure:maker.Class, qcodes:maker.Class, or "scpi"."""
    arguments: dict[str, Any] = {}
    """Keyword arguments for the constructor of a Python class."""
    model: str | None = None
    """What its identity must contain, as a regular expression. Built-in drivers know their own."""
    backend: str = "@py"
    """The VISA library: "@py" for PyVISA-py, "@ivi" for a vendor's."""
    timeout: Positive = 2.0
    """Seconds to wait for one reply. For one call to a plain Python class, by default 8."""
    attributes: dict[str, Setting] = {}
    """PyVISA attributes, such as baud_rate and read_termination."""
    setup: Settings = {}
    """Settings applied in order at start, resume and reconnect."""
    safe: Settings = {}
    """Settings applied in order to make the instrument safe."""
    quantities: dict[Name, QuantitySpec] = {}
    """What the "scpi" driver can read and write; or what a Python class does not say itself."""
    identify: str = "*IDN?"
    """The "scpi" driver's query for the instrument's identity."""
    errors: str = "SYST:ERR?"
    """The "scpi" driver's query for the error queue; "" if there is none."""

    @property
    def is_foreign(self) -> bool:
        """Its driver is code that is not ours, which the daemon's own process never loads."""
        return self.driver.lower() not in (*DRIVERS, "scpi")

    def check_keys_of(self, kind: type[Driver] | type[Device]) -> None:
        """Raise ValueError for a key that this kind of driver would ignore."""
        given = self.model_fields_set
        if issubclass(kind, Driver):
            if "arguments" in given:
                raise ValueError("arguments are for a Python class, not for a VISA driver")
            if self.driver.lower() != "scpi" and given & {"quantities", "identify", "errors"}:
                raise ValueError('quantities, identify and errors belong to the "scpi" driver')
            if self.address is None and self.is_foreign:
                raise ValueError("a subclass of Driver needs an address")
            return
        if not issubclass(kind, Bridge):
            if stray := sorted(given & {"backend", "attributes", "identify", "errors"}):
                raise ValueError(f"a plain class cannot have {', '.join(stray)}; give it arguments")
        elif any(getattr(self, key) for key in given & {"identify", "errors"}):
            raise ValueError('with this driver, identify and errors can only be "", for none')
        for name, row in self.quantities.items():
            if stray := sorted(row.model_fields_set & {"get", "set", "words", "reply"}):
                raise ValueError(f'quantities.{name}.{stray[0]} belongs to the "scpi" driver')

    def driver_class(self) -> type[Driver]:
        """Of a built-in or declared driver."""
        assert not self.is_foreign
        self.check_model()
        if self.driver.lower() != "scpi":
            return load_driver(self.driver)
        if not self.quantities:
            raise ValueError("name a driver, or declare the instrument's quantities")
        quantities = {name: spec.build() for name, spec in self.quantities.items()}
        return scpi_driver(quantities, identify=self.identify, errors=self.errors or None)

    def build(self, name: str, driver_class: type[Driver]) -> Driver:
        """The instrument's driver, not yet connected."""
        driver = driver_class(
            name,
            self.address or "",
            backend=self.backend,
            timeout=self.timeout,
            attributes=self.attributes,
        )
        if self.model is not None:
            driver.model_pattern = self.model
        return driver

    def check_model(self) -> None:
        try:
            re.compile(self.model or "")
        except re.error as error:
            raise ValueError(f"model {self.model!r} is no regular expression: {error}") from None


class ReadingSpec(Model):
    read: str
    """The quantity, as instrument.quantity."""
    reduce: str | None = None
    """Turns a trace into one number: mean, peak or integral."""
    window: Annotated[list[Number], Field(min_length=2, max_length=2)] | None = None
    """The part of the trace to reduce, from and to, in seconds."""

    def units_from(self, quantity_units: str) -> str:
        return f"{quantity_units} s".strip() if self.reduce == "integral" else quantity_units


class InterlockSpec(Model):
    read: str
    """The quantity, as instrument.quantity."""
    min: Number | None = None
    max: Number | None = None
    equals: Setting | None = None
    action: Literal["halt", "wait"] = "halt"
    """When it trips: go safe and halt, or wait for it to recover and retake the shot."""


def split_reference(reference: str) -> tuple[str, str]:
    """ "supply.ch1.current" is the quantity "ch1.current" of the instrument "supply"."""
    instrument, _, quantity = reference.partition(".")
    return instrument, quantity
