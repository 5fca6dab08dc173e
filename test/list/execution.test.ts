import fc from "fast-check";
import { type Allocation, type ExecutionDemand, executionView, matchesExecution } from "jobwire/list";
import { describe, expect, test } from "vitest";

const waiting = (submittedDemand: unknown) => executionView({ status: "READY", submittedDemand });
const meets = (demand: ExecutionDemand, allocation: Allocation) => matchesExecution(waiting(demand), { allocation });
const two = { resources: { cpu: "2" } };

describe("executionView", () => {
  test.each([
    ["ACTIVE", "in_flight"],
    ["COMPLETED", "not_waiting"],
    ["CANCELLED", "not_waiting"],
    ["SOMETHING_NEW", "not_waiting"],
  ])("shows no demand for a job that is %s", (status, expected) => {
    const view = executionView({ status, submittedDemand: two, clientPayload: { execution: "bad" } });
    expect(view).toEqual({ status: expected, source: "unavailable", published: false });
    expect(matchesExecution(view, { allocation: two, includeUnresolved: true })).toBe(false);
  });

  describe.each(["READY", "EXPIRED", "PENDING_JOBS", "AWAITING_FUTURE", "CRASH_CONCERN"])("of a %s job", (status) => {
    test.each([
      [undefined, undefined, { status: "unresolved", source: "absent", published: false }],
      [{}, undefined, { status: "unspecified", source: "submission", published: false, demand: {} }],
      [two, undefined, { status: "specified", source: "submission", published: false, demand: two }],
      [two, { resources: {} }, { status: "unspecified", source: "yield", published: true, demand: {} }],
      [{ image: "alpine" }, two, { status: "specified", source: "yield", published: true, demand: two }],
    ])("submitted with %j, publishing %j", (submittedDemand, execution, expected) => {
      expect(executionView({ status, submittedDemand, clientPayload: { other: 1, execution } })).toEqual(expected);
    });
  });

  test("reports a bad published demand, which then cannot be matched", () => {
    const view = executionView({ status: "READY", clientPayload: { execution: { resources: { gpu: 1 } } } });
    expect(view).toMatchObject({ status: "malformed", source: "yield", diagnostic: expect.stringContaining("gpu") });
    expect(() => matchesExecution(view, { allocation: {}, includeUnresolved: true })).toThrow(/gpu/);
  });

  test.each([
    ...["0", "-1", "1e3", "1Gi", "0.1m", "0.0001", "", " 1", Number.NaN].map((cpu) => ["cpu", { resources: { cpu } }]),
    ...["1", "0Gi", "1KB", "1K", "0.0001k", 1024].map((memory) => ["memory", { resources: { memory } }]),
    ["ephemeral-storage", { resources: { "ephemeral-storage": "1" } }],
    ...["", "Alpine", "a b", "alpine:", "alpine@sha256:1"].map((image) => ["image", { image }]),
    ...["linux", "linux/", "a/b/c/d"].map((platform) => ["platform", { platform }]),
  ])("names %s as the fault in %j", (field, demand) => {
    expect(waiting(demand).diagnostic).toContain(`.${field}: expected`);
  });

  test("spells a demand in one way, which reads back the same", () => {
    const size = fc.tuple(fc.integer({ min: 1, max: 9_999_999 }), fc.constantFrom("k", "Ki", "M", "Gi", "E", "Ei"));
    fc.assert(
      fc.property(size, fc.integer({ min: 1 }), ([thousandths, unit], millicores) => {
        const memory = `${unit.endsWith("i") ? thousandths : thousandths / 1000}${unit}`;
        const given = { resources: { memory, cpu: `${millicores}m` } };
        const { demand = {} } = waiting(given);
        expect(JSON.stringify(waiting(demand).demand)).toBe(JSON.stringify(demand));
        expect(meets(given, demand) && meets(demand, given)).toBe(true);
      }),
    );
  });
});

describe("matchesExecution", () => {
  const digest = `@sha256:${"a".repeat(64)}`;

  test.each<[ExecutionDemand, Allocation]>([
    [{ resources: { cpu: "1000m" } }, { resources: { cpu: "1" } }],
    [{ resources: { cpu: 0.5 } }, { resources: { cpu: "500m" } }],
    [{ resources: { memory: "1024Mi" } }, { resources: { memory: "1Gi" } }],
    [{ image: "alpine" }, { image: "docker.io/library/alpine:latest" }],
    [{ image: "localhost:5000/a" }, { image: "localhost:5000/a:latest" }],
    [{ platform: "LINUX/ARM64" }, { platform: "linux/arm64" }],
  ])("takes %j and %j as equal", (one, other) => {
    expect(waiting(one).demand).toEqual(waiting(other).demand);
    expect(meets(one, other)).toBe(true);
  });

  test.each<[ExecutionDemand, Allocation]>([
    [{ platform: "linux/arm64" }, { platform: "LINUX/ARM64/v8" }],
    [{ resources: { memory: "1G" } }, { resources: { memory: "1Gi" } }],
    [{ resources: { "ephemeral-storage": "8Ei" } }, { resources: { "ephemeral-storage": "9223372036854775.809k" } }],
    [{ image: "alpine:3" }, { image: `alpine:3${digest}` }],
    [{}, two],
  ])("meets %j with %j, and not the other way round", (less, more) => {
    expect([meets(less, more), meets(more, less)]).toEqual([true, false]);
  });

  test("needs every requirement met", () => {
    expect(meets({ image: "alpine", ...two }, { image: "alpine:3", ...two })).toBe(false);
    expect(meets({ platform: "linux/arm" }, { platform: "linux/arm64" })).toBe(false);
    expect(meets({ image: `alpine:3${digest}` }, { image: `alpine${digest}` })).toBe(true);
  });

  test("takes a job with no demand only when told to", () => {
    expect(matchesExecution(waiting(undefined), { allocation: two })).toBe(false);
    expect(matchesExecution(waiting(undefined), { allocation: two, includeUnresolved: true })).toBe(true);
  });
});
