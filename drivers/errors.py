"""The ways in which talking to an instrument fails. Each calls for a different response."""


class DriverError(Exception):
    """An instrument could not do what was asked."""


class TransportError(DriverError):
    """A timeout, a closed connection or a garbled reply. The driver is closed until `open()`."""


class Silence(TransportError):
    """Nothing, or not everything, arrived in time."""


class InstrumentError(DriverError):
    """The instrument understood and objected. Part of the command may still have taken effect."""


class Stuck(DriverError):
    """A call into a device's code has not returned. Only ending the process is sure to end it."""


class WrongInstrument(InstrumentError):
    """What answers at the address is not the model that the driver is for. Nothing was set."""


class Overload(DriverError):
    """The instrument answered, but its reading is out of range and means nothing."""
