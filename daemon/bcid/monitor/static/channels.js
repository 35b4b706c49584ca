// Each electrode's health: on a head where its name tells its place, otherwise in a grid.
import { byId, html, show, svg } from "./dom.js";
import { describe, faultOf, toneOf } from "./health.js";
import { on, state } from "./socket.js";
import { reveal } from "./traces.js";

const HEAD_RADIUS = 100;
const [SMALLEST_DOT, LARGEST_DOT] = [4, 13];

function dotRadius(placed) {
  let nearest = Infinity;
  placed.forEach(({ at: [x, y] }, index) => {
    for (const { at } of placed.slice(0, index)) nearest = Math.min(nearest, Math.hypot(x - at[0], y - at[1]));
  });
  return Math.max(SMALLEST_DOT, Math.min(LARGEST_DOT, 0.5 * HEAD_RADIUS * nearest));
}

const dot = ({ name, index, at, tone }, radius) =>
  svg(
    "g",
    { class: tone, "data-index": index, transform: `translate(${HEAD_RADIUS * at[0]} ${-HEAD_RADIUS * at[1]})` },
    svg("circle", { r: radius }),
    svg("text", { "font-size": radius * Math.min(0.8, 2.6 / name.length) }, name),
  );

on(["signal"], ({ signal }) => {
  const channels = signal.channels.map((name, index) => {
    const health = signal.health[index];
    return { name, index, at: signal.positions[index], tone: toneOf(health), fault: faultOf(health) };
  });
  const placed = channels.filter(({ at }) => at);
  const radius = dotRadius(placed);
  byId("head").toggleAttribute("hidden", !placed.length);
  show(byId("electrodes"), ...placed.map((channel) => dot(channel, radius)));

  const chip = ({ name, index, tone }) => html("li", { class: `clipped ${tone}`, "data-index": index }, name);
  byId("unplaced").classList.toggle("few", !placed.length && channels.length <= 16);
  show(byId("unplaced"), ...channels.filter(({ at }) => !at).map(chip));

  const line = (fault) => {
    const group = channels.filter((channel) => channel.fault === fault);
    return html("li", { class: group[0].tone }, `${fault}: ${group.map(({ name }) => name).join(", ")}`);
  };
  show(byId("faults"), ...[...new Set(channels.map(({ fault }) => fault))].filter(Boolean).map(line));
  show(byId("channels-summary"), `${channels.filter(({ tone }) => tone === "good").length} of ${channels.length} good`);
});

const panel = byId("channels-panel");
const channelAt = ({ target }) => target.closest("[data-index]")?.dataset.index;

panel.onclick = (event) => channelAt(event) && reveal(Number(channelAt(event)));
panel.onpointerover = (event) => {
  const index = channelAt(event);
  panel.title = index ? describe(state.signal.channels[index], state.signal.health[index]) : "";
};
