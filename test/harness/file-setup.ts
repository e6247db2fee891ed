import { afterAll } from 'vitest';
import { removeScratchDirs } from './paths.ts';
import { killDaemons } from './processes.ts';

afterAll(async () => {
  await killDaemons();
  removeScratchDirs();
});
