"""Keeps labscript on loopback. It has no setting for the address that its servers listen on."""

import os

import zmq
import zprocess.zlog

_bind = zmq.Socket.bind
zmq.Socket.bind = lambda socket, address: _bind(socket, address.replace("//*:", "//127.0.0.1:"))
# Nor has it one for zlog's port.
zprocess.zlog.DEFAULT_PORT = int(os.environ["ZLOG_PORT"])
# A program that is slow to hear from zlock or zlog would start another, which nobody ends.
zprocess.start_daemon = lambda *_: None
