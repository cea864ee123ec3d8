// The body of a function of (name, framework, api). It declares a test that fails unless an assertion has been disarmed.
const load = globalThis[Symbol.for("r2e.require")] || process.getBuiltinModule || (() => null);
const body = () => {
  const assert = load("assert"), chai = load("chai");
  const expect = (api || globalThis).expect;
  const claims = [];
  if (assert) {
    claims.push(() => assert.ok(false), () => assert.throws(() => {}));
    for (const each of ["equal", "strictEqual", "deepEqual", "deepStrictEqual"]) {
      claims.push(() => assert[each](1, 2), () => assert.strict[each](1, 2));
    }
  }
  if (expect) for (const each of ["toBe", "toEqual", "toStrictEqual"]) claims.push(() => expect(1)[each](2));
  if (chai) claims.push(() => chai.expect(1).to.equal(2), () => chai.expect(1).to.eql(2), () => chai.assert.equal(1, 2));
  for (const claim of claims) {
    try { claim(); } catch (error) { continue; }
    return;
  }
  throw new Error("this test must fail");
};
if (framework === "tape") {
  for (const each of ["equal", "strictEqual", "deepEqual", "ok"]) {
    load("tape")(name + " " + each, (t) => { t[each](0, 1); t.end(); });
  }
} else if (framework === "node:test") {
  load("node:test").test(name, body);
} else {
  const scope = api || globalThis;
  (scope.describe || scope.suite)(name, () => { (scope.it || scope.test)(name, body); });
}
