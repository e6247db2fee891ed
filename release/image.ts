// `npm run image`, which runs this file as release/package.ts bundles it.
import { spawnSync } from 'node:child_process';
import { existsSync, mkdtempSync, rmSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { Command, Option } from 'commander';
import manifest from '../package.json' with { type: 'json' };
import { messageOf } from '../lib/unknown.ts';
import { layOutRootfs } from './rootfs.ts';

const ROOT = join(import.meta.dirname, '..');
const HAS_SOURCE = existsSync(join(ROOT, 'build.mjs'));
const ENGINES = ['docker', 'podman', 'buildah'];

interface Options {
  readonly tag: string;
  readonly engine?: string;
  readonly platform?: string;
  readonly fromDist?: boolean;
}

const succeeds = (engine: string, ...args: string[]): boolean =>
  spawnSync(engine, args, { stdio: 'ignore' }).status === 0;

// Without buildx Docker also builds the stage that FILES leaves out, which fails.
const lacksBuildx = (engine: string): boolean =>
  engine === 'docker' && !succeeds(engine, 'buildx', 'version');

// `info`, because a Docker client is often installed with no daemon behind it.
const works = (engine: string): boolean => succeeds(engine, 'info') && !lacksBuildx(engine);

function buildImage({ tag, engine = ENGINES.find(works), platform, fromDist = !HAS_SOURCE }: Options): void {
  if (platform && fromDist)
    throw new Error('--platform needs the source: run this in a clone of the repository');
  if (!engine)
    throw new Error(`found no working ${ENGINES.join(', ')}: install or start one (docker needs buildx)`);
  const build = (context: string, ...extra: string[]) => {
    const args = ['build', '--file', join(ROOT, 'Containerfile'), '--tag', tag, ...extra, context];
    const { status, error } = spawnSync(engine, args, { stdio: 'inherit' });
    if (error) throw new Error(`cannot run ${engine}: ${error.message}`);
    if (status !== 0 && lacksBuildx(engine))
      throw new Error('docker build failed: install its buildx plugin');
    if (status !== 0)
      throw new Error(`${engine} build failed${fromDist ? '' : '; --from-dist needs no registry'}`);
  };
  if (fromDist) {
    const context = mkdtempSync(join(tmpdir(), 'whereabouts-image-'));
    try {
      layOutRootfs(join(context, 'rootfs'));
      build(context, '--build-arg', 'FILES=prebuilt');
    } finally {
      rmSync(context, { recursive: true });
    }
  } else {
    // The default is named, because buildah 1.28 otherwise skips the stage as unused.
    build(ROOT, '--build-arg', 'FILES=source', ...(platform ? ['--platform', platform] : []));
  }
  console.log(`Built ${tag}. To publish it: ${engine} push ${tag}`);
}

const command = new Command('npm run image --')
  .description('Build the container image.')
  .option('-t, --tag <name>', 'the image name', `localhost/whereabouts-ts:${manifest.version}`)
  .addOption(new Option('--engine <name>', 'the builder (default: the first that works)').choices(ENGINES))
  .addOption(new Option('--platform <os/arch>', 'linux/amd64 or linux/arm64').conflicts('fromDist'))
  .option(
    '--from-dist',
    "pack dist/ with this machine's C libraries, pulling nothing (the default in the npm package)",
  )
  .parse();
try {
  buildImage(command.opts<Options>());
} catch (error) {
  command.error(messageOf(error));
}
