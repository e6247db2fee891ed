import { describe, expect, test } from 'vitest';
import { readArguments, readAttachment, readCommand } from '../../../lib/cni/environment.ts';
import { refusal } from '../config/samples.ts';

const env = { CNI_CONTAINERID: 'c1', CNI_IFNAME: 'net1', CNI_NETNS: '/run/netns/c1' };
const POD = 'K8S_POD_NAMESPACE=ns;K8S_POD_NAME=db-0';

test('the command is one of the six, or unset', () => {
  expect(readCommand({ CNI_COMMAND: 'GC' })).toBe('GC');
  expect(readCommand({})).toBeUndefined();
  expect(readCommand({ CNI_COMMAND: '' })).toBeUndefined();
  expect(refusal(() => readCommand({ CNI_COMMAND: 'add' }))).toEqual({
    code: 4,
    message: expect.stringContaining('CNI_COMMAND "add"'),
  });
});

describe('an attachment', () => {
  test.each([
    [{ CNI_CONTAINERID: '', CNI_NETNS: undefined }, 'missing CNI_CONTAINERID, CNI_NETNS'],
    [{ CNI_IFNAME: undefined }, 'missing CNI_IFNAME'],
    ...['hold:x', '-c', '../c', 'c\n'].map((id) => [{ CNI_CONTAINERID: id }, 'invalid CNI_CONTAINERID']),
    ...['a/b', 'a:b', 'a b', '.', '..', 'x'.repeat(16), 'é'.repeat(8)].map((name) => [
      { CNI_IFNAME: name },
      'invalid CNI_IFNAME',
    ]),
  ])('is refused with %j', (change, message) => {
    expect(refusal(() => readAttachment({ ...env, ...change }, 'ADD'))).toEqual({
      code: 4,
      message: expect.stringContaining(message),
    });
  });

  test('needs no network namespace for DEL', () => {
    expect(readAttachment({ ...env, CNI_NETNS: '', CNI_ARGS: POD }, 'DEL')).toEqual({
      containerId: 'c1',
      ifName: 'net1',
      pod: { namespace: 'ns', name: 'db-0' },
    });
  });

  test('has no pod when the arguments of a DEL are malformed', () => {
    const broken = { ...env, CNI_ARGS: `${POD};oops` };
    expect(readAttachment(broken, 'DEL')).toEqual({ containerId: 'c1', ifName: 'net1' });
    expect(refusal(() => readAttachment(broken, 'CHECK')).code).toBe(4);
  });
});

describe('CNI_ARGS', () => {
  const read = (CNI_ARGS) => readArguments({ CNI_ARGS });

  test('are read as Multus writes them: repeated keys, foreign keys, "=" in values', () => {
    const text = `IgnoreUnknown=true;${POD};K8S_POD_UID=old;K8S_POD_INFRA_CONTAINER_ID=c1;X=a=b;K8S_POD_UID=u1;IP=10.0.0.5/24, fd00::5;GATEWAY=10.0.0.1;`;
    expect(read(text)).toEqual({
      pod: { namespace: 'ns', name: 'db-0', uid: 'u1' },
      ips: ['10.0.0.5/24', 'fd00::5'],
      gateways: ['10.0.0.1'],
    });
  });

  test.each([undefined, '', 'K8S_POD_NAME=db-0', 'K8S_POD_NAMESPACE=ns;K8S_POD_NAME='])(
    '%j name no pod',
    (text) => {
      expect(read(text)).toEqual({ ips: [], gateways: [] });
    },
  );

  test('keep an odd pod name as text, and drop an empty UID', () => {
    const name = 'a"b ~?#%2F=ü';
    expect(read(`K8S_POD_NAMESPACE=ns;K8S_POD_NAME=${name};K8S_POD_UID=`).pod).toStrictEqual({
      namespace: 'ns',
      name,
    });
  });

  test.each([
    ['oops', 'it has no "="'],
    ['MAC=02:00:00:00:00:01', 'add IgnoreUnknown=1'],
    ['IgnoreUnknown=false;ip=10.0.0.1', 'key "ip"'],
    ['IP=10.0.0.5,10.0.0', 'invalid IP in CNI_ARGS "10.0.0"'],
    ['GATEWAY=10.0.0.1/24', 'invalid GATEWAY in CNI_ARGS'],
    ['K8S_POD_NAMESPACE=a/b;K8S_POD_NAME=c', 'ambiguous'],
    ['K8S_POD_NAMESPACE=a;K8S_POD_NAME=b/c', 'ambiguous'],
  ])('%j are refused', (text, message) => {
    expect(refusal(() => read(text))).toEqual({ code: 4, message: expect.stringContaining(message) });
  });
});
