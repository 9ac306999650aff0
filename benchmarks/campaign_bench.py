"""The fault campaign's apparatus: the fibre bench's mirrors, with every kind of limit."""

LOW, HIGH, START, SAFE = 6.0, 18.0, 12.0, 0.0  # volts
MAX_STEP, MAX_SLEW = 2.0, 400.0
MAX_SUM = 28.0  # of the first mirror's two voltages
MIRRORS = {
    "mirror1_x": "rigol.ch1.voltage",
    "mirror1_y": "rigol.ch2.voltage",
    "mirror2_x": "keysight.ch2.voltage",
    "mirror2_y": "keysight.ch3.voltage",
}
SUPPLIES = ("rigol", "keysight")
SENSOR = ("rigol", "ch1.measured_current")
_DRIVERS = {"rigol": "rigol-dp800", "keysight": "keysight-e36300", "meter": "thorlabs-pm100"}


def knobs_of(supply):
    return [to.partition(".")[2] for to in MIRRORS.values() if to.startswith(supply)]


def output_of(knob):
    return knob.replace("voltage", "output")


def fibre_experiment(bench, *, timeout, max_slew=MAX_SLEW):
    def switches(name, state):
        return ", ".join(f'"{output_of(knob)}" = {state}' for knob in knobs_of(name))

    instruments = (
        f'[instruments.{name}]\ndriver = "{driver}"\naddress = "{bench.addresses[name]}"\n'
        f"timeout = {timeout}\n"
        f"setup = {{ {switches(name, 'true')} }}\nsafe = {{ {switches(name, 'false')} }}\n"
        for name, driver in _DRIVERS.items()
    )
    parameters = (
        f'[parameters.{name}]\nsets = "{knob}"\nmin = {LOW}\nmax = {HIGH}\nstart = {START}\n'
        f"safe = {SAFE}\nmax_step = {MAX_STEP}\nmax_slew = {max_slew}\n"
        for name, knob in MIRRORS.items()
    )
    return f"""
constraints = ["mirror1_x + mirror1_y <= {MAX_SUM}"]
{"".join(instruments)}
{"".join(parameters)}
[optimizer]
strategy = "de"
[shot]
read = {{ power = "meter.power" }}
[objective]
maximize = "power"
[interlocks.piezo]
read = "{".".join(SENSOR)}"
max = 0.1
"""
