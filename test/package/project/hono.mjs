import { serve } from "@hono/node-server";
import { Hono } from "hono";
import { announce, openSite } from "./site.mjs";

const { handler } = await openSite();
const server = new Hono();
server.all("/jobs/*", (c) => handler(c.req.raw));
const listening = serve({ fetch: server.fetch, port: 0, hostname: "127.0.0.1" }, () => announce(listening));
