import { describe, expect, test } from 'vitest';
import { CniError, Code } from '../../../lib/cni/error.ts';
import { checkResultFits, formatError, formatResult } from '../../../lib/cni/result.ts';
import { checkVersion, SUPPORTED_VERSIONS } from '../../../lib/cni/versions.ts';
import { versionReply } from '../../../lib/plugin/version-reply.ts';
import { parse, refusal } from '../config/samples.ts';

function resultOf(cniVersion, ipam) {
  const { staticAddresses, routes, dns } = parse(ipam);
  return JSON.parse(formatResult(cniVersion, { addresses: staticAddresses, routes, dns }));
}

describe('a result', () => {
  const v4 = { address: '10.0.0.5/24', gateway: '10.0.0.1' };
  const v6 = { address: 'fd00::5/64' };
  const routes = [
    { dst: '10.1.0.7/16', gw: '10.0.0.2', mtu: 1400, advmss: 1360, priority: 5, table: 0, scope: 0 },
    { dst: '::/0' },
  ];
  const dns = { nameservers: ['10.0.0.53'], domain: 'a.test', search: ['b.test'], options: ['ndots:2'] };
  const full = { addresses: [v4, v6], routes, dns };

  test.each(['0.1.0', '0.2.0'])('of %s has one block for each family', (cniVersion) => {
    expect(resultOf(cniVersion, full)).toEqual({
      cniVersion,
      ip4: { ip: v4.address, gateway: v4.gateway, routes: [{ dst: '10.1.0.7/16', gw: '10.0.0.2' }] },
      ip6: { ip: v6.address, routes: [{ dst: '::/0' }] },
      dns,
    });
    expect(resultOf(cniVersion, { addresses: [v6] })).toEqual({
      cniVersion,
      ip6: { ip: v6.address },
      dns: {},
    });
  });

  test.each(['0.3.0', '0.3.1', '0.4.0'])('of %s lists addresses with their version', (cniVersion) => {
    const ips = [
      { version: '4', ...v4 },
      { version: '6', ...v6 },
    ];
    expect(resultOf(cniVersion, full)).toEqual({ cniVersion, ips, routes, dns });
    expect(resultOf(cniVersion, { addresses: [v4, v6] })).toEqual({ cniVersion, ips, dns: {} });
  });

  test.each(['1.0.0', '1.1.0'])('of %s omits what is empty', (cniVersion) => {
    expect(resultOf(cniVersion, full)).toEqual({ cniVersion, ips: [v4, v6], routes, dns });
    expect(resultOf(cniVersion, { addresses: [v6], dns: { search: [] } })).toEqual({ cniVersion, ips: [v6] });
  });

  test('must have room for every address, and at least one', () => {
    expect(refusal(() => checkResultFits('0.2.0', [4, 6, 6]))).toEqual({
      code: 7,
      message: expect.stringContaining('only one IPv6 address'),
    });
    expect(refusal(() => checkResultFits('1.1.0', [])).message).toContain('add a range');
    expect(() => checkResultFits('0.3.0', [4, 4])).not.toThrow();
  });
});

test("an error carries the caller's version when that is known", () => {
  const error = new CniError(Code.tryLater, 'busy');
  expect(JSON.parse(formatError('0.3.1', error))).toEqual({ cniVersion: '0.3.1', code: 11, msg: 'busy' });
  expect(JSON.parse(formatError(undefined, error)).cniVersion).toBe('1.1.0');
});

describe('versions', () => {
  test.each([
    ['ADD', '0.1.0', '0.0.1'],
    ['DEL', '1.1.0', '1.2.0'],
    ['CHECK', '0.4.0', '0.3.1'],
    ['STATUS', '1.1.0', '1.0.0'],
    ['GC', '1.1.0', '1.0.0'],
  ])('%s belongs to %s and not to %s', (command, good, bad) => {
    expect(() => checkVersion(good, command)).not.toThrow();
    expect(refusal(() => checkVersion(bad, command))).toEqual({
      code: 1,
      message: expect.stringContaining(bad),
    });
  });

  test.each([
    ['{"cniVersion":"0.4.0"}', '0.4.0'],
    ['{}', '1.1.0'],
    ['', '1.1.0'],
  ])('VERSION answers %j with %s', (stdin, cniVersion) => {
    expect(JSON.parse(versionReply(stdin))).toEqual({ cniVersion, supportedVersions: SUPPORTED_VERSIONS });
  });
});
