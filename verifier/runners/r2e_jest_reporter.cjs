// The reporter for `node --test`.
"use strict";
const { report } = require("./r2e_jest_hook.cjs");

module.exports = async function* (events) {
  const titles = [];
  for await (const { type, data } of events) {
    if (type === "test:start") titles.splice(data.nesting, Infinity, data.name);
    if (type === "test:stderr" || type === "test:stdout") yield data.message;
    if (type !== "test:pass" && type !== "test:fail") continue;
    const path = [...titles.slice(0, data.nesting), data.name];
    if (type === "test:fail") yield `failed: ${path.join(" > ")}\n${data.details.error.message}\n`;
    // A file that declares no test, or exits before it reports, is itself said to pass.
    const isFile = data.nesting === 0 && String(data.file).endsWith(data.name);
    if (data.details.type === "suite" || (isFile && type === "test:pass")) continue;
    // As with tape, a subtest's failure is its own. It may be a decoy.
    const passed = type === "test:pass" || (!isFile && data.details.error.failureType === "subtestsFailed");
    report(data.file, path, data.skip || data.todo ? "skipped" : passed ? "passed" : "failed");
  }
};
