import type { IncomingMessage, ServerResponse } from "node:http";
import { getRequestListener, type HttpBindings } from "@hono/node-server";
import { nodeOrigins } from "./context.js";

/** What Express and its body parsers add to a request. */
interface RoutedRequest extends IncomingMessage {
  baseUrl?: string;
  body?: unknown;
  rawBody?: unknown;
}

/** Adapts a handler to `node:http` and Express. It works under a mount path and after a body parser. */
export function toNodeListener(
  handler: (request: Request) => Response | Promise<Response>,
): (req: IncomingMessage, res: ServerResponse) => Promise<void> {
  const listener = getRequestListener(
    async (request, bindings) => {
      const { incoming: req, outgoing } = bindings as HttpBindings & { incoming: RoutedRequest };
      nodeOrigins.set(request, { req, mount: req.baseUrl ?? "", hangUp: () => outgoing.destroy() });
      const response = await handler(request);
      // `server.close()` would wait for the idle connection that a stream leaves behind.
      if (response.headers.get("content-type") === "text/event-stream") outgoing.shouldKeepAlive = false;
      return response;
    },
    { overrideGlobalObjects: false },
  );
  return (req: RoutedRequest, res) => {
    // The adapter reads `rawBody` in place of a stream that has been used up.
    if (req.readableEnded && !Buffer.isBuffer(req.rawBody)) req.rawBody = bytesOf(req.body);
    return listener(req, res);
  };
}

function bytesOf(body: unknown): Buffer {
  if (Buffer.isBuffer(body)) return body;
  return Buffer.from(typeof body === "string" ? body : (JSON.stringify(body) ?? ""));
}
