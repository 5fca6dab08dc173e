import express from "express";
import { toNodeListener } from "jobwire/http";
import { announce, openSite } from "./site.mjs";

const { handler } = await openSite();
const server = express().use(express.json());
server.use("/jobs", toNodeListener(handler));
const listening = server.listen(0, "127.0.0.1", () => announce(listening));
