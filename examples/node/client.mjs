// A bcid client that follows docs/protocol.md and shares no code with bcid. Run by itself, it labels one trial:
//   npm install && node client.mjs [COMMANDS EVENTS [SERVER.key CLIENT.key_secret]]
import { randomUUID } from "node:crypto";
import { readFileSync, realpathSync } from "node:fs";
import { fileURLToPath } from "node:url";
import { Dealer, Subscriber } from "zeromq";

const RETRY_MS = 1000;
const RETRIED_ERRORS = ["not_ready", "busy", "storage"];
const ANNOUNCING = ["trial", "selection"];
const LABELLING = ["label", "skip", "undo", "discard", "infer"];

const key = (file, kind) => readFileSync(file, "utf8").match(`${kind}-key = "(.{40})"`)[1];
const seconds = () => performance.now() / 1000;
const failure = (code, message) => Object.assign(new Error(`${code}: ${message}`), { code });
const targetOf = ({ trial_id, selection_id }) =>
  trial_id != null ? `trial:${trial_id}` : selection_id != null ? `selection:${selection_id}` : "";

export class BcidClient {
  timeout = 20; // The seconds for which `ask` keeps trying.
  #commands; #events; #offset = 0; #lastId = 0;
  #awaited = new Map(); // By command id, what takes its reply.
  #queues = new Map(); // By trial or selection, its latest command.
  // By trial or selection: the session that had its id last, the one that had it first, and the one that asks.
  #lastIn = new Map(); #firstIn = new Map(); #askedIn = new Map();
  #person = {}; // The profile that `session` opened, its session, and the run that was seen with it.

  static async connect(commands = "tcp://127.0.0.1:5555", events = "tcp://127.0.0.1:5556", serverFile, clientFile) {
    const curve = serverFile && {
      curveServerKey: key(serverFile, "public"),
      curvePublicKey: key(clientFile, "public"),
      curveSecretKey: key(clientFile, "secret"),
    };
    const client = new BcidClient();
    client.#commands = new Dealer({ ...curve, linger: 0, sendTimeout: 0 });
    client.#events = new Subscriber({ ...curve, linger: 0, receiveTimeout: 1000 * client.timeout });
    client.#commands.connect(commands);
    client.#events.connect(events);
    client.#events.subscribe();
    client.#takeReplies();
    try {
      await client.synchronize();
      await client.nextEvent();
    } catch (error) {
      client.close();
      throw error;
    }
    return client;
  }

  // The present, on the daemon's clock.
  get now() {
    return seconds() + this.#offset;
  }

