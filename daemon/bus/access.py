"""Binds the bus, and decides who may connect to it."""

import ipaddress
import logging
import re
import threading
from collections.abc import Sequence
from pathlib import Path
from typing import Self

import zmq
from zmq.utils import z85

from shotloop.daemon.bus.keys import is_listed, server_keys
from shotloop.daemon.core.errors import InputError

logger = logging.getLogger(__name__)

Host = ipaddress.IPv4Address | ipaddress.IPv6Address
Network = ipaddress.IPv4Network | ipaddress.IPv6Network
Context = zmq.Context[zmq.Socket[bytes]]

MAX_FRAME = 64 * 2**20
# Long enough for the last reply and event to leave as the daemon exits.
LINGER_MS = 250
# Refused clients reconnect for ever, so each is logged once, up to this many.
MAX_REFUSALS_LOGGED = 100

_ADDRESS = re.compile(r"tcp://(?:\[(?P<v6>[^\]]+)\]|(?P<v4>[^:]+)):(?P<port>[0-9]{1,5})")
_HOST_NAMES = {"localhost": "127.0.0.1", "*": "0.0.0.0"}


def check_access(address: str, keys: Path | None, allow: Sequence[str]) -> None:
    """Raise ValueError unless the address is well formed, and either local or guarded."""
    host, _ = split_address(address)
    for entry in allow:
        _network(entry)
    if not host.is_loopback and keys is None and not allow:
        raise InputError(
            f"The bus address {address} would let anyone on the network drive the apparatus. "
            'Run `shotloop keys keys CLIENT` and set keys = "keys", or list the computers that '
            'may connect, as in allow = ["192.0.2.7"], or use tcp://127.0.0.1.'
        )


def split_address(address: str) -> tuple[Host, int]:
    """The host and the command port of a bus address."""
    match = _ADDRESS.fullmatch(address)
    if match is None or not 0 < int(match["port"]) < 65535:
        raise InputError(
            f"The bus address {address!r} must look like tcp://127.0.0.1:5710, with a port from 1 "
            "to 65534; events take the next port."
        )
    name = match["v6"] or match["v4"]
    try:
        return ipaddress.ip_address(_HOST_NAMES.get(name, name)), int(match["port"])
    except ValueError:
        raise InputError(
            f"The bus address {address!r} must give an IP address of this computer, not {name!r}. "
            "Use 127.0.0.1 for local clients, or * for every network."
        ) from None


class Bus:
    """The bound sockets: `commands` is a ROUTER and `events` a PUB."""

    def __init__(self, context: Context, gate: "_Gate | None") -> None:
        self.commands = context.socket(zmq.ROUTER)
        self.events = context.socket(zmq.PUB)
        self._gate = gate

    def close(self) -> None:
        self.commands.close()
        self.events.close()
        if self._gate is not None:
            self._gate.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()


def bind_bus(
    context: Context,
    address: str,
    *,
    keys: Path | None = None,
    allow: Sequence[str] = (),
    max_frame: int = MAX_FRAME,
) -> Bus:
    """Bind both sockets. Given `keys` and `allow` together, a client must satisfy both.

    Raises ValueError for a bad address or key folder, and OSError for a port that cannot be had.
    A context can hold one guarded bus.
    """
    check_access(address, keys, allow)
    host, port = split_address(address)
    secret = server_keys(keys)[1] if keys is not None else None
    gate = _Gate(context, keys, _admitted(allow, host)) if keys is not None or allow else None
    bus = Bus(context, gate)
    for socket in (bus.commands, bus.events):
        socket.linger = LINGER_MS
        socket.maxmsgsize = max_frame
        # A connection that never speaks holds a descriptor for this many milliseconds.
        socket.handshake_ivl = 5000
        socket.ipv6 = host.version == 6
        # With a domain set, libzmq refuses its oldest framing, which an HTTP POST can pass for.
        socket.zap_domain = b"shotloop"
        if gate is not None:
            # Otherwise libzmq admits everybody once the gate is gone.
            socket.setsockopt(zmq.ZAP_ENFORCE_DOMAIN, 1)
        if secret is not None:
            socket.curve_secretkey = secret
            socket.curve_server = True
    try:
        _bind(bus.commands, host, port, "commands")
        _bind(bus.events, host, port + 1, "events")
    except OSError:
        bus.close()
        raise
    return bus


