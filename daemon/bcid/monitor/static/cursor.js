// The item in hand. It never moves off an item by itself, lest a key meant for one trial label another.

const SETTLE_MS = 700;
const isRequest = ({ why }) => why !== "review";
export const same = (a, b) => a?.kind === b?.kind && a?.id === b?.id;

export class Cursor {
  session = null;
  items = [];
  item = null;
  #settledAt = 0;

  /** False just after another client or the clock has changed what is in hand. */
  get isSettled() {
    return performance.now() >= this.#settledAt;
  }

  follow({ session, items }) {
    const held = this.item;
    const kept = session === this.session && items.find((item) => same(item, held));
    Object.assign(this, { session, items, item: kept || (items.find(isRequest) ?? null) });
    if (held && !kept) this.#settledAt = performance.now() + SETTLE_MS;
  }

  take(item) {
    this.item = item ?? this.item;
    this.#settledAt = 0;
  }

  move(step) {
    this.take(this.items[this.item ? this.items.indexOf(this.item) + step : 0]);
  }

  /** After the operator's own answer, requests come first. Suggestions follow only a suggestion. */
  leave(answered, place) {
    this.items = this.items.filter((item) => !same(item, answered));
    this.item = null;
    const below = this.items[Math.min(place, this.items.length - 1)];
    this.take(isRequest(answered) ? this.items.find(isRequest) : below);
  }
}
