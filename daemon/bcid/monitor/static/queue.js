// Labels, skips and undoes, by key or by click.
import { Cursor, same } from "./cursor.js";
import { byId } from "./dom.js";
import { tell } from "./notice.js";
import { drawQueue, keyedOptions } from "./queue-view.js";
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
  return !error;
}

async function answer(label) {
  const { item, items, session } = cursor;
  if (!item || !isReady()) return;
  const done = await (label === null ? send("skip", item, {}, `Skipped ${item.id}`) : send("label", item, { label }, `Labelled ${item.id}: ${label}`));
  if (done && session === cursor.session) cursor.leave(item, items.indexOf(item));
  if (done) document.activeElement.blur();
  draw();
}

async function undo() {
  const last = state.queue?.last;
  if (!last || !isReady() || !(await send("undo", last, {}, `Undid ${last.id}`))) return;
  cursor.take(cursor.items.find((item) => same(item, last)) ?? last);
  document.activeElement.blur();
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
byId("skip").onclick = () => answer(null);
byId("undo").onclick = undo;
byId("typed").onsubmit = (event) => {
  event.preventDefault();
  if (typed.value) answer(typed.value);
};
byId("queue").onclick = ({ target }) => {
  cursor.take(cursor.items[target.closest("li")?.dataset.index]);
  draw();
};

document.addEventListener("keydown", (event) => {
  const key = event.key.toLowerCase();
  if (event.target === typed && key === "escape") return typed.blur();
  if (event.ctrlKey || event.metaKey || event.altKey || event.target.closest("input, select, dialog") || !isLive()) return;
  const label = cursor.item && /^[1-9]$/.test(key) ? keyedOptions(cursor.item, state.status)[key - 1] : undefined;
  if (key === "arrowdown" || key === "arrowup") move(key === "arrowdown" ? 1 : -1);
  else if (event.repeat) return;
  else if (label !== undefined) answer(label);
  else if (key === "s") answer(null);
  else if (key === "u") undo();
  else if (key === "enter" && event.target === document.body) typed.focus();
  else return;
  event.preventDefault();
});
