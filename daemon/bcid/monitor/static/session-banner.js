// Why the last session ended, what the daemon wants the operator to know, and the way back to that profile.
import { byId, html, show } from "./dom.js";
import { tell } from "./notice.js";
import { chooseProfile, startSession } from "./session-dialog.js";
import { isLive, on, state } from "./socket.js";

const UNSETTLED = ["unidentified", "closed"];
let dismissed = null;

/** The daemon's notices name an end that somebody may want to reverse. The configured profile goes on by itself after a break. */
function endToTell({ previous, profile, session_state, notices, resumed }) {
  if (!previous) return null;
  const wasRenewed = previous.reason === "idle" && previous.profile === profile && session_state === "configured" && !resumed;
  return wasRenewed || session_state === "closed" || notices.includes(previous.message) ? previous : null;
}

const newsOf = (status) => [...new Set([...status.notices, endToTell(status)?.message])].filter(Boolean).join(" ");
const keyOf = (status) => `${status.run} ${status.session} ${newsOf(status)}`;

function draw({ status }) {
  const banner = byId("session-banner");
  const isUnsettled = UNSETTLED.includes(status?.session_state);
  banner.hidden = !isLive() || !(isUnsettled || (newsOf(status) && keyOf(status) !== dismissed));
  if (banner.hidden) return;
  const ended = endToTell(status);
  const canReopen = Boolean(ended) && (isUnsettled || ended.profile !== status.profile);
  banner.className = `banner ${status.session_state === "closed" || status.fault === "labels_lost" ? "bad" : "warn"}`;
  show(byId("session-news"), ...newsOf(status).split("`").map((part, index) => (index % 2 ? html("code", {}, part) : part)));
  show(byId("session-reopen"), canReopen ? `Open ${ended.profile} again` : "");
  byId("session-reopen").hidden = !canReopen;
  byId("session-choose").hidden = !isUnsettled && !canReopen;
  byId("session-dismiss").hidden = isUnsettled;
}

on(["link", "status"], draw);

byId("session-choose").onclick = chooseProfile;
byId("session-reopen").onclick = async ({ currentTarget }) => {
  currentTarget.blur();
  const error = await startSession({ profile: state.status.previous.profile }, state.status.session);
  if (error) tell("bad", error);
};
byId("session-dismiss").onclick = () => {
  dismissed = keyOf(state.status);
  draw(state);
};
