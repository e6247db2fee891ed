import * as fc from 'fast-check';
import { expect, test } from 'vitest';
import { ResponseReader } from '../../lib/kube/http1/response-reader.ts';

const OK = 'HTTP/1.1 200 OK\r\n';
const CHUNKED = `${OK}Transfer-Encoding: chunked\r\n\r\n`;

function read(text: string) {
  const reader = new ResponseReader();
  return { reader, response: reader.push(Buffer.from(text)) };
}

function cut(bytes: Buffer, places: number[]) {
  const ends = [...new Set([...places.map((at) => at % (bytes.length + 1)), bytes.length])].filter(Boolean);
  return ends.sort((a, b) => a - b).map((end, index) => bytes.subarray(ends[index - 1] ?? 0, end));
}

const chunked = (parts: Buffer[]) => [
  CHUNKED,
  ...parts.flatMap((part) => [`${part.length.toString(16)}\r\n`, part, '\r\n']),
  '0\r\n\r\n',
];

test('a reply is the same however the network cuts it, and is whole only with its last byte', async () => {
  const places = fc.array(fc.nat(), { maxLength: 20 });
  const bodies = fc.array(fc.constantFrom('\r\n', '0', 'é', '😀', '{}', OK)).map((parts) => parts.join(''));
  await fc.assert(
    fc.property(bodies, fc.option(places), places, (body, chunkEnds, packetEnds) => {
      const bytes = Buffer.from(body);
      const parts = chunkEnds
        ? chunked(cut(bytes, chunkEnds))
        : [`${OK}Content-Length: ${bytes.length}\r\n\r\n`, bytes];
      const packets = cut(Buffer.concat(parts.map((part) => Buffer.from(part))), packetEnds);
      const reader = new ResponseReader();
      const results = packets.map((packet) => reader.push(packet));
      expect(results.pop()).toEqual({ status: 200, body });
      expect(results.filter(Boolean)).toEqual([]);
      expect(reader.reusable).toBe(true);
    }),
    { seed: 1, numRuns: 500 },
  );
});

test.each([
  ['an interim reply', `HTTP/1.1 100 Continue\r\n\r\n${OK}content-length:2\r\n\r\n{}`, 200, '{}'],
  ['no reason phrase', 'HTTP/1.1 404\r\nCONTENT-LENGTH: 0\r\n\r\n', 404, ''],
  ['no content', 'HTTP/1.1 204 No Content\r\n\r\n', 204, ''],
  [
    'a chunk extension and a trailer',
    `${CHUNKED}A ;x=y\r\n0123456789\r\n0\r\nX: 1\r\n\r\n`,
    200,
    '0123456789',
  ],
])('%s is understood', (_, text, status, body) => {
  expect(read(text).response).toEqual({ status, body });
});

test('Retry-After is read in seconds, and passed over as a date', () => {
  const wait = (value: string) =>
    read(`HTTP/1.1 429 Wait\r\nRetry-After: ${value}\r\nContent-Length: 0\r\n\r\n`).response?.retryAfterMs;
  expect([wait('2'), wait('Fri, 25 Dec 2026 12:00:00 GMT')]).toEqual([2000, undefined]);
});

test('only a reply without a length is ended by the end of the stream', () => {
  expect(read(`${OK}\r\n{}`).reader.end()).toEqual({ status: 200, body: '{}' });
  for (const text of [`${OK}Content-Length: 3\r\n\r\n{}`, `${CHUNKED}2\r\n{}\r\n`, OK, ''])
    expect(read(text).reader.end()).toBeUndefined();
});

test.each([
  ['Connection: close', `${OK}Connection: close\r\nContent-Length: 0\r\n\r\n`],
  ['HTTP/1.0', 'HTTP/1.0 200 OK\r\nContent-Length: 0\r\n\r\n'],
  ['bytes beyond the reply', `${OK}Content-Length: 0\r\n\r\n${OK}`],
])('a connection is not used again after %s', (_, text) => {
  const { reader, response } = read(text);
  expect([response?.status, reader.reusable]).toEqual([200, false]);
});

test.each([
  ['status line', 'SSH-2.0-OpenSSH\r\n\r\n'],
  ['Content-Length', `${OK}Content-Length: -1\r\n\r\n`],
  ['Content-Length', `${OK}Content-Length: 1\r\nContent-Length: 2\r\n\r\n`],
  ['Transfer-Encoding', `${OK}Transfer-Encoding: gzip\r\n\r\n`],
  ['Transfer-Encoding', `${OK}Transfer-Encoding: chunked\r\nContent-Length: 1\r\n\r\n`],
  ['chunk size', `${CHUNKED}0x2\r\n`],
  ['chunk', `${CHUNKED}1\r\nab\r\n`],
  ['head', OK + 'x'.repeat(70_000)],
])('a malformed %s is an error', (part, text) => {
  expect(() => read(text)).toThrow(`its ${part} is malformed`);
});
