"""Runs a command in a console of its own, and closes that when a line arrives. For Windows.

Wine has no window to close, so this does what Windows does: in each process that is attached it
starts a thread that delivers CTRL_CLOSE_EVENT, and it kills the process after that, or after 5 s.
"""

import ctypes
import os
import subprocess
import sys
from ctypes import c_void_p

CTRL_CLOSE_EVENT, PROCESS_ALL_ACCESS = 2, 0x1FFFFF

kernel32 = ctypes.WinDLL("kernel32")
kernel32.OpenProcess.restype = kernel32.CreateRemoteThread.restype = c_void_p
deliver = ctypes.cast(ctypes.WinDLL("kernelbase").CtrlRoutine, c_void_p)

program = subprocess.Popen(sys.argv[1:], creationflags=subprocess.CREATE_NO_WINDOW)
sys.stdin.readline()
kernel32.FreeConsole()
assert kernel32.AttachConsole(program.pid)
pids = (ctypes.c_uint32 * 64)()
attached = set(pids[: kernel32.GetConsoleProcessList(pids, len(pids))]) - {os.getpid()}
assert program.pid in attached
for pid in attached:
    process = c_void_p(kernel32.OpenProcess(PROCESS_ALL_ACCESS, False, pid))
    thread = kernel32.CreateRemoteThread(process, None, 0, deliver, CTRL_CLOSE_EVENT, 0, None)
    kernel32.WaitForSingleObject(c_void_p(thread), 5000)
    kernel32.TerminateProcess(process, 1)
