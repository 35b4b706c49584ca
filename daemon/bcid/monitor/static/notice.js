// How the operator's last action went. Anything but plain success stays until the next action.
import { byId, capital, show } from "./dom.js";

const SHOWN_MS = 5000;
let timer;

export function tell(tone, text) {
  const notice = byId("notice");
  notice.className = tone;
  show(notice, capital(text));
  clearTimeout(timer);
  if (tone === "good") timer = setTimeout(() => show(notice), SHOWN_MS);
}
