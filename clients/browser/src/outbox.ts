import type { Event } from "./types.js";

const MOST_IN_A_CALL = 50; // the service takes 100, but a closing page may send only 64 KiB
const MOST_WAITING = 1000;
const FIRST_WAIT = 1000; // milliseconds
const LONGEST_WAIT = 30_000;

/** Sends events in batches, and again if a call fails. Each has its `event_id`, and so counts once. */
export class Outbox {
  private waiting: Event[] = [];
  private sending: Promise<void> = Promise.resolve();
  private timer?: number;
  private wait = FIRST_WAIT;

  constructor(private readonly url: string) {
    const leave = () => {
      this.sendAsThePageCloses();
    };
    addEventListener("pagehide", leave);
    // A phone may discard a hidden page with no further event.
    document.addEventListener("visibilitychange", () => {
      if (document.hidden) leave();
    });
  }

  add(event: Event): void {
    this.waiting = [...this.waiting, event].slice(-MOST_WAITING);
    this.later();
  }

  /** Resolves once all that is waiting has been tried. Calls go one at a time, so that events keep their order. */
  flush(): Promise<void> {
    return (this.sending = this.sending.then(() => this.send()));
  }

  private later(): void {
    this.timer ??= setTimeout(() => {
      this.timer = undefined;
      void this.flush();
    }, this.wait);
  }

  private async send(): Promise<void> {
    while (this.waiting.length) {
      const events = this.nextBatch();
      const init = { method: "POST", body: JSON.stringify({ events }), signal: AbortSignal.timeout(LONGEST_WAIT) };
      const response = await fetch(this.url, init).catch(() => undefined);
      if (!response || response.status === 429 || response.status >= 500) {
        this.wait = Math.min(2 * this.wait, LONGEST_WAIT);
        this.later();
        return;
      }
      if (!response.ok) console.error("butfor refused events:", await response.text().catch(String));
      this.waiting = this.waiting.filter((event) => !events.includes(event));
      this.wait = FIRST_WAIT;
    }
  }

  /** With one token, so that a bad one refuses no other events. */
  private nextBatch(): Event[] {
    const end = this.waiting.findIndex((event) => event.user_token !== this.waiting[0]?.user_token);
    return this.waiting.slice(0, Math.min(end < 0 ? Infinity : end, MOST_IN_A_CALL));
  }

  /** Those that are on their way go too, as their call dies with the page. */
  private sendAsThePageCloses(): void {
    while (this.waiting.length) {
      const events = this.nextBatch();
      if (!navigator.sendBeacon(this.url, JSON.stringify({ events }))) return;
      this.waiting = this.waiting.slice(events.length);
    }
  }
}
