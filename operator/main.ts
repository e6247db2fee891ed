import { CONTROLLERS } from './controllers/index.ts';
import { commandLine } from './flags.ts';
import { integrationsNamed } from './integrations/index.ts';
import { runReplica } from './replica.ts';

void commandLine((flags) => runReplica(flags, [...CONTROLLERS, ...integrationsNamed([])])).parseAsync();
