/** Any error of this package. */
export class HoldfastError extends Error {
  name = this.constructor.name;
}

/** Someone else has the lock. */
export class Busy extends HoldfastError {}

/** The server or its store did not answer, or refused us. Nothing is known of the lock. */
export class Unavailable extends HoldfastError {}

/** The lock ended before it was released, so the work may have overlapped with another's. */
export class Lost extends HoldfastError {}

/** A name or option can never work. */
export class Invalid extends HoldfastError {}

/** Nobody knows whether run-once work happened. Work that cannot tell throws this too. */
export class UnknownOutcome extends HoldfastError {}

/** Thrown by run-once work that knows it did nothing, whatever its cause is. */
export class Failed extends HoldfastError {}

/** Run-once work is done, but its result was over 64 KiB and was not stored. */
export class ResultTooLarge extends HoldfastError {}

/** Carries a stored result to once(). */
export class AlreadyDone extends HoldfastError {
  result = "";
}

const NEVER_LEFT = /^(Failed|ECONNREFUSED|ENOTFOUND|EAI_AGAIN|UND_ERR_CONNECT_TIMEOUT|connect|.*CERT.*|UNABLE_TO_VERIFY_LEAF_SIGNATURE)$/;
const MAY_HAVE_LEFT = /^(AbortError|TimeoutError|ECONNRESET|ECONNABORTED|EPIPE|ETIMEDOUT|ESOCKETTIMEDOUT|ERR_CANCELED|ERR_STREAM_PREMATURE_CLOSE|UND_ERR_.*|HPE_.*|PROTOCOL_CONNECTION_LOST|fetch failed|terminated|Connection terminated.*)$/;

/**
 * Whether run-once work may have happened, in spite of what it threw.
 * @param {unknown} failure
 */
export function leavesDoubt(failure) {
  /** @type {Set<NodeJS.ErrnoException>} */
  const chain = new Set();
  for (let link = failure; link instanceof Error && !chain.has(link); link = link.cause) chain.add(link);
  const marks = [...chain].flatMap((link) => [link.name, link.code, link.syscall, link.message].map(String));
  const has = (/** @type {RegExp} */ pattern) => marks.some((mark) => pattern.test(mark));
  return marks.includes("UnknownOutcome") || (!has(NEVER_LEFT) && has(MAY_HAVE_LEFT));
}
