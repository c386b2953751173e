import type { Sender } from "./types.js";

const KEY = "butfor.anonymous_id";
const ANONYMOUS_ID = /^anon_[\da-f]{8}(-[\da-f]{4}){3}-[\da-f]{12}$/;
const CLOCK_SLACK = 10; // seconds before its expiry from which a token is no longer sent

/** A random UUID. `crypto.randomUUID` is missing from pages that are served over plain http. */
export function uuid(): string {
  return "xxxxxxxx-xxxx-4xxx-yxxx-xxxxxxxxxxxx".replace(/[xy]/g, (place) => {
    const [byte = 0] = crypto.getRandomValues(new Uint8Array(1));
    return (place === "x" ? byte % 16 : 8 + (byte % 4)).toString(16);
  });
}

/** Touching storage throws where a browser has blocked it, and then the id lasts only as long as the page. */
function inStorage<T>(use: (storage: Storage) => T): T | undefined {
  try {
    return use(localStorage);
  } catch {
    return undefined;
  }
}

function stored(): string | undefined {
  return inStorage((storage) => storage.getItem(KEY))?.match(ANONYMOUS_ID)?.[0];
}

/** Who the visitor is. An id in storage shows that they have consented on an earlier page. */
export class Identity {
  private own = stored() ?? `anon_${uuid()}`;
  private hasBeenAGuest = false;
  private user?: { user_id: string; user_token: string };

  /** Storage comes first, as another tab may have consented or logged out. */
  get anonymousId(): string {
    return (this.own = stored() ?? this.own);
  }

  /** Once a token has expired its user is a guest again, or every call would be refused. */
  get sender(): Sender {
    const isProven = this.user && !(parseInt(this.user.user_token) < Date.now() / 1000 + CLOCK_SLACK);
    if (!isProven) this.hasBeenAGuest = true;
    // An id that lasts one page would use up one of the user's links, for nothing.
    const isWorthLinking = this.hasBeenAGuest || stored() !== undefined;
    return { anonymous_id: isWorthLinking ? this.anonymousId : undefined, ...(isProven ? this.user : {}) };
  }

  consent(given: boolean): void {
    const id = this.anonymousId;
    inStorage((storage) => {
      if (given) storage.setItem(KEY, id);
      else storage.removeItem(KEY);
    });
  }

  identify(userId: string, token: string): void {
    this.user = { user_id: userId, user_token: token };
  }

  reset(): void {
    const hadConsented = stored() !== undefined;
    this.consent(false);
    this.own = `anon_${uuid()}`;
    this.user = undefined;
    this.consent(hadConsented);
  }
}
