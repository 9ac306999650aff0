// Takes a run's shots from Node.js, with no ZeroMQ library: node plain_tcp.mjs [ADDRESS]
// A REQ socket is a few fixed bytes on TCP (ZMTP 3.0), which any language can send.

import { connect } from "node:net";
import { setTimeout as sleep } from "node:timers/promises";

const { hostname, port } = new URL(process.argv[2] ?? "tcp://127.0.0.1:5710");
const socket = connect({ host: hostname, port, noDelay: true });
socket.setTimeout(30_000, () => socket.destroy(new Error("the daemon does not answer")));
const chunks = socket[Symbol.asyncIterator]();
let unread = Buffer.alloc(0);

const MORE = 1, LONG = 2, COMMAND = 4;

async function read(count) {
  while (unread.length < count) {
    const { value, done } = await chunks.next();
    if (done) throw new Error("the daemon closed the connection");
    unread = Buffer.concat([unread, value]);
  }
  const bytes = unread.subarray(0, count);
  unread = unread.subarray(count);
  return bytes;
}

async function readFrame() {
  const [flags] = await read(1);
  return read(flags & LONG ? Number((await read(8)).readBigUInt64BE()) : (await read(1))[0]);
}

function frame(flags, text) {
  const head = Buffer.alloc(9, flags | LONG);
  head.writeBigUInt64BE(BigInt(Buffer.byteLength(text)), 1);
  return Buffer.concat([head, Buffer.from(text)]);
}

async function call(command, args = {}) {
  socket.write(Buffer.concat([frame(MORE, ""), frame(0, JSON.stringify({ command, ...args }))]));
  await readFrame();
  const reply = JSON.parse(await readFrame());
  if (!reply.ok) throw new Error(reply.error.message);
  return reply.result;
}

// Your experiment goes here.
function takeShot(values) {
  return Object.values(values).reduce((sum, value) => sum + (value - 0.3) ** 2, 0);
}

socket.write("\xff\0\0\0\0\0\0\0\0\x7f\x03\0NULL".padEnd(64, "\0"), "latin1");
await read(64);
socket.write(frame(COMMAND, "\x05READY\x0bSocket-Type\0\0\0\x03REQ"));
await readFrame();

await call("start");
for (;;) {
  const { shot, values, state } = await call("ask");
  if (shot !== null) {
    await call("tell", { shot, cost: takeShot(values) });
  } else if (state === "idle") {
    console.log("best:", JSON.stringify(values));
    break;
  } else {
    await sleep(20);
  }
}
socket.destroy();
