import { CONTROLLERS } from './controllers/index.ts';
import { commandLine } from './flags.ts';
import { integrationsNamed } from './integrations/index.ts';
import { runReplica } from './replica.ts';

void commandLine(async (flags) =>
  runReplica(flags, [...CONTROLLERS, ...(await integrationsNamed(flags.enable ?? []))]),
).parseAsync();
