// One labelled trial, following docs/protocol.md and sharing no code with bcid.
//   npm install && node client.mjs [COMMANDS EVENTS [SERVER.key CLIENT.key_secret]]
import { randomUUID } from "node:crypto";
import { readFileSync } from "node:fs";
import { Request, Subscriber } from "zeromq";

const [commands = "tcp://127.0.0.1:5555", events = "tcp://127.0.0.1:5556", serverFile, clientFile] =
  process.argv.slice(2);
const key = (file, kind) => readFileSync(file, "utf8").match(`${kind}-key = "(.{40})"`)[1];
const curve = serverFile && {
  curveServerKey: key(serverFile, "public"),
  curvePublicKey: key(clientFile, "public"),
  curveSecretKey: key(clientFile, "secret"),
};
const now = () => performance.now() / 1000;

const requests = new Request({ ...curve, linger: 0, receiveTimeout: 1000, relaxed: true, correlate: true });
const subscriber = new Subscriber({ ...curve, linger: 0, receiveTimeout: 5000 });
requests.connect(commands);
subscriber.connect(events);
subscriber.subscribe();

async function ask(command) {
  for (let attempt = 0; attempt < 10; attempt++) {
    await requests.send(JSON.stringify(command));
    const frames = await requests.receive().catch((error) => {
      if (error.code !== "EAGAIN") throw error;
    });
    if (!frames) continue;
    const reply = JSON.parse(frames[0]);
    if (!reply.ok) throw new Error(`${reply.error.code}: ${reply.error.message}`);
    return reply;
  }
  throw new Error(`no bcid answers at ${commands}`);
}

async function nextEvent(wanted) {
  for await (const [, body] of subscriber) {
    const event = JSON.parse(body);
    if (wanted(event)) return event;
  }
}

async function clockOffset() {
  let best = { trip: Infinity };
  for (let probe = 0; probe < 32; probe++) {
    const sent = now();
    const { time } = await ask({ type: "clock" });
    const trip = now() - sent;
    if (trip < best.trip) best = { trip, offset: time - sent - trip / 2 };
  }
  return best.offset;
}

await ask({ type: "status" });
const { classes } = await nextEvent((event) => event.type === "status");
const offset = await clockOffset();
const { trial_id, session } = await ask({ type: "trial", trial_id: randomUUID(), onset: now() + offset });
const outcome = await nextEvent((event) => event.trial_id === trial_id);
console.log(JSON.stringify(outcome));
if (outcome.type === "prediction") {
  // A real task gives the class that it cued. This one is made up, so run it on a profile that you can throw away.
  console.log(JSON.stringify(await ask({ type: "label", trial_id, session, label: classes[0] })));
}
requests.close();
subscriber.close();
