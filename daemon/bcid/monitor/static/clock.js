// Times on the daemon's clock, as the operator reads them.
import { state } from "./socket.js";

const format = new Intl.DateTimeFormat([], { timeStyle: "medium", hourCycle: "h23" });

export const timeOfDay = (time) => (state.status ? format.format(1000 * (state.status.epoch + time)) : "");

export function ago(time) {
  const seconds = Math.max(0, Math.round(state.status.time - time));
  return seconds < 2 ? "just now" : seconds < 120 ? `${seconds} s ago` : `${Math.round(seconds / 60)} min ago`;
}
