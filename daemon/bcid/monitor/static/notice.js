// How the operator's last action went. A failure stays until the next action.
import { byId, capital, show } from "./dom.js";

const SHOWN_MS = 5000;
let timer;

export function tell(error, success) {
  const notice = byId("notice");
  notice.className = error ? "bad" : "good";
  show(notice, error ? capital(error) : success);
  clearTimeout(timer);
  if (!error) timer = setTimeout(() => show(notice), SHOWN_MS);
}
