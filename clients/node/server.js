import http from "node:http";
import https from "node:https";
import os from "node:os";
import { AlreadyDone, Busy, Invalid, Lost, ResultTooLarge, Unavailable, UnknownOutcome } from "./errors.js";

/**
 * @typedef {object} ClientOptions
 * @property {string} [url] Of `holdfast serve`: by default $HOLDFAST_URL, or else http://127.0.0.1:7117.
 * @property {string} [token] By default $HOLDFAST_SERVE_TOKEN.
 * @property {number} [timeout] Seconds for each request: 10.
 * @property {{ca?: string | Uint8Array, cert?: string | Uint8Array, key?: string | Uint8Array}} [tls] In PEM.
 *
 * @typedef {Record<string, any>} Answer A JSON object.
 * @typedef {{answer: Answer, open: boolean, close: () => void}} Response
 */

/** @type {Record<string, typeof Busy>} */
const ERRORS = {
  busy: Busy, lost: Lost, invalid: Invalid, "too-large": Invalid, "unknown-outcome": UnknownOutcome,
  "result-too-large": ResultTooLarge, done: ResultTooLarge,
};

/** Where `holdfast serve` is, and how to sign in to it. */
export class Server {
  #url;
  #token;
  #tls;

  /** @param {ClientOptions} options */
  constructor({ url, token, timeout = 10, tls = {} }) {
    this.#url = ((url || process.env.HOLDFAST_URL || "").trim() || "http://127.0.0.1:7117").replace(/\/+$/, "");
    this.#token = (token || process.env.HOLDFAST_SERVE_TOKEN || "").trim();
    this.#tls = tls;
    this.timeout = timeout;
    if (!/^https?:\/\/[^\s@?#]+$/i.test(this.#url) || !URL.canParse(this.#url)) {
      throw new Invalid("the URL must be that of `holdfast serve`, such as http://127.0.0.1:7117");
    }
    if (/[^!-~]/.test(this.#token)) throw new Invalid("the token must be ASCII with no spaces");
  }

  /**
   * @param {string} route
   * @param {Answer | null} body
   */
  async call(route, body, seconds = this.timeout) {
    const response = await this.open(route, body, Math.min(seconds, this.timeout));
    response.close();
    return response.answer;
  }

  /**
   * Resolves at the first line of a successful response, and leaves its connection open.
   * @param {string} route
   * @param {Answer | null} body
   * @param {number} seconds
   * @param {AbortSignal} [signal]
   * @returns {Promise<Response>}
   */
  open(route, body, seconds, signal) {
    return new Promise((resolve, reject) => {
      signal?.throwIfAborted();
      const url = new URL(`${this.#url}/v1/${route}`);
      const headers = {
        "Content-Type": "application/json", "Holdfast-Host": encodeURIComponent(os.hostname()), "Holdfast-Pid": process.pid,
        ...(this.#token && { Authorization: `Bearer ${this.#token}` }),
      };
      const text = body ? JSON.stringify(body) : undefined;
      const options = { .../** @type {https.RequestOptions} */ (this.#tls), method: body ? "POST" : "GET", headers, agent: false };
      const request = (url.protocol === "https:" ? https : http).request(url, options);
      /** @type {Response} */
      const response = { answer: {}, open: true, close: () => void request.destroy() };
      const settle = () => {
        clearTimeout(timer);
        signal?.removeEventListener("abort", abort);
      };
      const fail = (/** @type {unknown} */ error) => {
        settle();
        response.open = false;
        request.destroy();
        reject(error);
      };
      const abort = () => fail(signal?.reason);
      const unanswered = (/** @type {Error} */ cause) => fail(new Unavailable(`no answer from ${url.host}: ${cause.message}`, { cause }));
      const timer = setTimeout(() => unanswered(new Error("it took too long")), seconds * 1000);
      signal?.addEventListener("abort", abort);
      request.on("error", unanswered).on("response", (stream) => {
        let line = "";
        stream.setEncoding("utf8").on("close", () => unanswered(new Error(`it ended a response of status ${stream.statusCode}`)));
        stream.on("data", function firstLine(/** @type {string} */ more) {
          if (!(line += more).includes("\n")) return;
          stream.off("data", firstLine).resume();
          try {
            response.answer = { ...JSON.parse(line.split("\n")[0]) };
          } catch {
            return fail(new Unavailable(`${url.host} answered ${stream.statusCode}, not as a Holdfast server`));
          }
          if (stream.statusCode !== 200) return fail(errorFor(response.answer));
          settle();
          resolve(response);
        });
      });
      request.end(text);
    });
  }
}

/**
 * Goes by the code and never the status, so that a proxy's error cannot read as busy.
 * @param {Answer} problem
 */
function errorFor({ code, detail = "the server refused the request", result_base64: result = "", result_too_large: tooLarge }) {
  if (code === "done" && !tooLarge) return Object.assign(new AlreadyDone(detail), { result: Buffer.from(result, "base64").toString() });
  return new (Object.hasOwn(ERRORS, code) ? ERRORS[code] : Unavailable)(detail);
}
