// Loaded into Node while a task is built: the tests see another date, host name and number of processors.
"use strict";
const os = require("os");
const vm = require("vm");

function moveTheClock() {
  const later = (3700 * 86400 + 13 * 3600 + 37 * 60) * 1000, now = Date.now;
  Date.now = () => now() + later;
  globalThis.Date = Date.prototype.constructor = new Proxy(Date, {
    construct: (kind, given, target) => Reflect.construct(kind, given.length ? given : [now() + later], target),
  });
}
moveTheClock();

// jest gives each file a context of its own.
const { createContext } = vm;
vm.createContext = (...given) => {
  const context = createContext(...given);
  vm.runInContext(`(${moveTheClock})()`, context);
  return context;
};

const all = os.cpus(), some = all.length === 1 ? [all[0], all[0], all[0]] : all.slice(0, 1);
Object.assign(os, { hostname: () => "another-host", cpus: () => some, availableParallelism: () => some.length });
