import { setTimeout as sleep } from "node:timers/promises";
import { Lost, Unavailable } from "./errors.js";

// A step that ends this much later than it should was held up by the event loop, and proves nothing.
const LATE = 0.25;
// How long the server may then take to say whether it has kept the lock.
const GRACE = 1;

export const now = () => performance.now() / 1000;

/**
 * Keeps one lock. The server renews that for as long as a connection is open, whatever the event loop does.
 * This renews it too, which proves that it is held and carries it over a restart of the server or a proxy.
 */
export class Keeper {
  loss = new AbortController();
  #ending = new AbortController();
  #server;
  #hold;
  #handle;
  #ttl;
  #deadline;

  /**
   * @param {import("./server.js").Server} server
   * @param {import("./server.js").Response} hold
   * @param {number} asked
   */
  constructor(server, hold, asked) {
    this.#server = server;
    this.#hold = hold;
    this.#handle = hold.answer.handle;
    this.#ttl = Math.max(hold.answer.left_seconds, 0.1);
    this.#deadline = asked + 0.9 * this.#ttl;
  }

  async start() {
    // After a wait, nobody knows how old the grant is.
    if (this.#deadline - now() < 0.6 * this.#ttl) {
      await this.#renew(this.#server.timeout).catch((cause) => {
        throw cause instanceof Lost ? new Unavailable(`the lock ended as it was granted: ${cause.message}`, { cause }) : cause;
      });
    }
    this.#keep().catch((error) => this.#lose(error));
  }

  async check() {
    if (now() >= this.#deadline && !this.loss.signal.aborted) await this.#renew(GRACE).catch((error) => this.#lose(error));
    this.loss.signal.throwIfAborted();
  }

  /** @param {number} seconds */
  async #renew(seconds) {
    const sent = now();
    const { left_seconds: left } = await this.#server.call("renew", { handle: this.#handle }, seconds);
    this.#ttl = Math.max(this.#ttl, left);
    this.#deadline = Math.max(this.#deadline, sent + 0.9 * left);
  }

  /** @param {Error} cause */
  #lose(cause) {
    if (this.#ending.signal.aborted) return;
    this.loss.abort(cause instanceof Lost ? cause : new Lost(`the lock was not renewed in time: ${cause.message}`, { cause }));
  }

  async #keep() {
    let [pause, due] = [this.#deadline - now() - 0.6 * this.#ttl, now()];
    for (let failure; !this.loss.signal.aborted; ) {
      await sleep(Math.min(Math.max(pause, 0), 86400) * 1000, null, { signal: this.#ending.signal });
      const [began, left] = [now(), this.#deadline - now()];
      // A timer can fire a moment early.
      if (failure && left < 0.005 && began < due + LATE) throw failure;
      const seconds = left >= 0.005 ? Math.min(left, this.#ttl / 3) : GRACE;
      try {
        await this.#renew(seconds);
        [failure, pause] = [undefined, this.#ttl * 0.3];
        await this.#holdAgain();
      } catch (error) {
        if (error instanceof Lost) throw error;
        [failure, pause] = [error, Math.max(Math.min(this.#ttl / 10, 0.5, this.#deadline - now()), 0)];
      }
      due = Math.min(now(), began + seconds) + pause;
    }
  }

  async #holdAgain() {
    if (this.#hold.open) return;
    const seconds = Math.min(this.#ttl / 6, this.#server.timeout);
    // If it fails, the next renewal tries again.
    this.#hold = await this.#server.open("hold", { handle: this.#handle }, seconds, this.#ending.signal).catch(() => this.#hold);
    if (this.#ending.signal.aborted) this.#hold.close();
  }

  /**
   * Releases the lock, and throws Lost unless it lasted until now.
   * @param {{outcome?: string, result_base64?: string}} outcome
   */
  async end(outcome) {
    this.#ending.abort();
    const recording = outcome.outcome === "done";
    const harmless = now() < this.#deadline && !recording; // to leave it to expire
    const giveUp = Math.min(this.#deadline, now() + this.#server.timeout);
    try {
      for (let unsure = false; ; unsure = true) {
        const failure = await this.#server.call("release", { handle: this.#handle, ...outcome }).then(() => null, (error) => error);
        if (!failure || (failure instanceof Lost && unsure && harmless)) break; // the first try had arrived
        if (!(failure instanceof Unavailable)) throw failure;
        if (now() < giveUp) await sleep(200);
        else if (harmless) break;
        else throw new Lost(`the work ran, but its lock may not have lasted: ${failure.message}`, { cause: failure });
      }
    } finally {
      this.#hold.close();
    }
    if (!recording) this.loss.signal.throwIfAborted();
  }
}
