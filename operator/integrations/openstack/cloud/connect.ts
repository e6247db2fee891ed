import type { OperatorContext } from '../../../runtime/context.ts';
import { fromSecret } from '../../common/secret.ts';
import { serverFactory } from '../../common/server.ts';
import { readCloud } from './clouds-yaml.ts';
import { Neutron } from './neutron.ts';
import { Octavia } from './octavia.ts';
import { CatalogService } from './service.ts';
import { Session } from './session.ts';

export interface Cloud {
  readonly neutron: Neutron;
  readonly octavia: Octavia;
}

/** Gives the cloud that the Secret names now, or throws a `Refusal` that says what is wrong with the Secret. */
export type Connect = () => Promise<Cloud>;

export function connector(context: OperatorContext): Connect {
  const { flags, api } = context;
  const serverFor = serverFactory(context, 'openstack');
  return fromSecret(context, flags.openstackSecret, (files) => {
    const session = new Session(readCloud(files, flags.openstackCloud), serverFor, () => api.clock.now());
    return {
      neutron: new Neutron(new CatalogService(session, 'network')),
      octavia: new Octavia(new CatalogService(session, 'load-balancer')),
    };
  });
}
