// Why the last session ended, what the daemon wants the operator to know, and the way back to that profile.
import { byId, html, show } from "./dom.js";
import { tell } from "./notice.js";
import { chooseProfile, startSession } from "./session-dialog.js";
import { isLive, on, state } from "./socket.js";

const UNSETTLED = ["unidentified", "closed"];
let dismissed = null;

/** An end that was asked for, or a restart that kept the person, is no news. */
function endToTell({ previous, profile, session_state }) {
  if (!previous || previous.reason === "replaced") return null;
  return previous.profile === profile && previous.reason === "stopped" && session_state === "named" ? null : previous;
}

const newsOf = (status) => [...new Set([...status.notices, endToTell(status)?.message])].filter(Boolean).join(" ");
const keyOf = (status) => `${status.run} ${status.session} ${newsOf(status)}`;

function draw({ status }) {
  const banner = byId("session-banner");
  const isUnsettled = UNSETTLED.includes(status?.session_state);
  banner.hidden = !isLive() || !(isUnsettled || (newsOf(status) && keyOf(status) !== dismissed));
  if (banner.hidden) return;
  const ended = endToTell(status);
  const isOther = Boolean(ended) && ended.profile !== status.profile;
  banner.className = `banner ${status.session_state === "closed" || status.fault === "labels_lost" ? "bad" : "warn"}`;
  show(byId("session-news"), ...newsOf(status).split("`").map((part, index) => (index % 2 ? html("code", {}, part) : part)));
  show(byId("session-reopen"), isOther ? `Open ${ended.profile} again` : "");
  byId("session-reopen").hidden = !isOther;
  byId("session-choose").hidden = !isUnsettled && !isOther;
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
