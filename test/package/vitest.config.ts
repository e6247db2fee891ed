import { defineConfig } from 'vitest/config';

// Apart from "npm test": installing from git fetches every build tool again and builds from nothing.
export default defineConfig({
  test: {
    include: ['test/package/*.test.ts'],
    setupFiles: 'test/harness/file-setup.ts',
    testTimeout: 900_000,
  },
});
