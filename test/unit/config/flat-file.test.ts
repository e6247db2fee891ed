import { describe, expect, test } from 'vitest';
import { readDocument } from '../../../lib/config/document.ts';
import { findFlatFile, NO_FLAT_FILE } from '../../../lib/config/flat-file.ts';
import { parseSettings } from '../../../lib/config/settings.ts';
import { allowedOf, configOf, flatFileOf, parse, parseText, RANGE, refusal } from './samples.ts';

const PLACES = [
  '/own.conf',
  '/k3s/whereabouts.d/whereabouts.conf',
  '/etc/kubernetes/cni/net.d/whereabouts.d/whereabouts.conf',
  '/etc/cni/net.d/whereabouts.d/whereabouts.conf',
  '/host/etc/cni/net.d/whereabouts.d/whereabouts.conf',
];

const systemError = (code) => Object.assign(new Error(code), { code });

function find(files, configuration_path = '/own.conf') {
  const read = (path) => {
    const content = files[path] ?? systemError('ENOENT');
    if (content instanceof Error) throw content;
    return content;
  };
  return findFlatFile(readDocument(configOf({ configuration_path })), {
    read,
    installedDir: '/k3s/whereabouts.d/',
  });
}

describe('the search', () => {
  test.each(PLACES)('stops at %s when nothing comes before it', (path) => {
    const index = PLACES.indexOf(path);
    const files = Object.fromEntries(PLACES.slice(index).map((place) => [place, '{}']));
    expect(find(files)).toMatchObject({ path, tried: PLACES.slice(0, index + 1) });
  });

  test('may find nothing, and then lists every place', () => {
    expect(find({ '/own.conf': systemError('ENOTDIR') })).toEqual({ ...NO_FLAT_FILE, tried: PLACES });
  });

  test('looks inside a configuration_path that is a directory', () => {
    const files = { '/dir': systemError('EISDIR'), '/dir/whereabouts.conf': '\uFEFF{}\r\n' };
    expect(find(files, '/dir').path).toBe('/dir/whereabouts.conf');
    expect(find({ '/dir': systemError('EISDIR'), [PLACES[1]]: '{}' }, '/dir').path).toBe(PLACES[1]);
  });

  test.each([
    [systemError('EISDIR'), 5, 'it is a directory'],
    [systemError('EACCES'), 5, 'EACCES'],
    ['{"range":', 6, 'not JSON'],
    ['[]', 6, 'not a JSON object'],
  ])('never passes over an unusable file: %s', (content, code, reason) => {
    const { message, ...rest } = refusal(() => find({ [PLACES[1]]: content, [PLACES[2]]: '{}' }));
    expect(rest).toEqual({ code });
    expect(message).toContain(PLACES[1]);
    expect(message).toContain(reason);
  });

  test("lets the reader's own errors through", () => {
    class Declined extends Error {}
    expect(() => find({ '/own.conf': new Declined() })).toThrow(Declined);
  });
});

describe('the merge', () => {
  test('prefers inline values, and never joins lists', () => {
    const flat = { range: '10.9.0.0/24', exclude: ['10.20.0.1'], network_name: 'flat' };
    const network = parse({ Subnet: RANGE, exclude: ['10.20.0.254'] }, flat);
    expect(allowedOf(network)).toEqual(['10.20.0.1-10.20.0.253']);
    expect(network).toMatchObject({ networkName: 'flat', warnings: [] });
  });

  test('fills what is empty inline', () => {
    const flat = { range: RANGE, exclude: ['10.20.0.1'], sleep_for_race: 1, network_name: 'flat' };
    expect(parse({ range: '', exclude: [], sleep_for_race: 0, network_name: null }, flat)).toEqual(
      parse(flat),
    );
  });

  test('lets an inline boolean win either way', () => {
    const reservations = (inline, flat) =>
      parse({ range: RANGE, Enable_Overlapping_Ranges: inline }, { enable_overlapping_ranges: flat })
        .reservations;
    expect([reservations(false, true), reservations(true, false), reservations(null, false)]).toEqual([
      false,
      true,
      false,
    ]);
  });

  test('goes field by field in dns', () => {
    const { dns } = parse(
      { range: RANGE, dns: { domain: 'a', search: [] } },
      { dns: { domain: 'b', search: ['c'] } },
    );
    expect(dns).toEqual({ domain: 'a', search: ['c'] });
  });

  test('does not supply the type', () => {
    const text = configOf({ type: undefined, range: RANGE });
    expect(refusal(() => parseText(text, flatFileOf({ type: 'whereabouts' }))).message).toContain('no type');
  });

  test('names the file that a bad value came from', () => {
    expect(refusal(() => parse({ range: RANGE }, { exclude: ['x'] })).message).toContain(
      'invalid exclude[0] "x" in /node/whereabouts.conf',
    );
  });
});

describe('settings', () => {
  const flat = flatFileOf({
    kubernetes: { kubeconfig: '/flat/kubeconfig' },
    configuration_path: '/flat',
    state_dir: '/flat/state',
    log_file: '/flat/log',
    log_level: 'verbose',
  });
  const fromFlat = {
    kubeconfig: '/flat/kubeconfig',
    configurationPath: '/flat',
    stateDir: '/flat/state',
    logFile: '/flat/log',
    logLevel: 'verbose',
  };
  const settingsOf = (ipam, flatFile = flat) => parseSettings(readDocument(configOf(ipam)), flatFile);

  test('come from the config first, except for state_dir', () => {
    const inline = {
      Kubernetes: { KubeConfig: ' /k ' },
      log_level: 'DEBUG',
      log_file: '/log',
      state_dir: '/s',
    };
    expect(settingsOf(inline)).toEqual({ ...fromFlat, kubeconfig: '/k', logLevel: 'debug', logFile: '/log' });
  });

  test('are read however broken the config is', () => {
    expect(parseSettings(undefined, flat)).toEqual(fromFlat);
    expect(parseSettings(readDocument('{"ipam": 7}'), flat)).toEqual(fromFlat);
    expect(settingsOf({ range: 'x', kubernetes: [], log_level: 7, log_file: {} })).toEqual(fromFlat);
  });

  test('default to logging errors to no file', () => {
    expect(settingsOf({ log_level: 'info', log_file: 'relative' }, NO_FLAT_FILE)).toEqual({
      logLevel: 'error',
    });
  });
});