  // Call it again between trials, as the clocks of two PCs drift apart.
  async synchronize() {
    let shortest = Infinity;
    for (let probe = 0; probe < 32; probe++) {
      const sent = seconds();
      const { time } = await this.ask({ type: "clock" });
      const trip = seconds() - sent;
      if (trip < shortest) [shortest, this.#offset] = [trip, time - sent - trip / 2];
    }
  }

  // Gives the reply, or rejects with an error that has a `code`. It sends the command again until then.
  // A trial gets a trial_id, a session a token and a label its session, so that sending twice does no harm.
  ask(command) {
    const body = { ...command, id: ++this.#lastId };
    const isAnnouncing = ANNOUNCING.includes(body.type), isLabelling = LABELLING.includes(body.type);
    if (body.type === "trial") body.trial_id ??= randomUUID();
    if (body.type === "session") [body.token, this.#person] = [body.token ?? randomUUID(), { profile: body.profile }];
    if (body.type === "trial" || body.start != null) body.profile ??= this.#person.profile;
    if (isAnnouncing) this.#lastIn.delete(targetOf(body));
    if (isLabelling) this.#nameSession(body);
    const queue = isAnnouncing || isLabelling ? targetOf(body) : ["session", "mode"].includes(body.type) ? "session" : null;
    if (queue === null) return this.#deliver(body);
    // One at a time for each trial, or a label that is sent again could overtake its own undo.
    const reply = (this.#queues.get(queue) ?? Promise.resolve()).then((before) => {
      if (isLabelling && queue) body.session ??= before?.session;
      return this.#deliver(body);
    });
    const settled = reply.catch(() => {}).finally(() => this.#queues.get(queue) === settled && this.#queues.delete(queue));
    this.#queues.set(queue, settled);
    return reply.then(); // A promise of its own, so that a refusal that nobody handles is not lost.
  }

  async nextEvent(wanted = () => true) {
    for (;;) {
      const event = JSON.parse((await this.#events.receive())[1]);
      this.#noteSession(event);
      if (event.type === "status" && event.session) this.#followPerson(event);
      if (wanted(event)) return event;
    }
  }

  // Whatever is still unanswered is rejected.
  close() {
    this.#commands.close();
    this.#events.close();
  }

  async #deliver(body) {
    const frame = JSON.stringify(body), deadline = seconds() + this.timeout;
    let why = "is it running, and are the keys right?";
    while (seconds() < deadline && !this.#commands.closed) {
      const reply = await new Promise((resolve) => {
        const timer = setTimeout(resolve, RETRY_MS);
        this.#awaited.set(body.id, (answer) => (clearTimeout(timer), resolve(answer)));
        this.#commands.send(frame).catch(() => {}); // A full queue is like a lost frame.
      });
      this.#awaited.delete(body.id);
      if (!reply) continue;
      this.#noteSession(reply);
      if (reply.ok && body.type === "session") this.#person = { profile: reply.profile, session: reply.session };
      if (reply.ok) return reply;
      if (!RETRIED_ERRORS.includes(reply.error.code)) throw failure(reply.error.code, reply.error.message);
      why = reply.error.message;
      await new Promise((resolve) => setTimeout(resolve, RETRY_MS / 5));
    }
    throw failure("timeout", `bcid did not acknowledge ${frame}: ${why}`);
  }

  async #takeReplies() {
    for await (const [frame] of this.#commands) {
      const reply = JSON.parse(frame);
      this.#awaited.get(reply.id)?.(reply);
    }
  }

  // Trials name their person, as a restart may open another profile. A later session of the same run is meant.
  #followPerson({ session, run }) {
    if (session === this.#person.session) this.#person.run = run;
    else if (run === this.#person.run) this.#person = {};
  }

  // So that a late label names its own session, and reaches the right person.
  #noteSession(message) {
    const target = targetOf(message), { session } = message;
    if (!target || !session) return;
    this.#lastIn.set(target, session);
    if (!this.#firstIn.has(target)) this.#firstIn.set(target, session);
    if (message.type === "label_request" && !this.#askedIn.has(target)) this.#askedIn.set(target, session);
  }

  // An id that an earlier session had too could mean either, unless only the latest awaits an answer.
  #nameSession(body) {
    const target = targetOf(body), session = this.#lastIn.get(target), asking = this.#askedIn.get(target);
    if (session && session === (asking ?? this.#firstIn.get(target))) this.#firstIn.set(target, (body.session ??= session));
    if (asking && asking === body.session) this.#askedIn.delete(target);
  }
}

if (process.argv[1] && realpathSync(process.argv[1]) === fileURLToPath(import.meta.url)) {
  const bci = await BcidClient.connect(...process.argv.slice(2));
  const { classes } = await bci.ask({ type: "status" });
  const { trial_id } = await bci.ask({ type: "trial", onset: bci.now });
  const outcome = await bci.nextEvent((event) => event.trial_id === trial_id);
  console.log(JSON.stringify(outcome));
  if (outcome.type === "prediction") {
    // A real task gives the class that it cued. This one is made up, so run it on a profile that you can throw away.
    console.log(JSON.stringify(await bci.ask({ type: "label", trial_id, label: classes[0] })));
  }
  bci.close();
}
