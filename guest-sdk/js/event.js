/**
 * @typedef {"perimeter" | "input" | "tool.call" | "tool.result" | "output"} Layer
 * @typedef {{start: number, end: number, text?: number}} Span A slice of `event.texts[text ?? 0]`.
 * @typedef {{tenant?: string, user?: string, key?: string, roles: string[], agent?: string,
 *   conversation?: string, language?: string, attributes?: Record<string, any>}} Caller
 * @typedef {{name: string, arguments: Record<string, any>, result?: any, failed: boolean}} Tool
 */

/** The content and context of one check. */
export class Event {
  /** @type {Layer} */
  layer = "input";
  /** A message, or each key, string and number of a tool's JSON. @type {string[]} */
  texts = [];
  /** The kind of each text. @type {("prose" | "key" | "number")[]} */
  kinds = [];
  bytes = 0;
  /** @type {Caller} */
  caller = { roles: [] };
  /** @type {Record<string, string>} */
  labels = {};
  /** @type {Tool | undefined} */
  tool;
  relayed = false;
  /** @type {string | undefined} */
  userMessage;
  /** The model's stated reason for the action. Untrusted. @type {string | undefined} */
  reason;
  /** @type {number | undefined} */
  confidence;

  /** @param {Partial<Event>} fields */
  constructor(fields) {
    Object.assign(this, fields);
  }

  /** @param {string} text */
  static input(text) {
    return new Event({
      texts: [text],
      kinds: ["prose"],
      bytes: new TextEncoder().encode(text).length,
    });
  }

  /** @param {string} text */
  static output(text) {
    return new Event({ ...Event.input(text), layer: "output" });
  }

  /** The text at the input and output layers, and an empty string at the others. */
  get text() {
    return this.tool ? "" : (this.texts[0] ?? "");
  }

  /** Returns the text at `span`. @param {Span} span */
  at({ start, end, text = 0 }) {
    return this.texts[text].slice(start, end);
  }
}
