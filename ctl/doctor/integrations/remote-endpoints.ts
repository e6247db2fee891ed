import { optsOut, REMOTE_ENDPOINTS } from '../../../lib/records/remote-endpoint.ts';
import { counted } from '../../../lib/words.ts';
import { flagOf } from '../../workloads.ts';
import { orOk } from '../finding.ts';
import { checkNeeds, type Need } from '../permissions.ts';
import { type IntegrationCheck, titleOf, turnedOff } from './common.ts';
import { conditionOf, faultsOf, SERVICE_NEEDS, servicesWithNetwork } from './endpoints.ts';

const NAME = 'remote-endpoints';
const OBJECT_NEEDS: readonly Need[] = [[REMOTE_ENDPOINTS, 'get list create patch delete']];

/** It reads no Secret, and calls no other cluster: the Services' conditions say how the operator fares there. */
export const checkRemoteEndpoints: IntegrationCheck = async (session, operator) => {
  const services = (await servicesWithNetwork(session)).filter((each) => !optsOut(each));
  if (!operator) return turnedOff(NAME, services.filter((each) => conditionOf(each, NAME)).map(titleOf));
  const secret = flagOf(operator, 'remote-endpoints-secret');
  const namespace = flagOf(operator, 'remote-endpoints-namespace') ?? operator.namespace;
  const isBeside = !secret && namespace === operator.namespace;
  const findings = [
    ...(await checkNeeds(session, operator, [...SERVICE_NEEDS, ...(isBeside ? OBJECT_NEEDS : [])])),
    ...faultsOf(services, NAME),
  ];
  const place = secret ? `the cluster in Secret ${secret}` : `namespace ${namespace}`;
  return orOk(findings, `It publishes ${counted(services.length, 'Service')} in ${place}`);
};
