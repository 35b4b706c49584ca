// Labels, skips and undoes, by key or by click.
import { Cursor, same } from "./cursor.js";
import { byId } from "./dom.js";
import { tell } from "./notice.js";
import { drawQueue, keyedOptions, typedOption } from "./queue-view.js";
import { act, isLive, on, state } from "./socket.js";

const cursor = new Cursor();
const typed = byId("typed-label");
let drawnItem = null;
let isBusy = false;

function draw() {
  if (!state.status || !state.queue) return;
  if (!same(drawnItem, cursor.item)) {
    // Half a word must not go to the next item.
    typed.value = "";
    drawnItem = cursor.item;
  }
  byId("answering").disabled = !isLive();
  drawQueue(cursor, state.queue.last, state.status);
}

function isReady() {
  if (isBusy) tell("the last answer is still on its way, so nothing was sent");
  else if (!cursor.isSettled) tell("the queue has just moved, so nothing was sent");
  return !isBusy && cursor.isSettled;
}

async function send(type, { kind, id }, fields, success) {
  isBusy = true;
  const error = await act({ type, kind, id, session: cursor.session, ...fields });
  isBusy = false;
  tell(error, success);
  // A button left in focus would answer the next item on Enter.
  if (!error) document.activeElement.blur();
  return !error;
}

async function answer(label) {
  const { item, items, session } = cursor;
  if (!item || !isReady()) return;
  const isSkip = label === null;
  const success = isSkip ? `Skipped ${item.id}` : `Labelled ${item.id}: ${label}`;
  if (!(await send(isSkip ? "skip" : "label", item, isSkip ? {} : { label }, success))) return typed.select();
  if (session === cursor.session) cursor.leave(item, items.indexOf(item));
  draw();
}

const skip = () => answer(null);

async function undo() {
  const last = state.queue?.last;
  if (!last || !isReady() || !(await send("undo", last, {}, `Undid ${last.id}`))) return;
  cursor.take(cursor.items.find((item) => same(item, last)) ?? last);
  draw();
}

function move(step) {
  cursor.move(step);
  draw();
  byId("queue").querySelector("[aria-current=true]")?.scrollIntoView({ block: "nearest" });
}

on(["queue"], ({ queue }) => cursor.follow(queue));
on(["queue", "status", "link"], draw);

byId("choices").onclick = ({ target }) => target.closest("button") && answer(target.closest("button").value);
byId("skip").onclick = skip;
byId("undo").onclick = undo;
byId("typed").onsubmit = (event) => {
  event.preventDefault();
  if (typed.value) answer(typedOption(typed.value, cursor.item, state.status));
};
byId("queue").onclick = ({ target }) => {
  cursor.take(cursor.items[target.closest("li")?.dataset.index]);
  draw();
};

function commandFor({ key, code, altKey, target }) {
  if (altKey) return { KeyS: skip, KeyU: undo }[code];
  if (target === typed && typed.value) return key === "Escape" ? () => byId("typed").reset() : undefined;
  if (key === "ArrowDown" || key === "ArrowUp") return () => move(key === "ArrowDown" ? 1 : -1);
  if (!byId("typed").hidden) {
    if (key.length === 1) typed.focus();
    return undefined;
  }
  const label = cursor.item && /^[1-9]$/.test(key) ? keyedOptions(cursor.item, state.status)[key - 1] : undefined;
  return label === undefined ? { s: skip, u: undo }[key.toLowerCase()] : () => answer(label);
}

document.addEventListener("keydown", (event) => {
  if (event.ctrlKey || event.metaKey || event.target.closest("select, dialog") || !isLive()) return;
  const command = commandFor(event);
  if (!command) return;
  event.preventDefault();
  // A key that is held down must not label the whole queue.
  if (!event.repeat || event.key.startsWith("Arrow")) command();
});
