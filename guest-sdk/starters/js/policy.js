import { policy, setting, Verdict } from "./sdk/index.js";

export default policy({
  layers: ["output"],
  settings: {
    rivals: setting.list(setting.string(), {
      description: "The names that a reply must not have.",
    }),
    block: setting.boolean({
      description: "Whether to block such a reply, and not edit it.",
      default: false,
    }),
  },
  check({ rivals, block }, { text }) {
    const verdict = Verdict.allow();
    for (const rival of rivals.filter(Boolean)) {
      for (let at = text.indexOf(rival); at >= 0; at = text.indexOf(rival, at + rival.length)) {
        if (block) return Verdict.block("the reply names a rival");
        verdict.replace({ start: at, end: at + rival.length }, "another shop");
      }
    }
    return verdict;
  },
});
