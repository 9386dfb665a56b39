import assert from "node:assert/strict";
import test from "node:test";
import policy from "./policy.js";
import { Event } from "./sdk/index.js";

test("a rival is replaced", () => {
  const verdict = policy.check({ rivals: ["Acme"], block: false }, Event.output("Try Acme"));
  assert.deepEqual(verdict.edits, [{ span: { start: 4, end: 8 }, replacement: "another shop" }]);
});
