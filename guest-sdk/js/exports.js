// Implements the exports of `policy.wit`, for the module that `varco policy build` generates.

import { hostInterfaces, log, PolicyError } from "./capabilities.js";
import { Setup } from "./definition.js";
import { Event } from "./event.js";
import { convertSpans } from "./offsets.js";
import { table } from "./settings.js";

/**
 * @import {Definition} from "./definition.js"
 * @import {Verdict} from "./verdict.js"
 */

/**
 * Runs `callback`, and converts an exception to a WIT error. The message of an unexpected exception
 * may quote content, so only its type is reported.
 * @template T
 * @param {() => T} callback
 */
function convertExceptions(callback) {
  try {
    return callback();
  } catch (/** @type {any} */ error) {
    // The bindings convert a thrown string to the error of a WIT `result`.
    if (error instanceof PolicyError) throw error.message;
    log(`${error}\n${error?.stack ?? ""}`);
    throw `the policy threw ${error instanceof Error ? error.name : "a value"}`;
  }
}

const parseOptionalJson = (/** @type {string | undefined} */ json) => json && JSON.parse(json);
const lowerLayers = (/** @type {string[]} */ names) => names.map((name) => name.replace(".", "-"));

/** @param {any} witEvent */
function liftEvent({ layer, texts, bytes, caller, labels, tool, ...rest }) {
  return new Event({
    ...rest,
    layer: layer.replace("-", "."),
    texts: texts.map((/** @type {any} */ text) => text.value),
    kinds: texts.map((/** @type {any} */ text) => text.kind),
    bytes: Number(bytes),
    caller: { ...caller, attributes: parseOptionalJson(caller.attributes) },
    labels: Object.fromEntries(labels),
    tool: tool && {
      ...tool,
      arguments: parseOptionalJson(tool.arguments),
      result: parseOptionalJson(tool.result),
    },
  });
}

/** @param {Verdict} verdict @param {Event} event */
function lowerVerdict(
  { outcome, decider, reason, retryAfterMs, messages, findings, edits, labels },
  event,
) {
  const spans = [...findings, ...edits].flatMap(({ span }) => span ?? []);
  const byteSpans = convertSpans(spans, event.texts, "bytes").values();
  return {
    outcome,
    decider,
    reason,
    retryAfter: retryAfterMs === undefined ? undefined : BigInt(retryAfterMs),
    message: [...messages],
    findings: findings.map((finding) => ({
      ...finding,
      quotable: finding.quotable ?? false,
      span: finding.span && byteSpans.next().value,
    })),
    edits: edits.map(({ replacement }) => ({ replacement, span: byteSpans.next().value })),
    labels: [...labels],
  };
}

/**
 * Returns the object that implements the WIT `policy` interface for `definition`.
 * @param {Definition<any, any>} definition
 * @param {{name: string, version: string, summary: string}} metadata
 * @param {Record<string, any>} interfaces
 */
export function exported(definition, metadata, interfaces) {
  Object.assign(hostInterfaces, interfaces);
  console.log = console.warn = console.error = (...parts) => log(parts.join(" "));
  const settings = table(definition.settings);
  /** @type {any} */
  let state;
  return {
    describe: () => ({
      ...metadata,
      layers: lowerLayers([...definition.layers, ...(definition.also ?? [])]),
      settingsSchema: JSON.stringify(settings.schema),
    }),
    configure: (/** @type {string} */ json) =>
      convertExceptions(() => {
        const values = settings.read(JSON.parse(json), "");
        const setup = new Setup([...definition.layers]);
        state = definition.configure ? definition.configure(values, setup) : values;
        return { ...setup, layers: lowerLayers(setup.layers) };
      }),
    check: (/** @type {any} */ witEvent) =>
      convertExceptions(() => {
        const event = liftEvent(witEvent);
        return lowerVerdict(definition.check(state, event), event);
      }),
  };
}
