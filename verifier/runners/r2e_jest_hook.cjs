// Loaded into every Node process of a test run. Whatever command starts a framework, this makes it report.
"use strict";
const { appendFileSync } = require("fs");
const Module = require("module");
const { stringify } = JSON;
const { R2E_REPORT: pipe, R2E_FILE: file = "" } = process.env;

function report(name, titles, status) {
  const result = { ancestorTitles: titles.slice(0, -1), title: titles[titles.length - 1], status };
  appendFileSync(pipe, stringify({ testResults: [{ name, assertionResults: [result] }] }) + "\n");
}

// For some files only certain tests are to run, with the groups above them, their twins and the canary.
const only = new Map(Object.entries(require("./r2e_jest_only.json")).map(([path, names]) => [
  path,
  new Set(names.flatMap((name) => name.split(" > ").map((_, at, parts) => parts.slice(0, at + 1).join(" > ")))),
]));

function isWanted(path, titles) {
  const names = only.get(String(path).replace("/workspace/", ""));
  if (!names || /^[a-z]{14}( |$)/.test(titles[0])) return true;
  let above = [""];
  for (const title of titles.filter(Boolean)) {
    const marks = [...title.matchAll(/ [a-z]{8}/g)];
    const forms = [title, ...marks.map(({ index }) => title.slice(0, index) + title.slice(index + 9))];
    above = above.flatMap((start) => forms.map((form) => start + form)).filter((name) => names.has(name));
    above = above.map((name) => name + " > ");
  }
  return above.length > 0;
}

// Tells a probe which test runs from now on. With no titles, none does.
const announce = (path, titles) => (globalThis[Symbol.for("r2e.watch")] || (() => {}))(path, titles);

function MochaReporter(runner) {
  const titles = (test) => (test.parent ? [...titles(test.parent), test.title] : []);
  const fileOf = (test) => test.file || (test.parent || {}).file;
  const prepare = (suite) => {
    suite.bail(false);
    suite.tests = suite.tests.filter((test) => isWanted(fileOf(test), titles(test)));
    suite.suites.forEach(prepare);
  };
  prepare(runner.suite);
  runner.on("test", (test) => announce(fileOf(test), titles(test)));
  runner.on("suite", () => announce());
  for (const [event, status] of [["pass", "passed"], ["fail", "failed"], ["pending", "skipped"]]) {
    runner.on(event, (test, error) => {
      report(fileOf(test), titles(test), status);
      if (error) console.log("failed:", titles(test).join(" > "), "\n", error.stack);
    });
  }
  runner.on("end", () => setTimeout(() => process.exit(), 2000).unref()); // a test may have left a server open
}

function watchTape(Test) {
  const parents = new WeakMap(), run = Test.prototype.run;
  Test.prototype.run = function () {
    const titles = [...(parents.get(this) || []), this.name];
    if (!isWanted(file, titles)) {
      this._skip = true;
      return run.apply(this, arguments);
    }
    announce(file, titles);
    this.on("test", (child) => parents.set(child, titles));
    this.on("result", (result) => {
      if (typeof result === "object" && !result.ok && !result.todo) report(file, titles, "failed");
    });
    this.once("end", () => report(file, titles, this._skip || this._todo ? "skipped" : "passed"));
    try {
      return run.apply(this, arguments);
    } catch (error) { // which would end the process, and with it the later tests
      this.fail(String(error));
      if (!this.calledEnd) this.end();
    }
  };
}

// The canary must use the very libraries that the tests loaded.
const loaded = {}, load = Module._load;
Module._load = function (request) {
  const exported = load.apply(this, arguments);
  if (request === "chai") loaded.chai = exported;
  if (exported && /(^|\/)tape(\/index\.js)?$|^\.\.\/?$/.test(request) && !loaded.tape && isTape(exported)) {
    watchTape((loaded.tape = exported).Test);
  }
  return exported;
};
const isTape = (exported) => typeof exported === "function" && exported.createHarness && exported.Test;
globalThis[Symbol.for("r2e.require")] = (name) => (/^(assert|node:test)$/.test(name) ? require(name) : loaded[name]);

const FLAGS = {
  jest: ["--json", "--outputFile=" + pipe, "--ci", "--coverage=false", "--bail=0", "--no-watchman", "--forceExit"],
  vitest: ["--reporter=json", "--reporter=default", "--outputFile=" + pipe, "--run", "--coverage.enabled=false"],
  mocha: ["--reporter", __filename],
};
const called = /\/(?:\.?bin|vitest)\/_?(jest|vitest|mocha)(\.[cm]?js)?$/.exec(process.argv[1] || "");
if (called && !process.env.R2E_CALLED) {
  process.env.R2E_CALLED = "1"; // not again in the processes that it starts
  const given = process.argv.splice(2).filter((word) => !/^(-b|--(bail|coverage|watch|watchAll)(=.*)?)$/.test(word));
  process.argv.push(...given, ...FLAGS[called[1]]);
}

module.exports = Object.assign(MochaReporter, { report });
