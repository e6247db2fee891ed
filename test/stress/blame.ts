// Who caused a finding, by the API server's audit log of the writes that it accepted.
import { readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { type Json, RESERVATIONS } from '../harness/client.ts';
import { scratchDir } from '../harness/paths.ts';
import { type Finding, OURS, type Tenure } from './ledger.ts';

/** A change to one entry or reservation. `value` is what it was set to, as far as the write says. */
export type Write = { atMs: number; writer: string; record: string; value?: Json };

/** The API server's flags for the log, and its reader. Each peer writes as a service account of its own. */
export function writeLog(peerOf: (account: string) => string | undefined) {
  const dir = scratchDir();
  const resources = [{ group: 'whereabouts.cni.cncf.io', resources: ['ippools', RESERVATIONS] }];
  const rules = [{ level: 'Request', verbs: ['create', 'update', 'patch', 'delete'], resources }];
  const policy = { apiVersion: 'audit.k8s.io/v1', kind: 'Policy', omitStages: ['RequestReceived'], rules };
  const [policyFile, logFile] = [join(dir, 'policy.json'), join(dir, 'audit.log')];
  writeFileSync(policyFile, JSON.stringify(policy));

  function read(): Write[] {
    // A killed server may leave half a line, which its successor goes on from.
    const lines =
      readFileSync(logFile, 'utf8').match(/\{"kind":"Event"(?:(?!\{"kind":"Event").)*\}$/gm) ?? [];
    const events = lines
      .map((line) => JSON.parse(line))
      .filter(({ responseStatus }) => responseStatus?.code < 300);
    return events
      .flatMap((event) => {
        const writer = peerOf(event.user.username.split(':').at(-1)) ?? OURS;
        const atMs = Date.parse(event.stageTimestamp);
        return changesIn(event).map(([record, value]) => ({ atMs, writer, record, value }));
      })
      .sort((a, b) => a.atMs - b.atMs);
  }
  const apiServerArgs = [
    `--audit-policy-file=${policyFile}`,
    `--audit-log-path=${logFile}`,
    '--audit-log-maxsize=100000',
  ];
  return { apiServerArgs, read };
}

function changesIn({ objectRef: { resource, name }, requestObject: body }: Json): [string, Json][] {
  if (resource !== 'ippools') return [[name, body?.spec]];
  if (!Array.isArray(body)) {
    return Object.entries(body?.spec?.allocations ?? {}).map(([key, value]) => [
      `${name} ${key}`,
      value ?? undefined,
    ]);
  }
  // The Go plugins send a JSON patch, with one operation for each field of an entry that changes.
  return body.flatMap(({ op, path, value }) => {
    const [, key, field] = /^\/spec\/allocations\/(\d+)(?:\/(\w+))?$/.exec(path) ?? [];
    return key && op !== 'test' ? [[`${name} ${key}`, field ? { [field]: value } : value]] : [];
  });
}

/** The writes to the records of a finding's addresses, from the first ADD until it was found. */
export function historyOf({ tenures, leaked, atMs }: Finding, writes: Write[]) {
  if (leaked) return writes.filter((write) => leaked.includes(write.record) && write.atMs <= atMs);
  const records = tenures.flatMap(({ pool, key, reservations }) => [`${pool} ${key}`, ...reservations]);
  const fromMs = Math.min(...tenures.map(({ askedMs }) => askedMs));
  return writes.filter(
    (write) => records.includes(write.record) && write.atMs >= fromMs && write.atMs <= atMs,
  );
}

/** Who failed a tenure: the plugin that answered without storing a record, or the writer who then took it away. */
function faultsOf(tenure: Tenure, history: Write[]) {
  const { pool, key, reservations, containerId, podref, ifName } = tenure;
  const blameFor = (records: string[], isIts: (value: Json) => boolean) => {
    const writes = history.filter(({ record, atMs }) => records.includes(record) && atMs >= tenure.askedMs);
    const last = writes.findLastIndex(({ value }) => value && isIts(value));
    if (last < 0) return tenure.plugin;
    return writes.slice(last + 1).find(({ record }) => record === writes[last].record)?.writer;
  };
  return [
    blameFor([`${pool} ${key}`], (entry) =>
      containerId ? entry.id === containerId : entry.podref === podref,
    ),
    reservations.length > 0 &&
      blameFor(reservations, (spec) => spec.podref === podref && spec.ifname === ifName),
  ].filter(Boolean);
}

/** A peer is blamed only on evidence. What nobody explains is ours. */
export function culpritOf(finding: Finding, writes: Write[]): string {
  if (finding.culprit) return finding.culprit;
  const history = historyOf(finding, writes);
  const faults = finding.tenures.flatMap((tenure) => faultsOf(tenure, history));
  if (faults.length > 0) return faults.find((name) => name !== OURS) || OURS;
  // Both owners have all their records, under two spellings. The second to reserve should have seen the first.
  const reserving = history.findLast(({ record, value }) => value && !record.includes(' '));
  return (finding.kind === 'duplicate' && reserving?.writer) || OURS;
}
