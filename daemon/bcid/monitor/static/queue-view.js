// Draws the queue and the item in hand.
import { ago, timeOfDay } from "./clock.js";
import { same } from "./cursor.js";
import { byId, capital, html, likeliest, percent, show } from "./dom.js";

const MOST_KEYS = 9;
const WHY = { uncertain: "unsure", novel: "novel", spot_check: "spot check", review: "suggested", undone: "undone" };

/** Empty for a selection that ended before the monitor started. */
const optionsOf = (item, status) => (item.kind === "trial" ? status.classes : (item.proba ?? []).map(([name]) => name));

/** As typed, unless only its case or padding keeps it from being one option. */
export function typedOption(text, item, status) {
  const options = optionsOf(item, status);
  const alike = options.filter((option) => option.toLowerCase() === text.trim().toLowerCase());
  return options.includes(text) || alike.length !== 1 ? text : alike[0];
}

export function keyedOptions(item, status) {
  const options = optionsOf(item, status);
  return options.length <= MOST_KEYS ? options : [];
}

function guess({ proba }) {
  if (!proba) return "";
  const [name, share] = likeliest(proba)[0];
  return `“${name}” at ${percent(share)}`;
}

function drawCard({ item, items }, status) {
  const keyed = item ? keyedOptions(item, status) : [];
  const idle = items.length ? "Pick a suggestion with ↑ ↓ if you know what was meant." : "Trials worth a label appear here.";
  const facts = item && [item.time === undefined ? "" : ago(item.time), item.proba ? `predicted ${guess(item)}` : ""];
  byId("card").classList.toggle("holding", Boolean(item));
  show(byId("card-title"), item ? `${capital(item.kind)} ${item.id}` : "No open request");
  show(byId("card-note"), item ? capital(facts.filter(Boolean).join(", ") || "from before the monitor started") : idle);
  const button = (name, index) => html("button", { class: "clipped", value: name, title: name }, html("kbd", {}, index + 1), ` ${name}`);
  show(byId("choices"), ...keyed.map(button));
  byId("typed").hidden = !item || keyed.length > 0;
  show(byId("typed-options"), ...(item && !keyed.length ? optionsOf(item, status) : []).map((value) => html("option", { value })));
}

export function drawQueue(cursor, last, status) {
  drawCard(cursor, status);
  // While a name is being typed, letters belong to it.
  const modifier = byId("typed").hidden ? "" : "Alt+";
  show(byId("skip-key"), `${modifier}S`);
  show(byId("undo-key"), `${modifier}U`);
  byId("skip").disabled = !cursor.item;
  byId("undo").disabled = !last;
  show(byId("undo-text"), last ? `Undo ${last.label ?? "skip"} on ${last.id}` : "Undo");
  const row = (item, index) =>
    html(
      "li",
      { class: item.why === "review" ? "" : "warn", "data-index": index, "aria-current": same(item, cursor.item), title: guess(item) },
      html("span", { class: "muted" }, item.time === undefined ? "earlier" : timeOfDay(item.time)),
      html("span", { class: "id clipped" }, item.id),
      html("span", { class: "why" }, WHY[item.why] ?? item.why),
    );
  show(byId("queue"), ...cursor.items.map(row));
  const suggested = cursor.items.filter(({ why }) => why === "review").length;
  show(byId("queue-summary"), `${cursor.items.length - suggested} open, ${suggested} suggested`);
}
