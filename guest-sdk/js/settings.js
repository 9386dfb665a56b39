// Typed settings. Errors use serde's format, from which the host finds the line and suggests a
// correction.

import { PolicyError } from "./capabilities.js";

/**
 * @template T
 * @typedef {{schema: Record<string, any>, read: (value: any, path: string) => T}} Setting
 */
/**
 * @template T
 * @typedef {{description?: string, default?: T}} Options A setting without `default` is required.
 */
/**
 * @template {Record<string, Setting<any>>} Fields
 * @typedef {{[Key in keyof Fields]: ReturnType<Fields[Key]["read"]>}} Values
 */

/** @param {boolean} condition @param {string} path @param {string} message */
function validateSetting(condition, path, message) {
  if (!condition) throw new PolicyError(path ? `${path}: ${message}` : message);
}

/** @param {readonly string[]} choices */
const formatChoices = (choices) => choices.map((choice) => `\`${choice}\``).join(", ");

/**
 * @template T
 * @param {string} type
 * @param {(value: any) => value is T} isValid
 * @returns {(options?: Options<T>) => Setting<T>}
 */
const defineScalar = (type, isValid) => (options) => ({
  schema: { type, ...options },
  read(value, path) {
    validateSetting(isValid(value), path, `expected a value of type ${type}`);
    return value;
  },
});

export const string = defineScalar("string", (value) => typeof value === "string");
export const number = defineScalar("number", (value) => typeof value === "number");
export const boolean = defineScalar("boolean", (value) => typeof value === "boolean");
export const integer = defineScalar(
  "integer",
  /** @returns {value is number} */ (value) => Number.isInteger(value),
);

/**
 * @template {string} const Choice
 * @param {readonly Choice[]} choices
 * @param {Options<NoInfer<Choice>>} [options]
 * @returns {Setting<Choice>}
 */
export function oneOf(choices, options) {
  return {
    schema: { enum: choices, ...options },
    read(value, path) {
      validateSetting(
        choices.includes(value),
        path,
        `unknown variant \`${value}\`, expected one of ${formatChoices(choices)}`,
      );
      return value;
    },
  };
}

/**
 * @template T
 * @param {Setting<T>} item
 * @param {Options<NoInfer<T>[]>} [options]
 * @returns {Setting<T[]>}
 */
export function list(item, options) {
  return {
    schema: { type: "array", items: item.schema, ...options },
    read(/** @type {any[]} */ value, path) {
      validateSetting(Array.isArray(value), path, "expected a list");
      return value.map((element, index) => item.read(element, `${path}[${index}]`));
    },
  };
}

/**
 * @template {Record<string, Setting<any>>} Fields
 * @param {Fields} fields
 * @param {Options<NoInfer<Values<Fields>>>} [options]
 * @returns {Setting<Values<Fields>>}
 */
export function table(fields, options) {
  const keys = Object.keys(fields);
  const properties = Object.fromEntries(keys.map((key) => [key, fields[key].schema]));
  const required = keys.filter((key) => !("default" in properties[key]));
  return {
    schema: { type: "object", properties, required, additionalProperties: false, ...options },
    read(value, path) {
      const joinPath = (/** @type {string} */ key) => (path ? `${path}.${key}` : key);
      validateSetting(value?.constructor === Object, path, "expected a table");
      for (const key of Object.keys(value)) {
        validateSetting(
          keys.includes(key),
          joinPath(key),
          `unknown field \`${key}\`, expected one of ${formatChoices(keys)}`,
        );
      }
      const readField = (/** @type {string} */ key) => {
        if (Object.hasOwn(value, key)) return fields[key].read(value[key], joinPath(key));
        validateSetting(!required.includes(key), path, `missing field \`${key}\``);
        return properties[key].default;
      };
      return /** @type {any} */ (Object.fromEntries(keys.map((key) => [key, readField(key)])));
    },
  };
}
