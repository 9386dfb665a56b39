// Converts between JavaScript's offsets, in UTF-16 code units, and the host's, in UTF-8 bytes.

/** @import {Span} from "./event.js" */

/**
 * Converts `spans` to `targetUnit`. Each text is scanned once for all of its spans.
 * @param {Span[]} spans
 * @param {string[]} texts
 * @param {"bytes" | "units"} targetUnit
 * @returns {Required<Span>[]}
 */
export function convertSpans(spans, texts, targetUnit) {
  const convertedSpans = spans.map(({ start, end, text = 0 }) => ({ start, end, text }));
  const endpoints = convertedSpans.flatMap((span) =>
    /** @type {const} */ (["start", "end"]).map((side) => ({ span, side, offset: span[side] })),
  );
  endpoints.sort((a, b) => a.span.text - b.span.text || a.offset - b.offset);
  const sourceUnit = targetUnit === "bytes" ? "units" : "bytes";
  let cursor = { text: -1, units: 0, bytes: 0 };
  // In the sandbox, a regex search for non-ASCII characters is much faster than a loop.
  const nonAscii = /[^\0-\x7f]/gu;
  /** @type {RegExpExecArray | null} */
  let nextMatch = null;
  for (const { span, side, offset } of endpoints) {
    const text = texts[span.text];
    if (cursor.text !== span.text) {
      cursor = { text: span.text, units: 0, bytes: 0 };
      nonAscii.lastIndex = 0;
      nextMatch = nonAscii.exec(text);
    }
    while (nextMatch && cursor[sourceUnit] + nextMatch.index - cursor.units < offset) {
      const codePoint = nextMatch[0].codePointAt(0) ?? 0;
      cursor.bytes +=
        nextMatch.index - cursor.units + (codePoint < 0x800 ? 2 : codePoint < 0x10000 ? 3 : 4);
      cursor.units = nonAscii.lastIndex;
      nextMatch = nonAscii.exec(text);
    }
    const asciiLength = offset - cursor[sourceUnit];
    if (!(asciiLength >= 0 && cursor.units + asciiLength <= text.length)) {
      throw new RangeError(
        `span offset ${offset} is outside text ${span.text} or splits a character`,
      );
    }
    span[side] = cursor[targetUnit] + asciiLength;
  }
  return convertedSpans;
}