def _bind(socket: zmq.Socket[bytes], host: Host, port: int, purpose: str) -> None:
    endpoint = f"tcp://[{host}]:{port}" if host.version == 6 else f"tcp://{host}:{port}"
    try:
        socket.bind(endpoint)
    except zmq.ZMQError as error:
        advice = (
            "Another daemon or program has that port. Stop it, or set `bus` under [daemon] to "
            "a port that is free, as is the next."
            if error.errno == zmq.EADDRINUSE
            else "Set `bus` under [daemon] to an address of this computer and a port above 1023."
        )
        reason = zmq.strerror(error.errno or 0)
        raise OSError(f"Cannot listen for {purpose} on {endpoint}: {reason}. {advice}") from None


def _network(entry: str) -> Network:
    try:
        network = ipaddress.ip_network(entry)
    except ValueError:
        raise InputError(
            f"{entry!r} in `allow` is neither an IP address, such as 192.0.2.7, nor a network, "
            "such as 192.0.2.0/24. Host names are not looked up."
        ) from None
    if network.prefixlen == 0:
        raise InputError(
            f"{entry!r} in `allow` admits everybody. List the lab's computers, or use `keys`."
        )
    return network


def _admitted(allow: Sequence[str], host: Host) -> list[Network]:
    """The listed networks and this computer, whose own `shotloop abort` must get through."""
    return [_network(entry) for entry in (*allow, "127.0.0.1", "::1", str(host))] if allow else []


class _Gate:
    """Answers libzmq's question about each new connection (ZAP, ZeroMQ's RFC 27).

    pyzmq's own authenticator needs asyncio, knows no networks and reads the keys only once.
    """

    def __init__(self, context: Context, keys: Path | None, networks: list[Network]) -> None:
        self._keys = keys
        self._networks = networks
        self._refused: set[tuple[str, str]] = set()
        self._closing = threading.Event()
        self._socket = context.socket(zmq.REP)
        self._socket.linger = 0
        self._socket.bind("inproc://zeromq.zap.01")
        self._thread = threading.Thread(target=self._serve, name="bus gate", daemon=True)
        self._thread.start()

    def close(self) -> None:
        self._closing.set()
        self._thread.join()

    def _serve(self) -> None:
        with self._socket as socket:
            while not self._closing.is_set():
                if socket.poll(100):
                    version, request, _, peer, _, _, *credentials = socket.recv_multipart()
                    verdict = b"200" if self._admits(peer.decode(), credentials) else b"400"
                    socket.send_multipart([version, request, verdict, b"", b"", b""])

    def _admits(self, peer: str, credentials: list[bytes]) -> bool:
        try:
            reason = self._objection(peer, credentials)
        except (OSError, ValueError) as error:
            reason = f"it could not be checked: {error}"
        if reason and len(self._refused) < MAX_REFUSALS_LOGGED:
            if (peer, reason) not in self._refused:
                logger.warning("Refused a client at %s: %s", peer, reason)
            self._refused.add((peer, reason))
        return not reason

    def _objection(self, peer: str, credentials: list[bytes]) -> str:
        if self._networks:
            # A socket bound to [::] sees IPv4 clients as ::ffff:a.b.c.d.
            host = ipaddress.ip_address(peer.removeprefix("::ffff:"))
            if not any(host in network for network in self._networks):
                return "its address is not in `allow`"
        if self._keys is not None and not is_listed(self._keys, z85.encode(b"".join(credentials))):
            return f"its key is not listed in {self._keys / 'clients'}"
        return ""
