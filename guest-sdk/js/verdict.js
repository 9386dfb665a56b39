/**
 * @import {Span} from "./event.js"
 * @typedef {{span?: Span, score?: number, detail?: string, quotable?: boolean}} FindingOptions
 */

/** The result of a check. The operator sees reasons and details: never quote content. */
export class Verdict {
  /** @type {"operator" | "user" | "both"} */
  decider = "operator";
  /** @type {number | undefined} */
  retryAfterMs;
  /** @type {Map<string, string>} */
  messages = new Map();
  /** @type {({kind: string} & FindingOptions)[]} */
  findings = [];
  /** @type {{span: Span, replacement: string}[]} */
  edits = [];
  /** @type {Map<string, string>} */
  labels = new Map();

  /** @param {"allow" | "flag" | "hold" | "block"} outcome @param {string} [reason] */
  constructor(outcome, reason) {
    this.outcome = outcome;
    this.reason = reason;
  }

  static allow() {
    return new Verdict("allow");
  }

  /** Allows the event, and flags it for review. @param {string} reason */
  static flag(reason) {
    return new Verdict("flag", reason);
  }

  /** Holds the event for an operator's approval. @param {string} reason */
  static hold(reason) {
    return new Verdict("hold", reason);
  }

  /** Holds a tool call for the end user's confirmation. @param {string} reason */
  static confirm(reason) {
    const verdict = Verdict.hold(reason);
    verdict.decider = "user";
    return verdict;
  }

  /** @param {string} reason */
  static block(reason) {
    return new Verdict("block", reason);
  }

  /** Sets the end-user message in `language` for a hold or block. @param {string} text */
  message(text, language = "en") {
    this.messages.set(language, text);
    return this;
  }

  /**
   * Adds a finding. The audit log omits the text at `options.span` unless it is `quotable`.
   * @param {string} kind
   * @param {FindingOptions} options
   */
  finding(kind, options = {}) {
    this.findings.push({ kind, ...options });
    return this;
  }

  /** @param {Span} span @param {string} replacement */
  replace(span, replacement) {
    this.edits.push({ span, replacement });
    return this;
  }

  /** @param {string} name @param {string} value */
  label(name, value) {
    this.labels.set(name, value);
    return this;
  }
}
