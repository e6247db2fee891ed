import { CONTROLLER_FAILED, LEASE_NAME, LEASES } from '../../lib/records/lease.ts';
import { shortDuration } from '../../lib/words.ts';
import type { Session } from '../session.ts';
import { findEvents } from './events.ts';
import { error, type Finding, note, ok, warning } from './finding.ts';
import { flagOf, selectorOf, type Workload } from '../workloads.ts';

/** The Lease is stamped by a node's clock, and read by ours. */
const CLOCK_SLACK_MS = 60_000;
/** A controller that keeps failing is reported more often than this. */
const RECENT_MS = 300_000;

const HARM = {
  operator: 'can erase an entry that a new pod has just been given, and frees held addresses',
  'ip-reconciler': 'deletes live reservations of named and IPv6 networks, and frees held addresses',
  'node-slice-controller': "gives a deleted node's slice to another while its addresses are in use",
};

export async function checkOperator(session: Session, workloads: readonly Workload[]): Promise<Finding[]> {
  const operators = workloads.filter(({ role }) => role === 'operator');
  if (operators.length > 0) return Promise.all(operators.map((each) => checkOne(session, each)));
  return [
    warning(
      'No operator runs, so the addresses of pods that vanish without a DEL are not freed promptly',
      'Install it (operator.enabled in the chart), or run "check --fix" from time to time',
    ),
  ];
}

async function checkOne(session: Session, workload: Workload): Promise<Finding> {
  const { api } = session;
  const { object, namespace, title } = workload;
  const [ready, wanted] = [object.status?.readyReplicas ?? 0, object.spec.replicas ?? 1];
  const state = `${title} has ${ready} of ${wanted} replicas ready`;
  const remedy = `Read its log: kubectl -n ${namespace} logs --prefix --tail=50 -l ${selectorOf(workload)}`;
  if (ready === 0) return error(state, remedy);
  const elects = !/^(0|f|false)$/i.test(flagOf(workload, 'leader-elect') ?? '');
  const leaseNamespace = flagOf(workload, 'leader-elect-namespace') ?? namespace;
  if (elects) {
    const lease = await api.get(LEASES, leaseNamespace, LEASE_NAME);
    const { holderIdentity, renewTime, leaseDurationSeconds = 0 } = lease?.spec ?? {};
    if (!holderIdentity || !renewTime) return error(`${state}, but none leads`, remedy);
    const silentMs = api.clock.now() - Date.parse(renewTime);
    if (silentMs > leaseDurationSeconds * 1000 + CLOCK_SLACK_MS) {
      return error(`${state}, but the leader last renewed its Lease ${shortDuration(silentMs)} ago`, remedy);
    }
  }
  const failures = await recentFailures(session, leaseNamespace);
  if (failures.length > 0) return warning(`${state}, but ${failures.join('; ')}`, remedy);
  if (ready < wanted) return warning(state, remedy);
  return ok(elects ? `${state}, and a leader` : state);
}

/** The newest failure of each controller that has had one lately. */
async function recentFailures(session: Session, namespace: string): Promise<string[]> {
  const events = await findEvents(session, 'Lease', CONTROLLER_FAILED, /(.*)/, namespace);
  const recent = events?.filter(({ time }) => session.api.clock.now() - Date.parse(time) < RECENT_MS) ?? [];
  const byController = Map.groupBy(recent, ({ text }) => text.split(':')[0]);
  return [...byController.values()].flatMap(([newest]) => newest?.text ?? []);
}

export function checkGoPrograms(workloads: readonly Workload[]): Finding[] {
  const migrating = workloads.some(({ origin }) => origin === 'ours');
  const findings = workloads.flatMap(({ origin, role, title, namespace, ref }) => {
    if (origin === 'ours') return [];
    const whose = origin === 'fork' ? "the Go fork's" : "upstream's";
    const report = migrating ? error : warning;
    if (role !== 'installer') {
      const remove = `kubectl -n ${namespace} delete ${ref}`;
      const remedy = migrating ? remove : `When you follow docs/how-to/migrate.md: ${remove}`;
      return report(`${title} is ${whose} ${role}, which ${HARM[role]}`, remedy);
    }
    const message = `${title} installs ${whose} plugin`;
    return migrating
      ? warning(message, `Once every node has ours: kubectl -n ${namespace} delete ${ref}`)
      : note(message, 'To replace it, follow docs/how-to/migrate.md');
  });
  return findings.length > 0 ? findings : [ok('None is running')];
}
