import { Hono } from "hono";
import { anyObject, readBody } from "./body.js";
import type { Env, Site } from "./context.js";
import { plainJson } from "./present.js";

export function queryRoute({ app }: Site): Hono<Env> {
  return new Hono<Env>().post("/v1/tenants/:tenant/jobs/query", async (c) => {
    const query = await readBody(c, anyObject);
    return plainJson(await app.list({ ...query, tenant: c.req.param("tenant") }, { as: c.var.caller }));
  });
}
