// Loaded into Node while a task is built: writes V8's coverage for each test that the hook announces.
"use strict";
const { appendFileSync } = require("fs");
const { Session } = require("inspector");
const { stringify } = JSON, clock = process.hrtime.bigint;

const session = new Session();
session.connect();
session.post("Profiler.enable");
session.post("Profiler.startPreciseCoverage", { callCount: true, detailed: true });
let test = "", started = clock();

function watch(path, titles) {
  const seconds = Number(clock() - started) / 1e9;
  session.post("Profiler.takePreciseCoverage", (error, taken) => { // which also sets the counts back
    const result = error ? [] : taken.result.filter(({ url }) => url.includes("/workspace/") && !url.includes("/node_modules/"));
    appendFileSync(`${__dirname}/coverage/${process.pid}.json`, stringify({ test, seconds, result }) + "\n");
  });
  test = titles ? `${String(path).replace("/workspace/", "")}::${titles.filter(Boolean).join(" > ")}` : "";
  started = clock();
}
globalThis[Symbol.for("r2e.watch")] = watch;
process.on("exit", () => watch());
