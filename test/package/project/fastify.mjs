import fastify from "fastify";
import { toNodeListener } from "jobwire/http";
import { announce, openSite } from "./site.mjs";

const { handler } = await openSite();
const server = fastify();
const listener = toNodeListener(handler);
server.register(async (scope) => {
  scope.removeAllContentTypeParsers();
  scope.addContentTypeParser("*", (_request, _body, done) => done(null));
  for (const path of ["/jobs", "/jobs/*"])
    scope.all(path, (request, reply) => listener(request.raw, reply.hijack().raw));
});
await server.listen({ port: 0, host: "127.0.0.1" });
announce(server.server);
