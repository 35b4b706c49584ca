// This tab's latest answers, for undo. They outlast a reload and a restart of the monitor, but not their session.
import { same } from "./cursor.js";

const MOST = 50;

function read(session) {
  const stored = JSON.parse(sessionStorage.getItem("answers"));
  return stored?.session === session ? stored.answers : [];
}

const write = (session, answers) => sessionStorage.setItem("answers", JSON.stringify({ session, answers }));
const without = (session, item) => read(session).filter((answer) => !same(answer.item, item));

/** Its `item` and `label`, which is null for a skip. */
export const lastAnswer = (session) => read(session).at(-1);
export const remember = (session, item, label) => write(session, [...without(session, item), { item, label }].slice(-MOST));
export const forget = (session, item) => write(session, without(session, item));
