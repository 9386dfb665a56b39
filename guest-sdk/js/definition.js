import { lowerPatterns } from "./capabilities.js";

/**
 * @import {Pattern, Patterns} from "./capabilities.js"
 * @import {Event, Layer} from "./event.js"
 * @import {Setting, Values} from "./settings.js"
 * @import {Verdict} from "./verdict.js"
 */

/**
 * The execution options that a policy declares at load time. If a policy declares triggers, the
 * host runs it only for events that satisfy at least one.
 */
export class Setup {
  /** @type {object[]} */
  triggers = [];
  /** @type {(string | undefined)[]} */
  models = [];
  /** @type {object | undefined} */
  streaming;
  pseudonymizes = false;
  mayRunBesideModel = false;

  /** @param {Layer[]} layers */
  constructor(layers) {
    this.layers = layers;
  }

  /** Adds a trigger that fires when one of `patterns` matches. @param {Patterns} patterns */
  triggerOn(patterns) {
    this.triggers.push({ tag: "matches", val: patterns.handle });
  }

  /** Adds a trigger that fires when the event size exceeds `bytes`. @param {number} bytes */
  triggerAbove(bytes) {
    this.triggers.push({ tag: "larger-than", val: BigInt(bytes) });
  }

  /** Adds a trigger that fires for the tool called `name`. @param {string} name */
  triggerOnTool(name) {
    this.triggers.push({ tag: "tool", val: name });
  }

  /**
   * Declares that the policy queries the model `name`, or the default model if it is omitted.
   * @param {string} [name]
   */
  useModel(name) {
    this.models.push(name);
  }

  /**
   * Enables streaming for this policy.
   * @param {Pattern[]} reach Must match all the text that the policy reads to decide on a finding.
   * @param {string[]} replacements The prefix of each replacement that the policy makes.
   */
  stream(reach, replacements = []) {
    this.streaming = { reach: lowerPatterns(reach), standIns: [], replacements };
  }
}

/**
 * `layers` lists the default layers, and `also` additional ones that the operator may select. If
 * `configure` is set, it receives the settings once, at load time, and `check` receives its result.
 * @template {Record<string, Setting<any>>} Fields
 * @template State
 * @typedef {{layers: Layer[], also?: Layer[], settings: Fields,
 *   configure?: (settings: Values<Fields>, setup: Setup) => State,
 *   check: (state: NoInfer<State>, event: Event) => Verdict}} Definition
 */

/**
 * Defines a policy. The result must be the default export of `policy.js`.
 * @template {Record<string, Setting<any>>} Fields
 * @template [State=Values<Fields>]
 * @param {Definition<Fields, State>} definition
 */
export function policy(definition) {
  return definition;
}
