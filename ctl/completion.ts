import type { Command, Option } from 'commander';
import { escapeText } from '../lib/escape.ts';
import type { KubeObject, Resource } from '../lib/kube/resource.ts';
import { ifReadable } from '../lib/kube/tables.ts';
import { ADDRESS_POOLS } from '../lib/records/address-pool.ts';
import { IP_POOLS } from '../lib/records/kinds.ts';
import { NAMESPACES } from '../lib/records/pod.ts';
import { contextNames, loadKubeconfig } from './kubeconfig.ts';
import { locateRecords } from './namespace.ts';
import { Terminal } from './output/terminal.ts';
import { connect, type SessionFlags } from './session.ts';

const LOOKUP_MS = 2000;
/** The last line of an answer, in the form that kubectl expects of a plugin. */
const DIRECTIVE = { files: ':0', noFiles: ':4' };

/** Each script asks `__complete`, so it never goes stale. */
export const SCRIPTS = {
  bash: `_whereaboutsctl() {
  local words lines current=\${COMP_WORDS[COMP_CWORD]}
  read -ra words <<<"\${COMP_LINE:0:COMP_POINT}"
  [[ \${COMP_LINE:COMP_POINT-1:1} == ' ' ]] && words+=('')
  [[ $current == [=:] ]] && current=
  mapfile -t lines < <("$1" __complete "\${words[@]:1}" 2>/dev/null)
  [[ \${lines[-1]} == ${DIRECTIVE.files} ]] && compopt -o default
  unset 'lines[-1]'
  # Bash breaks words at "=" and ":", and replaces only the last part.
  local typed=\${words[-1]##--*=}
  COMPREPLY=("\${lines[@]#"\${typed%"$current"}"}")
}
complete -F _whereaboutsctl whereaboutsctl
`,
  zsh: `#compdef whereaboutsctl
_whereaboutsctl() {
  local -a lines=("\${(@f)$(\${words[1]} __complete "\${(@)words[2,CURRENT]}" 2>/dev/null)}")
  compset -P '--*='
  if [[ \${lines[-1]} == ${DIRECTIVE.files} ]]; then _files; else compadd -- "\${(@)lines[1,-2]}"; fi
}
if [[ \${funcstack[1]} == _whereaboutsctl ]]; then _whereaboutsctl; else compdef _whereaboutsctl whereaboutsctl; fi
`,
  fish: `function __whereaboutsctl
    set -l words (commandline -opc)
    set -l current (commandline -ct)
    set -l lines ($words[1] __complete $words[2..] "$current" 2>/dev/null)
    set -l flag (string match -r -- '^--[^=]*=' "$current")
    test "$lines[-1]" = ${DIRECTIVE.files}; and __fish_complete_path "$current"
    set -e lines[-1]
    string join \\n -- "$flag"$lines
end
complete -c whereaboutsctl -f -a '(__whereaboutsctl)'
`,
  kubectl: `#!/bin/sh
exec kubectl-whereabouts __complete "$@"
`,
};

/** What may stand in place of the last of `words`, one a line. */
export async function complete(program: Command, words: readonly string[]): Promise<string> {
  const split = words.flatMap((word) => /^(--[^=]+)=(.*)$/s.exec(word)?.slice(1) ?? [word]);
  const current = split.pop() ?? '';
  const found = await candidates(program, split, current).catch(() => []);
  const lines = found === 'files' ? [] : found.filter((each) => each.startsWith(current)).map(escapeText);
  return `${[...lines, found === 'files' ? DIRECTIVE.files : DIRECTIVE.noFiles].join('\n')}\n`;
}

async function candidates(
  program: Command,
  words: string[],
  current: string,
): Promise<readonly string[] | 'files'> {
  const help = program.createHelp();
  const flags: Record<string, string> = {};
  let command = program;
  let awaiting: Option | undefined;
  const options = () => [...new Set([...help.visibleOptions(command), ...program.options])];
  for (const word of words) {
    if (awaiting) flags[awaiting.attributeName()] = word;
    else command = command.commands.find((each) => each.name() === word) ?? command;
    awaiting = options().find(({ short, long, required }) => required && (word === short || word === long));
  }
  if (awaiting) return awaiting.argChoices ?? valuesOf(awaiting.name(), flags, command);
  if (current.startsWith('-')) return options().flatMap(({ long }) => long ?? []);
  if (command === program) return help.visibleCommands(program).map((each) => each.name());
  const [argument] = command.registeredArguments;
  return argument?.argChoices ?? valuesOf(argument?.name(), flags, command);
}

async function valuesOf(
  name: string | undefined,
  flags: SessionFlags,
  command: Command,
): Promise<string[] | 'files'> {
  if (name === 'kubeconfig' || name?.endsWith('file')) return 'files';
  if (name === 'context') return contextNames(await loadKubeconfig(flags));
  if (name !== 'pool' && name !== 'namespace') return [];
  const session = await connect(flags, new Terminal());
  const api = session.api.within({ attempts: 1, deadlineMs: Date.now() + LOOKUP_MS });
  const namesOf = async (resource: Resource<KubeObject>, namespace?: string) =>
    (await api.list(resource, namespace, { metadataOnly: true })).map(({ metadata }) => metadata.name);
  if (name === 'namespace') return namesOf(NAMESPACES);
  const { namespace } = flags.namespace ? session : await locateRecords({ ...session, api }, false);
  // The other commands take only a pool of records.
  const named = command.name() === 'pools' ? [ifReadable(namesOf(ADDRESS_POOLS))] : [];
  return (await Promise.all([...named, namesOf(IP_POOLS, namespace)])).flatMap((names) => names ?? []);
}
