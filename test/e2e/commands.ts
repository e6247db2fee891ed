import { eventually as retry } from '../harness/eventually.ts';
import { output } from '../harness/processes.ts';

export const run = (command: string, args: string[], input?: string | Buffer) =>
  output(command, args, { input });

/** Paced for attempts that each start a kubectl. The limit only ends a hang; it measures nothing. */
export const eventually = <T>(attempt: () => T | Promise<T>, timeoutMs = 240_000) =>
  retry(attempt, { timeoutMs, intervalMs: 700 });

export async function step<T>(title: string, action: () => Promise<T>): Promise<T> {
  const started = Date.now();
  process.stdout.write(`${title} ... `);
  const result = await action();
  console.log(`ok (${Math.round((Date.now() - started) / 1000)} s)`);
  return result;
}
