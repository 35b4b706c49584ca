// Scrolling EEG, a page of channels at a time, so that a large cap costs no more to draw than a small one.
import { byId, html, show } from "./dom.js";
import { toneOf } from "./health.js";
import { colour, plotIn } from "./plot.js";
import { on, state } from "./socket.js";
import { SECONDS, Tape } from "./tape.js";

const MOST_ROWS = 16;
const SCALES = [5, 10, 20, 50, 100, 200, 500, 1000];
const ROW_IN_RMS = 7;
const COLOURS = { good: colour("accent"), warn: colour("warn"), bad: colour("bad"), unknown: colour("muted") };

const pages = byId("eeg-page");
const scale = byId("eeg-scale");
const plot = plotIn(byId("eeg-plot"), { l: 4, r: 14, t: 0, b: 22 });
let tape = null;
let fitted = 50;

const rowsPerPage = () => Math.ceil(tape.channels.length / Math.ceil(tape.channels.length / MOST_ROWS));

export function reveal(channel) {
  pages.selectedIndex = Math.floor(channel / rowsPerPage());
  draw();
}

function listPages() {
  const { channels } = tape;
  const rows = rowsPerPage();
  const options = Array.from({ length: Math.ceil(channels.length / rows) }, (_, page) => {
    const last = Math.min((page + 1) * rows, channels.length);
    return new Option(`Channels ${page * rows + 1}–${last} of ${channels.length}`);
  });
  pages.replaceChildren(...options);
  pages.hidden = options.length < 2;
}

/** Follows the typical channel, but only once the scale is well off, so that it seldom jumps. */
function fitScale({ health }) {
  const sizes = health.filter((each) => each?.state === "good").map(({ rms }) => rms);
  const wanted = ROW_IN_RMS * sizes.sort((a, b) => a - b)[sizes.length >> 1];
  if (wanted > 1.4 * fitted || wanted < 0.3 * fitted) fitted = SCALES.find((size) => size >= wanted) ?? SCALES.at(-1);
  show(scale.options[0], `Auto, ${fitted} µV`);
}

function draw() {
  if (!tape) return;
  const first = pages.selectedIndex * rowsPerPage();
  const names = tape.channels.slice(first, first + rowsPerPage());
  const tones = names.map((_, row) => toneOf(state.signal.health[first + row]));
  const perRow = Number(scale.value) || fitted;
  const traces = names.map((_, row) => ({
    x0: -SECONDS,
    dx: 1 / tape.rate,
    // Clipped, so that one wild channel leaves the others readable.
    y: tape.rows[first + row].map((value) => Math.max(-0.9, Math.min(0.9, value / perRow)) - row),
    mode: "lines",
    line: { width: 1, color: COLOURS[tones[row]] },
  }));
  plot(traces, { range: [-SECONDS, 0], dtick: 1 }, { range: [0.5 - names.length, 0.5], visible: false });
  show(byId("eeg-names"), ...names.map((name, row) => html("li", { class: `clipped ${tones[row]}`, title: name }, name)));
}

scale.append(new Option("Auto", 0), ...SCALES.map((size) => new Option(`${size} µV`, size)));
for (const select of [scale, pages]) {
  select.onchange = () => {
    // The arrow keys go back to the queue.
    select.blur();
    draw();
  };
}

on(["signal"], ({ signal }) => {
  if (!tape?.fits(signal)) {
    tape = new Tape(signal);
    listPages();
  }
  tape.add(signal);
  fitScale(signal);
  draw();
});
