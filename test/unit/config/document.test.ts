import { describe, expect, test } from 'vitest';
import { parseAddress } from '../../../lib/address/address.ts';
import { parseCidr } from '../../../lib/address/cidr.ts';
import {
  previousAddresses,
  readDocument,
  requestedIps,
  validAttachments,
} from '../../../lib/config/document.ts';
import { allowedOf, configOf, parse, parseText, RANGE, refusal } from './samples.ts';

const read = (value) => readDocument(JSON.stringify(value));

describe('a network config', () => {
  test('has version 0.1.0 and no name unless it says otherwise', () => {
    expect(read({})).toMatchObject({ cniVersion: '0.1.0', name: '' });
  });

  test('reads the same with a byte-order mark, CRLF, any case of keys and spaces in values', () => {
    const messy = `\uFEFF{\r\n"CNIVERSION": " 1.1.0",\r\n"Name": "net ", "IPAM": {"Type": " whereabouts",
      "IPRANGES": [{"Range": "FD00:0000:0:0::0 / 64", "Range_End" : " FD00::0009"}]}}\r\n`;
    expect(parseText(messy)).toEqual(parse({ ipRanges: [{ range: 'fd00::/64', range_end: 'fd00::9' }] }));
  });

  test('takes the last of duplicate keys, in any mix of cases', () => {
    const ranges = '"range": "10.0.0.1/32", "Range": "10.0.0.2/32", "r\\u0061nge": "10.0.0.3/32"';
    expect(allowedOf(parseText(`{"name": "n", "ipam": {"type": "whereabouts", ${ranges}}}`))).toEqual([
      '10.0.0.3',
    ]);
  });

  test('keeps brackets, quotes and colons inside strings as text', () => {
    const network_name = `${'['.repeat(100)}": \\`;
    expect(parse({ range: RANGE, network_name }).networkName).toBe(network_name);
  });

  test('gives __proto__ no meaning', () => {
    expect(readDocument('{"__proto__": {"name": "inherited"}}').name).toBe('');
  });

  test.each([
    ['empty', '', 6, 'it is empty'],
    ['cut short', '{"name":', 6, 'not JSON'],
    ['a list', '[]', 6, 'not a JSON object'],
    ['null', 'null', 6, 'not a JSON object'],
    ['numbered', '{"cniVersion": 1.0}', 7, 'invalid cniVersion 1'],
    ['too large', configOf({ comment: 'é'.repeat(600_000) }), 7, 'too many bytes'],
    ['too deep', `{"a":${'['.repeat(200_000)}${']'.repeat(200_000)}}`, 7, 'too many levels of nesting'],
  ])('is refused when %s', (_, text, code, message) => {
    expect(refusal(() => readDocument(text))).toEqual({ code, message: expect.stringContaining(message) });
  });
});

test('requested addresses come from runtimeConfig and from args', () => {
  const document = read({ runtimeConfig: { ips: ['10.0.0.1/24'] }, args: { cni: { ips: ['fd00::1'] } } });
  expect(requestedIps(document)).toEqual(['10.0.0.1/24', 'fd00::1']);
  expect(requestedIps(read({ args: null }))).toEqual([]);
  expect(refusal(() => requestedIps(read({ args: { cni: { ips: 'x' } } }))).message).toContain(
    'args.cni.ips',
  );
});

test('a previous result without addresses differs from no previous result', () => {
  const ips = [{ version: '4', interface: 0, address: '10.0.0.5/24', gateway: '10.0.0.1' }];
  expect(previousAddresses(read({ prevResult: { ips } }))).toEqual([
    { address: parseCidr('10.0.0.5/24'), gateway: parseAddress('10.0.0.1') },
  ]);
  expect(previousAddresses(read({ prevResult: {} }))).toEqual([]);
  expect(previousAddresses(read({}))).toBeUndefined();
});

describe('the attachments that GC keeps', () => {
  const item = (containerID) => ({ containerID, ifname: 'net1' });

  test('are unknown without a list, and none with an empty one', () => {
    expect(validAttachments(read({}))).toBeUndefined();
    expect(validAttachments(read({ 'cni.dev/valid-attachments': null }))).toBeUndefined();
    expect(validAttachments(read({ 'cni.dev/valid-attachments': [] }))).toEqual([]);
  });

  test('are those of both lists', () => {
    const lists = { 'cni.dev/valid-attachments': [item('a')], 'cni.dev/attachments': [item('a'), item('b')] };
    expect(validAttachments(read(lists))).toEqual([
      { containerId: 'a', ifName: 'net1' },
      { containerId: 'b', ifName: 'net1' },
    ]);
  });

  test.each([null, 'a', { containerID: 'a' }, item(''), item(7)])(
    'never skip the malformed item %j',
    (bad) => {
      const document = read({ 'cni.dev/attachments': [item('a'), bad] });
      expect(refusal(() => validAttachments(document))).toEqual({
        code: 7,
        message: expect.stringContaining('cni.dev/attachments[1]'),
      });
    },
  );
});
