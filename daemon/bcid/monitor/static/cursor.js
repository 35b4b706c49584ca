// The item in hand, and when it may be answered. Input meant for one item must never answer another.

export const PAUSE_MS = 600;
const isRequest = ({ why }) => why !== "review";
export const same = (a, b) => a?.kind === b?.kind && a?.id === b?.id;

export class Cursor {
  session = null;
  item = null;
  #offered = [];
  #undone = null;
  #cameAt = -Infinity;
  #busyAt = -Infinity;
  #inputAt = -Infinity;

  /** An undone suggestion need not be suggested again, so it is listed for as long as it is in hand. */
  get items() {
    return this.#undone && same(this.#undone, this.item) ? [this.#undone, ...this.#offered] : this.#offered;
  }

  /** Whether the operator took the item, or has had the time to see it and has paused since it came. */
  get isSeen() {
    return performance.now() - Math.max(this.#cameAt, this.#busyAt) >= PAUSE_MS;
  }

  /** Notes a key or a click. After a change of item they are refused until they pause, however long they go on. */
  admit() {
    const now = performance.now();
    const isAdmitted = now - this.#busyAt >= PAUSE_MS;
    this.#inputAt = now;
    if (!isAdmitted) this.#busyAt = now;
    return isAdmitted;
  }

  /** A new request never displaces the item in hand. */
  follow({ session, items }) {
    const isSameSession = session === this.session;
    if (!isSameSession || items.some((item) => same(item, this.#undone))) this.#undone = null;
    this.session = session;
    this.#offered = items;
    const kept = isSameSession && this.items.find((item) => same(item, this.item));
    if (kept) this.item = kept;
    else this.#replace(items.find(isRequest));
  }

  take(item) {
    if (!item) return;
    this.item = item;
    this.#cameAt = this.#busyAt = -Infinity;
  }

  takeUndone(item) {
    const offered = this.#offered.find((each) => same(each, item));
    this.#undone = offered ? null : { ...item, why: "undone" };
    this.take(offered ?? this.#undone);
  }

  move(step) {
    this.take(this.items[this.item ? this.items.indexOf(this.item) + step : 0]);
  }

  /** After the operator's own answer, requests come first. Suggestions follow only a suggestion. */
  leave(answered, place) {
    this.#undone = null;
    const items = (this.#offered = this.#offered.filter((item) => !same(item, answered)));
    this.#replace(isRequest(answered) ? items.find(isRequest) : items[Math.min(place, items.length - 1)]);
  }

  #replace(item = null) {
    if (!item && !this.item) return;
    const now = performance.now();
    // Input that follows was meant for the item before, or is the rest of a word that was begun without one.
    this.#busyAt = this.item ? now : Math.max(this.#busyAt, this.#inputAt);
    this.#cameAt = now;
    this.item = item;
  }
}
