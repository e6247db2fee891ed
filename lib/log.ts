import { destination, pino, stdTimeFunctions, type Logger } from 'pino';

export type { Logger };

export const LOG_LEVELS = ['debug', 'info', 'warn', 'error'] as const;
export type LogLevel = (typeof LOG_LEVELS)[number];

/** One JSON object a line. Standard output is written synchronously, so that an exit loses no line. */
export function createLogger(name: string, level: LogLevel = 'info'): Logger {
  const stream = destination({ fd: 1, sync: true });
  const formatters = { level: (label: string) => ({ level: label }) };
  return pino({ name, level, base: {}, timestamp: stdTimeFunctions.isoTime, formatters }, stream);
}
