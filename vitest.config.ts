import { defineConfig } from "vitest/config";

export default defineConfig({
  ssr: { resolve: { conditions: ["jobwire-source"] } },
  test: { include: ["test/**/*.test.{ts,tsx}"], testTimeout: 60_000, hookTimeout: 60_000, maxWorkers: 2 },
});
