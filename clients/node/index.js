// The client of `holdfast serve`. It needs nothing but Node.

import { AlreadyDone, Invalid, leavesDoubt, Lost, Unavailable, UnknownOutcome } from "./errors.js";
import { Keeper, now } from "./keeper.js";
import { Server } from "./server.js";

export { Busy, Failed, HoldfastError, Invalid, Lost, ResultTooLarge, Unavailable, UnknownOutcome } from "./errors.js";

const MAX_RESULT = 64 * 1024;
const MAX_WAIT = 3600;

/**
 * Times are seconds, or text such as "500ms".
 * @typedef {object} Options
 * @property {number | string} [wait] By default the call is a try.
 * @property {number | string} [ttl] How long the lock outlives a holder that cannot be reached: 10.
 * @property {string} [owner] A text that others see.
 * @property {boolean} [shared] A reader's lock.
 * @property {number} [limit] A semaphore with this many holders.
 * @property {boolean} [mixedLimits] Lets the limit differ from other callers'.
 * @property {string[]} [also] Further names, all taken or none.
 * @property {number | string} [keep] Keeps the name this long from the grant, even after the work.
 * @property {boolean} [rerun] For once(): runs again if an earlier outcome is unknown.
 * @property {AbortSignal} [signal] Ends the wait.
 */

/**
 * One grant of a lock.
 * @typedef {object} Lease
 * @property {string} name
 * @property {bigint} token The fencing token, greater than that of every earlier holder.
 * @property {Record<string, bigint>} tokens The token of each name, with the option `also`.
 * @property {AbortSignal} signal Aborts with Lost, before anyone else can be granted the lock.
 * @property {() => Promise<void>} check Throws Lost if the lock has ended. Await it after work that blocked the event loop.
 */

export class Client {
  #server;

  /**
   * @param {string | import("./server.js").ClientOptions} [options] Or just the URL.
   * @param {string} [token]
   */
  constructor(options = {}, token) {
    this.#server = new Server(typeof options === "string" ? { url: options, token } : options);
  }

  /**
   * Calls work under a lock, and returns what that returns. It throws Busy or Unavailable before the work,
   * and Lost after it if the lock did not last.
   * @template T
   * @param {string} name
   * @param {Options | ((lease: Lease) => T | Promise<T>)} options May be left out.
   * @param {(lease: Lease) => T | Promise<T>} [work]
   * @returns {Promise<T>}
   */
  async withLock(name, options, work) {
    if (typeof options === "function") return this.withLock(name, {}, options);
    if (typeof work !== "function" || "once" in options) throw new Invalid("write withLock(name, options, work), or use once() for run-once work");
    const { lease, keeper } = await this.#take(name, options);
    let value;
    try {
      value = await work(lease);
    } catch (failure) {
      await keeper.end({}).catch(() => {}); // the work's own error is the one to report
      throw lease.signal.aborted && failure instanceof Error && failure.name === "AbortError" ? lease.signal.reason : failure;
    }
    await keeper.end({});
    return value;
  }

  /**
   * Calls work unless it was done within the last keep, and returns its result as that comes back from JSON.
   *
   * An ordinary error is a definite failure, after which the next caller runs it. The name is refused as unknown
   * after the death of this process, a loss, an UnknownOutcome, or an error of the network after a request may
   * have left. Work that knows better throws Failed.
   * @template T
   * @param {string} name
   * @param {Pick<Options, "wait" | "ttl" | "owner" | "also" | "rerun" | "signal"> & {keep: number | string}} options
   * @param {(lease: Lease) => T | Promise<T>} work
   * @returns {Promise<T>}
   */
  async once(name, options, work) {
    if (typeof work !== "function" || !options?.keep) throw new Invalid("write once(name, { keep: seconds }, work)");
    const { keep, ...rest } = options;
    const taken = await this.#take(name, { ...rest, once: keep }).catch((error) => {
      if (error instanceof AlreadyDone) return error;
      throw error;
    });
    if (taken instanceof AlreadyDone) return decode(taken.result);
    let value;
    try {
      value = await work(taken.lease);
    } catch (cause) {
      const unknown = leavesDoubt(cause) || taken.lease.signal.aborted;
      await taken.keeper.end({ outcome: unknown ? "unknown" : "failed" }).catch(() => {});
      throw unknown && !(cause instanceof UnknownOutcome) ? new UnknownOutcome(`the work may have happened: ${cause}`, { cause }) : cause;
    }
    return complete(taken.keeper, value);
  }

  /**
   * Who holds a name and who waits for it, as the API says.
   * @param {string} name
   */
  status(name) {
    return this.#server.call(`status?${new URLSearchParams({ name })}`, null);
  }

  /**
   * @param {string} name
   * @param {Options & {once?: number | string}} options
   */
  async #take(name, { signal, mixedLimits, ...options }) {
    // The server would turn half a surrogate pair into a character that other names have too.
    if ([name, ...(options.also ?? [])].some((text) => typeof text !== "string" || /\p{Surrogate}/u.test(text))) {
      throw new Invalid("a name must be well-formed text");
    }
    const { wait = 0 } = options;
    if (typeof wait === "number" && !Number.isFinite(wait)) throw new Invalid("wait must be a number of seconds, up to an hour");
    const [asked, patience] = [now(), typeof wait === "number" ? Math.min(Math.max(wait, 0), MAX_WAIT) : MAX_WAIT];
    const hold = await this.#server.open("hold", { ...options, name, mixed_limits: mixedLimits }, this.#server.timeout + patience, signal);
    try {
      const { token, tokens, handle } = hold.answer;
      if (!token || !tokens || !handle) throw new Unavailable("the answer is not that of a Holdfast server");
      const keeper = new Keeper(this.#server, hold, asked);
      await keeper.start();
      /** @type {Lease} */
      const lease = {
        name, token: BigInt(token), tokens: Object.fromEntries(Object.entries(tokens).map(([key, value]) => [key, BigInt(value)])),
        signal: keeper.loss.signal, check: () => keeper.check(),
      };
      return { lease, keeper };
    } catch (error) {
      hold.close();
      throw error;
    }
  }
}

/**
 * @param {Keeper} keeper
 * @param {unknown} value
 */
async function complete(keeper, value) {
  let result = "";
  let unstorable;
  try {
    result = JSON.stringify(value) ?? "";
  } catch (error) {
    unstorable = error;
  }
  // One byte over the limit tells the server as much as all of them.
  const stored = Buffer.from(result).subarray(0, MAX_RESULT + 1).toString("base64");
  await keeper.end({ outcome: "done", result_base64: stored }).catch((cause) => {
    throw cause instanceof Lost ? new UnknownOutcome(`the work ran but may not have been recorded: ${cause.message}`, { cause }) : cause;
  });
  if (unstorable) throw new Invalid(`the work is done, but its result has no JSON form: ${unstorable}`);
  return decode(result);
}

/**
 * A result that another language stored, and that is not JSON, comes back as text.
 * @param {string} result
 */
function decode(result) {
  try {
    return result === "" ? undefined : JSON.parse(result);
  } catch {
    return result;
  }
}
