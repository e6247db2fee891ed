import { expect, test } from 'vitest';
import { proxyFor } from '../../ctl/proxy-variables.ts';

const PROXY = 'http://proxy.test:3128';

test.each([
  ['api.example.test', '', true],
  ['localhost:6443', '', false],
  ['127.9.9.9', '', false],
  ['[::1]', '', false],
  ['api.example.test', 'other.test, *', false],
  ['example.test', 'EXAMPLE.test', false],
  ['api.example.test', 'example.test', false],
  ['badexample.test', 'example.test', true],
  ['example.test', '.example.test,*.example.test', true],
  ['api.example.test', '.example.test', false],
  ['api.example.test', '*.example.test', false],
  ['api.example.test', 'example.test:443', false],
  ['api.example.test:6443', 'example.test:443', true],
  ['10.1.2.3', '10.0.0.0/8', false],
  ['11.1.2.3', '10.0.0.0/8,::/0,11.0.0.0/33,2.3,:443,,', true],
  ['10.1.2.3:6443', '10.1.2.3:6443', false],
  ['[fd00::1]', 'fd00::/64', false],
  ['[fd00::1]', 'fd00:0::1', false],
  ['[fd00::1]:6443', '[fd00::1]:6443', false],
  ['[fd00::1]', '[fd00::1]:6443', true],
])('%s with NO_PROXY=%j is proxied: %s', (host, NO_PROXY, proxied) => {
  expect(proxyFor(`https://${host}`, { HTTPS_PROXY: PROXY, NO_PROXY })).toBe(proxied ? PROXY : undefined);
});

test("the server's scheme picks the variable, and upper case comes first", () => {
  expect(proxyFor('https://a.test', { HTTP_PROXY: PROXY })).toBeUndefined();
  expect(proxyFor('http://a.test', { HTTP_PROXY: '', http_proxy: 'proxy.test:3128' })).toBe(PROXY);
  expect(proxyFor('https://a.test', { HTTPS_PROXY: PROXY, https_proxy: 'other.test' })).toBe(PROXY);
});

test('a proxy of an unknown kind is an error that does not show its password', () => {
  expect(() => proxyFor('https://a.test', { HTTPS_PROXY: 'socks4://me:secret@proxy.test' })).toThrow(
    /^HTTPS_PROXY is not an http:\/\/, https:\/\/ or socks5:\/\/ URL$/,
  );
});
