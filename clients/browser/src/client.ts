import { defineElement } from "./element.js";
import { Identity, uuid } from "./identity.js";
import { Outbox } from "./outbox.js";
import { without } from "./requests.js";
import type { Context, List, ListRequest } from "./types.js";

export interface Options {
  /** BUTFOR_PUBLIC_KEY. */
  key: string;
  /** The service; by default, wherever this module was loaded from. */
  url?: string;
  /** Milliseconds after which a list falls back to its `baseline`; 1500 by default. */
  timeout?: number;
  /** Logged with every list, for an experiment's segments. */
  context?: Context;
}

/** The service has refused a request, which will not work if it is sent again. */
export class ButforError extends Error {}

/** One for a page. Making it brings the page's `<butfor-list>` elements to life. */
export class Butfor {
  private readonly identity = new Identity();
  private readonly outbox: Outbox;

  constructor(private readonly options: Options) {
    this.outbox = new Outbox(this.route("feedback"));
    // Only once the calling script has run, which may yet identify the user or track a view.
    setTimeout(() => {
      defineElement(this);
    });
  }

  /** Pass it to your server, so that a guest's purchases are theirs. */
  get anonymousId(): string {
    return this.identity.anonymousId;
  }

  /** Whether the anonymous id may be kept from page to page. Until it may, nothing is stored. */
  consent(given = true): void {
    this.identity.consent(given);
  }

  /** Call it on each page while someone is logged in, with a token from your server. It is never stored. */
  identify(userId: string, token: string): void {
    this.identity.identify(userId, token);
  }

  /** At a logout: whoever goes on is a new guest. */
  reset(): void {
    this.identity.reset();
  }

  /** Report what the visitor did, such as a `view`. Purchases come from your server. */
  track(type: string, itemId?: string, list?: List): void {
    const about = { item_id: itemId, recommendation_id: list?.recommendation_id ?? undefined };
    this.outbox.add({ ...this.identity.sender, event_id: uuid(), type, ...about });
  }

  /** Send the waiting events now. */
  flush(): Promise<void> {
    return this.outbox.flush();
  }

  async recommend(request: ListRequest): Promise<List> {
    const [list = fallback(request)] = await this.page([request]);
    return list;
  }

  /** The list that goes on from this one, with none of the items so far. */
  next({ request, items }: List): Promise<List> {
    return this.recommend(without(request, items.map((item) => item.item_id)));
  }

  /** Up to ten lists, with no item twice. It rejects only with a ButforError. */
  async page(requests: ListRequest[]): Promise<List[]> {
    const timeout = this.options.timeout ?? 1500;
    const signal = AbortSignal.timeout(timeout);
    // So that the lists follow what has just been tracked; but slow feedback must not cost them all their time.
    await Promise.race([this.flush(), new Promise((resolve) => setTimeout(resolve, timeout / 3))]);
    // As plain text and with the key in the URL, a call needs no preflight.
    const body = JSON.stringify({ ...this.identity.sender, context: this.options.context, lists: requests });
    try {
      const response = await fetch(this.route("pages"), { method: "POST", body, signal });
      if (response.status === 429 || response.status >= 500) return requests.map(fallback);
      const answer = (await response.json()) as { lists: List[]; detail: string };
      if (!response.ok) throw new ButforError(answer.detail);
      return requests.map((request, n) => ({ ...fallback(request), ...answer.lists[n] }));
    } catch (error) {
      if (error instanceof ButforError) throw error;
      return requests.map(fallback);
    }
  }

  private route(name: string): string {
    const service = this.options.url ?? new URL(".", import.meta.url).href;
    return `${service.replace(/\/$/, "")}/v1/${name}?key=${encodeURIComponent(this.options.key)}`;
  }
}

function fallback(request: ListRequest): List {
  const ids = (request.baseline ?? []).filter((id) => !request.exclude?.includes(id)).slice(0, request.k);
  const items = ids.map((id, n) => ({ item_id: id, position: n + 1 }));
  return { recommendation_id: null, arm: null, items, request };
}
