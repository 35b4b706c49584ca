// The connection to the monitor's process, and the latest value of each topic that it has sent.

const WRONG_TOKEN = 4401;
const RETRY_MS = 1000;
const SILENCE_MS = 6000;

export const state = { link: { state: "connecting" } };
const listeners = [];
const awaitingReply = [];
let socket = null;
let silence;

export function on(topics, listener) {
  listeners.push({ topics, listener });
}

function take(topic, value) {
  state[topic] = value;
  for (const { topics, listener } of listeners) if (topics.includes(topic)) listener(state);
}

export const isLive = () => state.link.state === "live" && Boolean(state.status);

/** Resolves to the daemon's `reply`, or to an `error` in words. */
export function act(action) {
  if (socket?.readyState !== WebSocket.OPEN) return Promise.resolve({ error: "the monitor is not running, so nothing was sent" });
  socket.send(JSON.stringify(action));
  return new Promise((resolve) => awaitingReply.push(resolve));
}

// A live daemon's status comes each second. A suspended monitor or a dead tunnel goes quiet without closing.
function giveUp() {
  take("link", { state: "closed" });
  socket.close();
}

export function connect() {
  if (socket || document.hidden) return;
  socket = new WebSocket(`ws://${location.host}/socket${location.search}`);
  socket.onmessage = ({ data }) => {
    const { topic, value } = JSON.parse(data);
    if (topic === "done") awaitingReply.shift()(value);
    else take(topic, value);
    clearTimeout(silence);
    if (isLive()) silence = setTimeout(giveUp, SILENCE_MS);
  };
  socket.onclose = ({ code }) => {
    socket = null;
    clearTimeout(silence);
    for (const resolve of awaitingReply.splice(0)) resolve({ error: "the connection ended, so this may or may not have been done" });
    take("link", { state: code === WRONG_TOKEN ? "locked" : document.hidden ? "connecting" : "closed" });
    if (code !== WRONG_TOKEN) setTimeout(connect, RETRY_MS);
  };
}

// A page that nobody can see costs neither the browser nor the daemon anything.
document.addEventListener("visibilitychange", () => (document.hidden ? socket?.close() : connect()));
