import { expect, test } from "vitest";
import { parseSearch, term } from "../../src/dashboard/search.js";

test.each([
  ["", {}],
  ["12  #34", { jobIds: ["12", "34"] }],
  ["key:order:7 by:ann", { key: "order:7", principal: "ann" }],
  ["key:7", { key: "7" }],
  ['by:"Ann Lee" after:2030-01-31T09:00:00Z', { principal: "Ann Lee", createdAfter: "2030-01-31T09:00:00Z" }],
  ["row:pages", { row: { table: "pages" } }],
  ["row:pages/docs/intro", { row: { table: "pages", id: "docs/intro" } }],
  [
    'meta.order:7 meta.code:"7" meta.vip:true meta.plan:pro',
    { metadata: { order: 7, code: "7", vip: true, plan: "pro" } },
  ],
])("reads the search %j", (text, query) => {
  expect(parseSearch(text)).toEqual(query);
});

test.each(["colour:red", "constructor:x"])("refuses the unknown term in %j", (text) => {
  expect(() => parseSearch(text)).toThrow(/is not a filter/);
});

test.each(["plain", "two words", 'a "quote"', "back\\slash", "line\nbreak", "a:b"])(
  "finds %j by its own link",
  (key) => {
    expect(parseSearch(term("key", key))).toEqual({ key });
  },
);
