import { useEffect, useRef, useState } from "preact/hooks";
import type { DataEvent, LogEvent } from "../model/events.js";
import type { Plain, WireEvent } from "../model/wire.js";
import { api } from "./api.js";

export type Line = Plain<LogEvent | DataEvent>;

interface Feed {
  lines: Line[];
  /** Events up to this number are not shown. */
  skipped: number;
  status?: Extract<WireEvent, { kind: "status" }>;
  /** The number of the `result` that ended the stream. */
  endedAt?: number;
  interrupted?: boolean;
}

const PAINT_MS = 60;
const RECONNECT_MS = 1500;

/** Follows a job's latest `limit` events. `seq` is the latest that its status knows of, which shows up a retry. */
export function useEvents(id: string, seq: number, limit: number): Feed {
  const [feed, setFeed] = useState<Feed>({ lines: [], skipped: 0 });
  const resume = useRef(() => {});

  useEffect(() => {
    let after = Math.max(0, seq - limit);
    const next: Feed = { lines: [], skipped: after };
    let source: EventSource | undefined;
    let painting: ReturnType<typeof setTimeout> | undefined;
    let reconnecting: ReturnType<typeof setTimeout> | undefined;

    const update = (changes: Partial<Feed> = {}) => {
      Object.assign(next, changes);
      painting ??= setTimeout(() => {
        painting = undefined;
        next.skipped = next.lines.splice(0, next.lines.length - limit).at(-1)?.seq ?? next.skipped;
        setFeed({ ...next, lines: [...next.lines] });
      }, PAINT_MS);
    };
    const disconnect = () => {
      source?.close();
      clearTimeout(reconnecting);
    };
    const receive = ({ data }: MessageEvent<string>) => {
      const event: WireEvent = JSON.parse(data);
      after = event.seq;
      if (event.kind === "status") return update({ status: event });
      if (event.kind === "result") {
        disconnect();
        return update({ endedAt: event.seq });
      }
      next.lines.push(event);
      update();
    };
    // A hidden tab gives up its connection, of which a browser has six for a site.
    const connect = () => {
      disconnect();
      if (document.hidden || next.endedAt !== undefined) return;
      source = new EventSource(api.streamUrl(id, after));
      for (const kind of ["log", "data", "status", "result"]) source.addEventListener(kind, receive);
      source.onopen = () => update({ interrupted: false });
      // The browser would give up for good after one answer of 502.
      source.onerror = () => {
        disconnect();
        update({ interrupted: true });
        reconnecting = setTimeout(connect, RECONNECT_MS);
      };
    };
    resume.current = () => {
      update({ endedAt: undefined });
      connect();
    };

    connect();
    document.addEventListener("visibilitychange", connect);
    return () => {
      document.removeEventListener("visibilitychange", connect);
      clearTimeout(painting);
      disconnect();
    };
  }, [id, limit]);

  useEffect(() => {
    if (feed.endedAt !== undefined && seq > feed.endedAt) resume.current();
  }, [seq, feed.endedAt]);

  return feed;
}
